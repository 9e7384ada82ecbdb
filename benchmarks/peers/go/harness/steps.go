package harness

import (
	"errors"
	"log"
	"slices"
	"sync"
	"time"
)

const (
	bulkSize = 1000
	pace     = 5 * time.Millisecond
	settling = 200 * time.Millisecond
)

var steps = map[string]func(queue Queue, count int) result{
	"send-bulk": sendBulk,
	"fill":      sendBulk,
	"send-1":    func(queue Queue, count int) result { return sendEach(queue, count, 1) },
	"send-32":   func(queue Queue, count int) result { return sendEach(queue, count, 32) },
	"drain":     drain,
	"flow":      func(queue Queue, count int) result { return flow(queue, count, sendInBulks) },
	"latency":   latency,

	"stash":          stash,
	"forward":        forward,
	"commit-16":      func(queue Queue, count int) result { return commitTogether(queue, count, 16) },
	"commit-latency": latency,
}

func sendBulk(queue Queue, count int) result {
	defer expectUnfinished(queue, count)
	return timed(func() { sendInBulks(queue, count) })
}

func sendEach(queue Queue, count, senders int) result {
	defer expectUnfinished(queue, count)
	return timed(func() { sendFromMany(queue, count, senders) })
}

func stash(queue Queue, count int) result {
	defer expectCount("unsent", queue.(Outbox).Unsent, count)
	return timed(func() { sendInBulks(queue, count) })
}

func forward(queue Queue, count int) result {
	defer expectUnfinished(queue, count)
	return timed(func() { check(<-queue.(Outbox).Forward(count)) })
}

func commitTogether(queue Queue, count, senders int) result {
	return flow(queue, count, func(Queue, int) { sendFromMany(queue, count, senders) })
}

func drain(queue Queue, count int) result {
	seen := make(tally, count)
	defer seen.expectAll()
	defer expectUnfinished(queue, 0)
	return timed(func() { check(<-queue.Listen(count, seen.mark)) })
}

func flow(queue Queue, count int, send func(queue Queue, count int)) result {
	seen := make(tally, count)
	defer seen.expectAll()
	done := queue.Listen(count, seen.mark)
	time.Sleep(settling)
	return timed(func() {
		send(queue, count)
		check(<-done)
	})
}

func latency(queue Queue, count int) result {
	seen := make(tally, count)
	defer seen.expectAll()
	sent, arrived := make([]time.Time, count), make([]time.Time, count)
	done := queue.Listen(count, func(number int) {
		arrived[number] = time.Now()
		seen.mark(number)
	})
	start := time.Now().Add(settling)
	time.Sleep(settling)
	measured := timed(func() {
		for number := range count {
			time.Sleep(time.Until(start.Add(time.Duration(number) * pace)))
			sent[number] = time.Now()
			check(queue.Send(number))
		}
		check(<-done)
	})
	delays := make([]float64, count)
	for number := range count {
		delays[number] = arrived[number].Sub(sent[number]).Seconds() * 1000
	}
	slices.Sort(delays)
	measured.P50, measured.P99 = delays[count/2], delays[count*99/100]
	return measured
}

func sendInBulks(queue Queue, count int) {
	for first := 0; first < count; first += bulkSize {
		check(queue.SendBulk(first, min(first+bulkSize, count)))
	}
}

func sendFromMany(queue Queue, count, senders int) {
	var group sync.WaitGroup
	for sender := range senders {
		group.Go(func() {
			for number := sender; number < count; number += senders {
				check(queue.Send(number))
			}
		})
	}
	group.Wait()
}

func expectUnfinished(queue Queue, expected int) {
	expectCount("unfinished", queue.Unfinished, expected)
}

func expectCount(state string, count func() (int, error), expected int) {
	found, err := count()
	if errors.Is(err, errors.ErrUnsupported) {
		return
	}
	check(err)
	if found != expected {
		log.Fatalf("the store holds %d %s messages, not %d", found, state, expected)
	}
}

type tally []bool

func (t tally) mark(number int) { t[number] = true }

func (t tally) expectAll() {
	if missing := slices.Index(t, false); missing >= 0 {
		log.Fatalf("message %d was never handled", missing)
	}
}
