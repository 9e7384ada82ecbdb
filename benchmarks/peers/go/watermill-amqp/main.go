// The driver for Watermill's AMQP.
package main

import (
	"runtime/debug"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
)

// A channel waits for each confirm before its next message.
const channels = 250

var quorum = amqp091.Table{"x-queue-type": "quorum"}

type queue struct {
	publisher  *amqp.Publisher
	subscriber *amqp.Subscriber
	admin      *amqp091.Channel
}

func open(url string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	config := amqp.NewDurableQueueConfig(url)
	config.Queue.Arguments = quorum
	config.Consume.Qos.PrefetchCount = 2000
	config.Publish.ConfirmDelivery = true
	config.Publish.ChannelPoolSize = channels
	if harness.Step() == "drain" || harness.OneAtATime() {
		config.Publish.ChannelPoolSize = 1
	}
	var q queue
	var err error
	if q.publisher, err = amqp.NewPublisher(config, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	if q.subscriber, err = amqp.NewSubscriber(config, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	if q.admin, err = q.publisher.Connection().Channel(); err != nil {
		return nil, err
	}
	_, err = q.ready()
	return q, err
}

func (q queue) Send(number int) error { return pubsub.Publish(q.publisher, number, number+1) }

func (q queue) SendBulk(first, end int) error { return harness.SendAtOnce(first, end, q.Send) }

// AMQP confirms no acknowledgement, so a round trip to the queue stands in.
func (q queue) Listen(count int, handle func(number int)) <-chan error {
	return pubsub.Consume(count, handle, q.ready, q.subscriber)
}

// Closing gives back what was not acknowledged. Watermill sends acknowledgements from goroutines
// that nothing can wait for, so they get a moment, off the clock.
func (q queue) Unfinished() (int, error) {
	time.Sleep(500 * time.Millisecond)
	if err := q.subscriber.Close(); err != nil {
		return 0, err
	}
	return q.ready()
}

func (q queue) ready() (int, error) {
	declared, err := q.admin.QueueDeclare(pubsub.Topic, true, false, false, false, quorum)
	return declared.Messages, err
}

func (queue) Version() string {
	return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill-amqp/v3")
}

func main() { harness.Main(open) }
