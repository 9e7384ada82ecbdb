package shop;

/** What the commands need of either broker. */
interface Broker {
  /** Sends with the customer as the key, and with the header `origin`. */
  void send(String destination, Order order);

  default Quote request(String destination, Order order) {
    throw new UnsupportedOperationException("this broker has no requests");
  }

  /** Starts the listener whose id is the destination. */
  void listen(String destination);

  /** Returns once that listener has stopped. */
  void leave(String destination);
}
