// Package pubsub holds what the drivers for Watermill share.
package pubsub

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"mailroom/benchmarks/peers/harness"
)

const Topic = "bench"

// Publish sends the numbers from first up to, but not including, end.
func Publish(publisher message.Publisher, first, end int) error {
	messages := make([]*message.Message, end-first)
	for i := range messages {
		messages[i] = message.NewMessage("", harness.Payload(first+i))
	}
	return publisher.Publish(Topic, messages...)
}

// Consume is harness.Queue's Listen, with no router between the subscribers and the handler.
func Consume(count int, handle func(number int), unfinished func() (int, error),
	subscribers ...message.Subscriber) <-chan error {
	handled, done := harness.Countdown(count, unfinished)
	for _, subscriber := range subscribers {
		messages, err := subscriber.Subscribe(context.Background(), Topic)
		if err != nil {
			done <- err
			break
		}
		go func() {
			for received := range messages {
				handle(harness.NumberOf(received.Payload))
				received.Ack()
				handled()
			}
		}()
	}
	return done
}
