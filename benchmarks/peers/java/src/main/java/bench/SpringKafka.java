package bench;

import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.AppInfoParser;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;

/** The driver for Spring Kafka. */
final class SpringKafka implements Queue {
  private static final int PARTITIONS = 4;

  private final String topic; // Also the group's name.
  private final Shape shape;
  private final Admin admin;
  private final KafkaTemplate<String, byte[]> template;
  private final ConcurrentMessageListenerContainer<String, byte[]> container;

  SpringKafka(URI url, String topic, Shape shape) throws Exception {
    this.topic = topic;
    this.shape = shape;
    Map<String, Object> common = Map.of("bootstrap.servers", url.getAuthority());
    admin = Admin.create(common);
    if (!admin.listTopics().names().get().contains(topic)) {
      var created = new NewTopic(topic, Optional.of(PARTITIONS), Optional.empty());
      admin.createTopics(List.of(created)).all().get();
    }

    var producer = new HashMap<>(common);
    producer.put("acks", "all");
    producer.put("enable.idempotence", true);
    if (!shape.oneAtATime()) {
      producer.put("batch.size", 256 << 10);
      producer.put("linger.ms", 10); // The flush after each bulk cuts it short.
    }
    template = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
        producer, new StringSerializer(), new ByteArraySerializer()));
    template.partitionsFor(topic);

    var consumer = new HashMap<>(common);
    consumer.put("group.id", topic);
    consumer.put("auto.offset.reset", "earliest");
    consumer.put("receive.buffer.bytes", -1);
    consumer.put("max.partition.fetch.bytes", 8 << 20);
    // With a slow handler, the first member to join would otherwise keep every partition for long.
    consumer.put("max.poll.records", shape.slowKeyed() ? 10 : 20_000);
    consumer.put("heartbeat.interval.ms", shape.slowKeyed() ? 100 : 3000);
    container = new ConcurrentMessageListenerContainer<>(
        new DefaultKafkaConsumerFactory<>(
            consumer, new StringDeserializer(), new ByteArrayDeserializer()),
        new ContainerProperties(topic));
    // A member beyond the number of partitions would get none.
    container.setConcurrency(shape.slowKeyed() ? PARTITIONS : 1);
  }

  @Override
  public void send(int first, int end) {
    var results = new CompletableFuture<?>[end - first];
    for (int number = first; number < end; number++) {
      var key = shape.slowKeyed() ? Integer.toString(number % Shape.KEYS) : null;
      results[number - first] = template.send(topic, key, Payload.of(number));
    }
    template.flush();
    CompletableFuture.allOf(results).join();
  }

  @Override
  public void listen(IntConsumer handle) {
    container.setupMessageListener((BatchMessageListener<String, byte[]>) batch -> {
      for (var received : batch) {
        handle.accept(Payload.numberOf(received.value()));
      }
    });
    container.start();
  }

  @Override
  public void awaitAcknowledged() throws Exception {
    while (lag() > 0) {
      Thread.sleep(1);
    }
  }

  @Override
  public long unfinished() throws Exception {
    container.stop();
    return lag();
  }

  private long lag() throws Exception {
    var wanted = new HashMap<TopicPartition, OffsetSpec>();
    for (int partition = 0; partition < PARTITIONS; partition++) {
      wanted.put(new TopicPartition(topic, partition), OffsetSpec.latest());
    }
    var ends = admin.listOffsets(wanted).all();
    var committed = admin.listConsumerGroupOffsets(topic).partitionsToOffsetAndMetadata();
    return ends.get().values().stream().mapToLong(end -> end.offset()).sum()
        - committed.get().values().stream().mapToLong(commit -> commit.offset()).sum();
  }

  @Override
  public String version() {
    return KafkaTemplate.class.getPackage().getImplementationVersion()
        + ", kafka-clients " + AppInfoParser.getVersion();
  }
}
