package shop;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.KafkaAdmin.NewTopics;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ConsumerSeekAware;
import org.springframework.messaging.handler.annotation.Header;

@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty("spring.kafka.bootstrap-servers")
class Kafka implements Broker, ConsumerSeekAware {
  private final KafkaTemplate<String, Order> template;
  private final KafkaListenerEndpointRegistry listeners;
  private final Desk desk;

  Kafka(KafkaTemplate<String, Order> template, KafkaListenerEndpointRegistry listeners, Desk desk) {
    this.template = template;
    this.listeners = listeners;
    this.desk = desk;
  }

  @Bean
  static NewTopics topics() {
    return new NewTopics(topic("to-spring"), topic("to-mailroom"), topic("shared"));
  }

  private static NewTopic topic(String name) {
    return TopicBuilder.name(name).partitions(6).build();
  }

  @KafkaListener(id = "to-spring", topics = "to-spring")
  void receive(ConsumerRecord<String, Order> received, @Header("origin") String origin)
      throws InterruptedException {
    System.out.println("placed " + origin + " " + received.key() + " " + received.partition());
    desk.handle(received.topic(), received.value(), received.key(), origin);
  }

  @KafkaListener(id = "shared", idIsGroup = false, topics = "shared")
  void share(ConsumerRecord<String, Order> received, @Header("origin") String origin)
      throws InterruptedException {
    desk.handle(received.topic(), received.value(), received.key(), origin);
  }

  @Override
  public void onPartitionsAssigned(Map<TopicPartition, Long> owned, ConsumerSeekCallback seeker) {
    System.out.println("assigned " + owned.size());
  }

  @Override
  public void send(String destination, Order order) {
    var sent = new ProducerRecord<>(destination, order.customer(), order);
    sent.headers().add("origin", "spring".getBytes(StandardCharsets.UTF_8));
    template.send(sent).join();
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
