// The driver for River.
package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/sqlite"
)

var ctx = context.Background()

type job struct{ harness.Order }

func (job) Kind() string { return "bench" }

type tuning struct {
	workers      int
	pollInterval time.Duration
	pollOnly     bool
	plainInsert  bool // For single sends, in place of InsertManyFast.
}

// Tx is the transaction type of River's driver for the back end.
type queue[Tx any] struct {
	driver riverdriver.Driver[Tx]
	client *river.Client[Tx]
	store  string
	tuning
	handle func(number int)
}

func open[Tx any](driver riverdriver.Driver[Tx], store string, tuned tuning) (harness.Queue, error) {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q := &queue[Tx]{driver: driver, store: store, tuning: tuned}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, got *river.Job[job]) error {
		q.handle(got.Args.Number())
		return nil
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: tuned.pollInterval,
		PollOnly:          tuned.pollOnly,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: tuned.workers}},
		Workers:           workers,
	})
	return q, err
}

func (q *queue[Tx]) Send(number int) error {
	if q.plainInsert {
		_, err := q.client.Insert(ctx, job{harness.NewOrder(number)}, nil)
		return err
	}
	return q.SendBulk(number, number+1)
}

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

func openSQLite(url string) (harness.Queue, error) {
	db, store, err := sqlite.Open(url)
	if err != nil {
		return nil, err
	}
	return open(riversqlite.New(db), store,
		tuning{workers: 500, pollInterval: river.FetchPollIntervalMin, pollOnly: true})
}

func openPostgres(url string) (harness.Queue, error) {
	const connections = 32
	debug.SetGCPercent(400)
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s?pool_max_conns=%d", url, connections))
	if err != nil {
		return nil, err
	}
	// Every connection opens before the clock starts.
	held := make([]*pgxpool.Conn, connections)
	for i := range held {
		if held[i], err = pool.Acquire(ctx); err != nil {
			return nil, err
		}
	}
	for _, connection := range held {
		connection.Release()
	}
	return open(riverpgxv5.New(pool), "pgx "+harness.ModuleVersion("github.com/jackc/pgx/v5"),
		tuning{workers: 10_000, pollInterval: time.Second, plainInsert: true})
}

func main() {
	harness.Main(func(url string) (harness.Queue, error) {
		if strings.HasPrefix(url, "sqlite:") {
			return openSQLite(url)
		}
		return openPostgres(url)
	})
}
