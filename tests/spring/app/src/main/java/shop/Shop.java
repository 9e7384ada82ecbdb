package shop;

import java.nio.charset.StandardCharsets;
import java.util.Scanner;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** Obeys the commands on its standard input, which tests/spring/peers.sh lists. */
@SpringBootApplication(proxyBeanMethods = false)
public class Shop {
  private static final int CUSTOMERS = 50;

  public static void main(String[] args) {
    System.exit(SpringApplication.exit(SpringApplication.run(Shop.class, args)));
  }

  @Bean
  CommandLineRunner commands(Broker broker, Desk desk) {
    return args -> {
      var input = new Scanner(System.in, StandardCharsets.UTF_8);
      while (input.hasNext()) {
        var command = input.next();
        switch (command) {
          case "send" -> send(broker, input.next(), input.nextLong(), input.nextLong());
          case "request" -> request(broker, input.next(), input.nextLong());
          case "listen" -> broker.listen(input.next());
          case "leave" -> broker.leave(input.next());
          case "hold" -> desk.hold();
          default -> throw new IllegalArgumentException("unknown command " + command);
        }
        System.out.println("done");
      }
    };
  }

  private static Order order(long id) {
    return Order.of(id, "zoë-" + id % CUSTOMERS);
  }

  private static void send(Broker broker, String destination, long first, long last) {
    for (long id = first; id <= last; id++) {
      broker.send(destination, order(id));
    }
  }

  private static void request(Broker broker, String destination, long id) {
    var quote = broker.request(destination, order(id));
    System.out.println("quoted " + quote.order() + " " + quote.price() + " by " + quote.by());
  }
}
