package bench;

import java.util.function.IntConsumer;

/** All that a peer has to supply, for one destination. Messages are numbered from 0. */
interface Queue {
  /** Sends the numbers from first up to, but not including, end, and waits until it is durable. */
  void send(int first, int end) throws Exception;

  /** Starts the consumer. */
  void listen(IntConsumer handle);

  /** After the last handler: returns once its acknowledgement is durable. */
  void awaitAcknowledged() throws Exception;

  /** Stops any consumer, and counts what the broker holds unacknowledged. */
  long unfinished() throws Exception;

  String version();
}
