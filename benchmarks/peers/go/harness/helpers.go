package harness

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// SendAtOnce makes a bulk of concurrent single sends, for a peer that has no faster way.
func SendAtOnce(first, end int, send func(number int) error) error {
	var group errgroup.Group
	for number := first; number < end; number++ {
		group.Go(func() error { return send(number) })
	}
	return group.Wait()
}

// Countdown serves a peer that does not report its acknowledgements. After count calls of handled
// it polls unfinished, and done yields once that is 0.
func Countdown(count int, unfinished func() (int, error)) (handled func(), done chan error) {
	var calls atomic.Int64
	done = make(chan error, 1)
	await := func() {
		for {
			if left, err := unfinished(); err != nil || left == 0 {
				done <- err
				return
			}
			time.Sleep(time.Millisecond)
		}
	}
	return func() {
		if calls.Add(1) == int64(count) {
			go await()
		}
	}, done
}

// InParts sends a bulk as concurrent parts, for a service that takes only so many at a time.
func InParts(first, end, size int, send func(first, end int) error) error {
	var group errgroup.Group
	group.SetLimit(Workers)
	for from := first; from < end; from += size {
		group.Go(func() error { return send(from, min(from+size, end)) })
	}
	return group.Wait()
}

// Workers is how many requests a cloud's driver has under way.
const Workers = 16

// Poll is Listen for a service that is asked. Each worker repeats finish, which receives, handles
// and acknowledges some messages, and counts them.
func Poll(count, workers int, finish func() (int, error)) <-chan error {
	var finished atomic.Int64
	done := make(chan error, workers)
	for range workers {
		go func() {
			for {
				more, err := finish()
				if err != nil || finished.Add(int64(more)) >= int64(count) {
					done <- err
					return
				}
			}
		}()
	}
	return done
}
