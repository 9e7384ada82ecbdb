package shop;

import java.util.concurrent.CountDownLatch;
import org.springframework.stereotype.Component;

/** What every listener does with an order. */
@Component
class Desk {
  private volatile boolean holding;

  /** From now on, no handler returns. */
  void hold() {
    holding = true;
  }

  void handle(String destination, Order order, String key, String origin)
      throws InterruptedException {
    if (holding) {
      System.out.println("holding " + order.id());
      new CountDownLatch(1).await();
    }
    // Long enough that a member which leaves has work left.
    Thread.sleep(5);
    // One write, so that a kill leaves no half of a line.
    System.out.println("handled %s %s customer=%s items=%s key=%s origin=%s".formatted(
        destination, order.id(), order.customer(), String.join("+", order.items()), key, origin));
  }
}
