package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Objects;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.handler.annotation.Header;

@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty("spring.rabbitmq.host")
class Rabbit implements Broker {
  // AMQP has no place for a key.
  private static final String KEY = "mailroom-key";

  private final RabbitTemplate template;
  private final RabbitListenerEndpointRegistry listeners;
  private final ObjectMapper mapper;
  private final Desk desk;

  Rabbit(
      RabbitTemplate template,
      RabbitListenerEndpointRegistry listeners,
      ObjectMapper mapper,
      Desk desk) {
    this.template = template;
    this.listeners = listeners;
    this.mapper = mapper;
    this.desk = desk;
  }

  @Bean
  static MessageConverter converter() {
    return new Jackson2JsonMessageConverter();
  }

  @Bean
  static Declarables queues() {
    return new Declarables(
        new Queue("to-spring"),
        new Queue("to-mailroom"),
        new Queue("spring-quotes"),
        new Queue("mailroom-quotes"),
        // To declare it again with other arguments would be an error.
        QueueBuilder.durable("shared").maxLength(100_000L).build());
  }

  @RabbitListener(id = "to-spring", queues = "to-spring")
  void receive(Order order, @Header(KEY) String key, @Header("origin") String origin)
      throws InterruptedException {
    desk.handle("to-spring", order, key, origin);
  }

  @RabbitListener(id = "shared", queues = "shared")
  void share(Order order, @Header(KEY) String key, @Header("origin") String origin)
      throws InterruptedException {
    desk.handle("shared", order, key, origin);
  }

  @RabbitListener(id = "spring-quotes", queues = "spring-quotes")
  Quote quote(Order order) {
    return new Quote(order.id(), order.items().size() * 1.25, "spring");
  }

  @Override
  public void send(String destination, Order order) {
    template.convertAndSend(destination, order, message -> {
      message.getMessageProperties().setHeader(KEY, order.customer());
      message.getMessageProperties().setHeader("origin", "spring");
      return message;
    });
  }

  @Override
  public Quote request(String destination, Order order) {
    // With no __TypeId__ in the reply, the converter gives a Map.
    var reply = template.convertSendAndReceive(destination, order);
    return mapper.convertValue(Objects.requireNonNull(reply, "no reply came"), Quote.class);
  }

  @Override
  public void listen(String destination) {
    listeners.getListenerContainer(destination).start();
  }

  @Override
  public void leave(String destination) {
    listeners.getListenerContainer(destination).stop();
  }
}
