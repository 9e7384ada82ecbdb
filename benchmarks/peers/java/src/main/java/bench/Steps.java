package bench;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

/** Each step returns its figures, as fields of a JSON object. */
final class Steps {
  static final long PACE = 5_000_000;
  private static final long SLOW_HANDLER = 10_000_000;
  private static final long SETTLING = 200_000_000;
  private static final int BULK_SIZE = 1000;

  private final Queue queue;
  private final boolean slowKeyed;
  private final AtomicIntegerArray handledOfKey = new AtomicIntegerArray(Shape.KEYS);
  private volatile boolean disordered;

  private interface Work {
    void run() throws Exception;
  }

  Steps(Queue queue, boolean slowKeyed) {
    this.queue = queue;
    this.slowKeyed = slowKeyed;
  }

  static void expect(boolean holds, String otherwise) {
    if (!holds) {
      throw new IllegalStateException(otherwise);
    }
  }

  String sendBulk(int count) throws Exception {
    var measured = timed(() -> {
      for (int first = 0; first < count; first += BULK_SIZE) {
        queue.send(first, Math.min(first + BULK_SIZE, count));
      }
    });
    expect(queue.unfinished() == count, "not every message was stored");
    return measured;
  }

  String drain(int count) throws Exception {
    var seen = new boolean[count];
    var measured = timed(() -> {
      listen(seen, slowKeyed ? this::workInOrder : number -> {}).await();
      queue.awaitAcknowledged();
    });
    expectFinished(seen);
    expect(!disordered, "a key's messages were handled out of order");
    return measured;
  }

  String latency(int count, long pace) throws Exception {
    var seen = new boolean[count];
    var sent = new long[count];
    var arrived = new long[count];
    var left = listen(seen, number -> arrived[number] = System.nanoTime());
    long start = System.nanoTime() + SETTLING;
    var measured = timed(() -> {
      for (int number = 0; number < count; number++) {
        sleepUntil(start + number * pace);
        sent[number] = System.nanoTime();
        queue.send(number, number + 1);
      }
      left.await();
      queue.awaitAcknowledged();
    });
    expectFinished(seen);
    var delays = new double[count];
    Arrays.setAll(delays, number -> (arrived[number] - sent[number]) / 1e6);
    Arrays.sort(delays);
    return "%s,\"p50_ms\":%s,\"p99_ms\":%s"
        .formatted(measured, delays[count / 2], delays[count * 99 / 100]);
  }

  private CountDownLatch listen(boolean[] seen, IntConsumer handle) {
    var left = new CountDownLatch(seen.length);
    queue.listen(number -> {
      handle.accept(number);
      seen[number] = true;
      left.countDown();
    });
    return left;
  }

  private void workInOrder(int number) {
    int key = number % Shape.KEYS;
    if (handledOfKey.get(key) != number / Shape.KEYS) {
      disordered = true;
    }
    sleepUntil(System.nanoTime() + SLOW_HANDLER);
    handledOfKey.incrementAndGet(key);
  }

  private void expectFinished(boolean[] seen) throws Exception {
    expect(queue.unfinished() == 0, "not every message was acknowledged");
    expect(IntStream.range(0, seen.length).allMatch(n -> seen[n]), "a message was never handled");
  }

  private static void sleepUntil(long time) {
    while (System.nanoTime() < time) {
      LockSupport.parkNanos(time - System.nanoTime());
    }
  }

  private static String timed(Work work) throws Exception {
    var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    long cpu = system.getProcessCpuTime();
    long start = System.nanoTime();
    work.run();
    return "\"seconds\":%s,\"cpu_seconds\":%s"
        .formatted((System.nanoTime() - start) / 1e9, (system.getProcessCpuTime() - cpu) / 1e9);
  }
}
