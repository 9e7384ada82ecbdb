// The driver for River.
package main

import (
	"context"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/sqlite"
)

const maxWorkers = 500

var ctx = context.Background()

type job struct{ harness.Order }

func (job) Kind() string { return "bench" }

// Tx is the transaction type of River's driver for the back end.
type queue[Tx any] struct {
	driver riverdriver.Driver[Tx]
	client *river.Client[Tx]
	store  string
	handle func(number int)
}

func open[Tx any](driver riverdriver.Driver[Tx], store string) (harness.Queue, error) {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q := &queue[Tx]{driver: driver, store: store}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, got *river.Job[job]) error {
		q.handle(got.Args.Number())
		return nil
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: river.FetchPollIntervalMin,
		PollOnly:          true,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: maxWorkers}},
		Workers:           workers,
	})
	return q, err
}

// Faster than Insert, which reads the row back.
func (q *queue[Tx]) Send(number int) error { return q.SendBulk(number, number+1) }

func (q *queue[Tx]) SendBulk(first, end int) error {
	jobs := make([]river.InsertManyParams, end-first)
	for i := range jobs {
		jobs[i].Args = job{harness.NewOrder(first + i)}
	}
	_, err := q.client.InsertManyFast(ctx, jobs)
	return err
}

func (q *queue[Tx]) Listen(count int, handle func(number int)) <-chan error {
	q.handle = handle
	// River reports a job as completed after the commit, and drops events that find no room.
	completed, _ := q.client.SubscribeConfig(&river.SubscribeConfig{
		ChanSize: count,
		Kinds:    []river.EventKind{river.EventKindJobCompleted},
	})
	done := make(chan error, 1)
	go func() {
		err := q.client.Start(ctx)
		for left := count; err == nil && left > 0; left-- {
			<-completed
		}
		done <- err
	}()
	return done
}

func (q *queue[Tx]) Unfinished() (int, error) {
	var count int
	err := q.driver.GetExecutor().
		QueryRow(ctx, `select count(*) from river_job where state <> 'completed'`).Scan(&count)
	return count, err
}

func (q *queue[Tx]) Version() string {
	return harness.ModuleVersion("github.com/riverqueue/river") + ", " + q.store
}

func main() {
	harness.Main(func(url string) (harness.Queue, error) {
		db, store, err := sqlite.Open(url)
		if err != nil {
			return nil, err
		}
		return open(riversqlite.New(db), store)
	})
}
