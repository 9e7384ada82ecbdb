// Package streams is Watermill's Redis Streams, by itself or behind the forwarder.
package streams

import (
	"context"
	"runtime/debug"
	"strings"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
	"mailroom/benchmarks/peers/redis"
)

const group = "bench"

var ctx = context.Background()

type Queue struct {
	redis       redis.Client
	Publisher   message.Publisher
	subscribers []message.Subscriber
}

func Open(url string) (*Queue, error) {
	debug.SetGCPercent(400)
	client, err := redis.Open(url)
	if err != nil {
		return nil, err
	}
	// Unfinished needs the group, which only a subscription would make.
	err = client.XGroupCreateMkStream(ctx, pubsub.Topic, group, "0").Err()
	if err != nil && !strings.HasPrefix(err.Error(), "BUSYGROUP") {
		return nil, err
	}
	// A subscriber reads one message at a time.
	subscribers := make([]message.Subscriber, 16)
	if harness.OneAtATime() {
		subscribers = subscribers[:1]
	}
	for i := range subscribers {
		config := redisstream.SubscriberConfig{Client: client, ConsumerGroup: group}
		if subscribers[i], err = redisstream.NewSubscriber(config, nil); err != nil {
			return nil, err
		}
	}
	publisher, err := redisstream.NewPublisher(redisstream.PublisherConfig{Client: client}, nil)
	return &Queue{client, publisher, subscribers}, err
}

func (q Queue) Send(number int) error { return pubsub.Publish(q.Publisher, number, number+1) }

// Publish would wait for the reply to each message in turn.
func (q Queue) SendBulk(first, end int) error { return harness.SendAtOnce(first, end, q.Send) }

func (q Queue) Listen(count int, handle func(number int)) <-chan error {
	return pubsub.Consume(count, handle, q.Unfinished, q.subscribers...)
}

func (q Queue) Unfinished() (int, error) {
	groups, err := q.redis.XInfoGroups(ctx, pubsub.Topic).Result()
	if err != nil {
		return 0, err
	}
	return int(groups[0].Lag + groups[0].Pending), nil
}

func (Queue) Version() string {
	return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill-redisstream")
}
