// Package redis connects the same way for each Go peer.
package redis

import (
	"context"

	"github.com/redis/go-redis/v9"

	"mailroom/benchmarks/peers/harness"
)

// Client is what the peers take.
type Client = redis.UniversalClient

// Open returns a client that joins the commands of concurrent callers into one round trip, unless
// the step has none to join.
func Open(url string) (Client, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	options.PoolSize = 128 // Each blocking read holds a connection.
	client := redis.NewClient(options)
	if err := client.Ping(context.Background()).Err(); err != nil || harness.OneAtATime() {
		return client, err
	}
	return client.AutoPipeline()
}
