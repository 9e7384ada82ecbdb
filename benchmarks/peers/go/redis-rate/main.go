// The driver for go-redis's redis_rate.
package main

import (
	"context"
	"errors"
	"runtime/debug"
	"strconv"

	"github.com/go-redis/redis_rate/v10"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/redis"
)

const keys = 1000

type limiter struct{ *redis_rate.Limiter }

func (l limiter) Check(number int) error {
	decision, err := l.Allow(context.Background(), strconv.Itoa(number%keys), redis_rate.PerHour(10_000))
	if err == nil && decision.Allowed != 1 {
		return errors.New("a check was denied")
	}
	return err
}

func (limiter) Version() string {
	return harness.ModuleVersion("github.com/go-redis/redis_rate/v10") +
		", go-redis " + harness.ModuleVersion("github.com/redis/go-redis/v9")
}

func main() {
	debug.SetGCPercent(400)
	harness.MainOfLimiter(func(url string) (harness.Limiter, error) {
		client, err := redis.Open(url)
		return limiter{redis_rate.NewLimiter(client)}, err
	})
}
