// The driver for Watermill's GoChannel.
package main

import (
	"errors"
	"runtime/debug"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
)

type queue struct{ channel *gochannel.GoChannel }

func open(string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	channel := gochannel.NewGoChannel(gochannel.Config{
		// Otherwise two goroutines a message pile up behind the subscriber.
		BlockPublishUntilSubscriberAck: true,
		PreserveContext:                true,
	}, nil)
	return queue{channel}, nil
}

func (q queue) Send(number int) error { return q.SendBulk(number, number+1) }

func (q queue) SendBulk(first, end int) error { return pubsub.Publish(q.channel, first, end) }

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	return pubsub.Consume(count, handle, func() (int, error) { return 0, nil }, q.channel)
}

func (queue) Unfinished() (int, error) {
	return 0, errors.New("GoChannel stores nothing: use the step flow or latency")
}

func (queue) Version() string { return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill") }

func main() { harness.Main(open) }
