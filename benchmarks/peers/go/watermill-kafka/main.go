// The driver for Watermill's Kafka.
package main

import (
	"runtime/debug"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
)

const group = "bench"

type queue struct {
	publisher  *kafka.Publisher
	subscriber *kafka.Subscriber
	client     sarama.Client
	admin      sarama.ClusterAdmin
}

func tuned(config *sarama.Config) *sarama.Config {
	config.Version = sarama.V3_6_0_0
	config.ChannelBufferSize = 4096
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	// The clock runs until the last commit.
	config.Consumer.Offsets.AutoCommit.Interval = 20 * time.Millisecond
	return config
}

func open(url string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	brokers := []string{strings.TrimPrefix(url, "kafka://")}
	var q queue
	var err error
	if q.client, err = sarama.NewClient(brokers, tuned(sarama.NewConfig())); err != nil {
		return nil, err
	}
	if q.admin, err = sarama.NewClusterAdminFromClient(q.client); err != nil {
		return nil, err
	}
	q.publisher, err = kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               brokers,
		Marshaler:             kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: tuned(kafka.DefaultSaramaSyncPublisherConfig()),
	}, nil)
	if err != nil {
		return nil, err
	}
	q.subscriber, err = kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers:               brokers,
		Unmarshaler:           kafka.DefaultMarshaler{},
		ConsumerGroup:         group,
		OverwriteSaramaConfig: tuned(kafka.DefaultSaramaSubscriberConfig()),
	}, nil)
	return q, err
}

func (q queue) Send(number int) error { return pubsub.Publish(q.publisher, number, number+1) }

// Publish would wait for the reply to each message in turn.
func (q queue) SendBulk(first, end int) error { return harness.SendAtOnce(first, end, q.Send) }

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	return pubsub.Consume(count, handle, q.Unfinished, q.subscriber)
}

// A member that did not leave would hold up the next run's group.
func (q queue) Leave() error { return q.subscriber.Close() }

func (q queue) Unfinished() (int, error) {
	partitions, err := q.client.Partitions(pubsub.Topic)
	if err != nil {
		return 0, err
	}
	committed, err := q.admin.ListConsumerGroupOffsets(group, map[string][]int32{pubsub.Topic: partitions})
	if err != nil {
		return 0, err
	}
	var lag int64
	for _, partition := range partitions {
		end, err := q.client.GetOffset(pubsub.Topic, partition, sarama.OffsetNewest)
		if err != nil {
			return 0, err
		}
		lag += end - max(committed.GetBlock(pubsub.Topic, partition).Offset, 0)
	}
	return int(lag), nil
}

func (queue) Version() string {
	return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill-kafka/v3") +
		", sarama " + harness.ModuleVersion("github.com/IBM/sarama")
}

func main() { harness.Main(open) }
