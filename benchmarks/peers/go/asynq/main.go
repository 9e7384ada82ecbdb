// The driver for asynq.
package main

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/hibiken/asynq"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/redis"
)

type queue struct {
	redis  redis.Client
	client *asynq.Client
}

func open(url string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	client, err := redis.Open(url)
	return queue{client, asynq.NewClientFromRedisClient(client)}, err
}

func (q queue) Send(number int) error {
	_, err := q.client.Enqueue(asynq.NewTask("bench", harness.Payload(number)))
	return err
}

func (q queue) SendBulk(first, end int) error { return harness.SendAtOnce(first, end, q.Send) }

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	handled, done := harness.Countdown(count, q.Unfinished)
	handler := asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		handle(harness.NumberOf(task.Payload()))
		handled()
		return nil
	})
	// A server fetches one task at a time, whatever its concurrency.
	servers, pollInterval := 32, time.Millisecond
	if harness.OneAtATime() {
		servers, pollInterval = 1, time.Microsecond
	}
	for range servers {
		server := asynq.NewServerFromRedisClient(q.redis, asynq.Config{
			Concurrency:       10,
			TaskCheckInterval: pollInterval,
			LogLevel:          asynq.WarnLevel,
		})
		if err := server.Start(handler); err != nil {
			done <- err
			break
		}
	}
	return done
}

func (q queue) Unfinished() (int, error) {
	info, err := asynq.NewInspectorFromRedisClient(q.redis).GetQueueInfo("default")
	if err != nil {
		return 0, err
	}
	return info.Size, nil
}

func (queue) Version() string { return harness.ModuleVersion("github.com/hibiken/asynq") }

func main() { harness.Main(open) }
