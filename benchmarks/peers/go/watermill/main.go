// The driver for Watermill.
package main

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"mailroom/benchmarks/peers/harness"
)

const topic = "bench"

type queue struct {
	publisher  message.Publisher
	subscriber message.Subscriber
}

func open(string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	channel := gochannel.NewGoChannel(gochannel.Config{
		// Otherwise two goroutines a message pile up behind the subscriber.
		BlockPublishUntilSubscriberAck: true,
		PreserveContext:                true,
	}, nil)
	return queue{channel, channel}, nil
}

func (q queue) Send(number int) error { return q.SendBulk(number, number+1) }

func (q queue) SendBulk(first, end int) error {
	messages := make([]*message.Message, end-first)
	for i := range messages {
		messages[i] = message.NewMessage("", harness.Payload(first+i))
	}
	return q.publisher.Publish(topic, messages...)
}

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	messages, err := q.subscriber.Subscribe(context.Background(), topic)
	done := make(chan error, 1)
	go func() {
		for left := count; err == nil && left > 0; left-- {
			received := <-messages
			handle(harness.NumberOf(received.Payload))
			received.Ack()
		}
		done <- err
	}()
	return done
}

func (queue) Unfinished() (int, error) {
	return 0, errors.New("GoChannel stores nothing: use the step flow or latency")
}

func (queue) Version() string { return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill") }

func main() { harness.Main(open) }
