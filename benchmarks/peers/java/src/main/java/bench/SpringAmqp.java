package bench;

import java.net.URI;
import java.util.function.IntConsumer;
import org.springframework.amqp.core.BatchMessageListener;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** The driver for Spring AMQP. */
final class SpringAmqp implements Queue {
  private static final int BATCH = 500;
  private static final int PREFETCH = 2000;
  private static final long CONFIRM_TIMEOUT_MS = 60_000;

  private final String name;
  private final RabbitAdmin admin;
  private final RabbitTemplate template;
  private final SimpleMessageListenerContainer container;

  SpringAmqp(URI url, String name, Shape shape) {
    this.name = name;
    var factory = new CachingConnectionFactory(url);
    factory.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.SIMPLE);
    admin = new RabbitAdmin(factory);
    admin.declareQueue(QueueBuilder.durable(name).quorum().build());
    template = new RabbitTemplate(factory);
    template.setUsePublisherConnection(true);
    template.execute(channel -> null);

    container = new SimpleMessageListenerContainer(factory);
    container.setQueueNames(name);
    container.setPrefetchCount(PREFETCH);
    container.setConsumerBatchEnabled(true);
    // A batch is handed over only when it is full, or after a timeout.
    container.setBatchSize(shape.oneAtATime() ? 1 : BATCH);
    container.setReceiveTimeout(50);
  }

  @Override
  public void send(int first, int end) {
    template.invoke(scoped -> {
      for (int number = first; number < end; number++) {
        scoped.send("", name, new Message(Payload.of(number)));
      }
      scoped.waitForConfirmsOrDie(CONFIRM_TIMEOUT_MS);
      return null;
    });
  }

  @Override
  public void listen(IntConsumer handle) {
    container.setMessageListener((BatchMessageListener) batch -> {
      for (var message : batch) {
        handle.accept(Payload.numberOf(message.getBody()));
      }
    });
    container.start();
  }

  // AMQP confirms no acknowledgement, so a round trip to the queue stands in.
  @Override
  public void awaitAcknowledged() {
    ready();
  }

  @Override
  public long unfinished() {
    container.stop();
    return ready();
  }

  private long ready() {
    return admin.getQueueInfo(name).getMessageCount();
  }

  @Override
  public String version() {
    return RabbitTemplate.class.getPackage().getImplementationVersion();
  }
}
