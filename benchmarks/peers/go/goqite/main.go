// The driver for goqite.
package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"maragu.dev/goqite"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/sqlite"
)

const (
	pollInterval = time.Millisecond
	// More is slower: each receive scans past the rows that are leased already.
	receivesPerCommit = 50
)

var ctx = context.Background()

type queue struct {
	db    *sql.DB
	inner *goqite.Queue
	store string
}

func open(url string) (harness.Queue, error) {
	db, store, err := sqlite.Open(url)
	if err != nil {
		return nil, err
	}
	inner := goqite.New(goqite.NewOpts{DB: db, Name: "bench", Timeout: time.Minute})
	return &queue{db, inner, store}, migrate(db)
}

// goqite leaves it to its user to apply the schema file, which the build puts beside this program.
func migrate(db *sql.DB) error {
	var tables int
	if err := db.QueryRow(`select count(*) from sqlite_schema`).Scan(&tables); err != nil || tables > 0 {
		return err
	}
	schema, err := os.ReadFile(os.Args[0] + ".sql")
	if err == nil {
		_, err = db.Exec(string(schema))
	}
	return err
}

func (q *queue) transaction(work func(tx *sql.Tx) error) error {
	tx, err := q.db.Begin()
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (q *queue) Send(number int) error {
	return q.inner.Send(ctx, goqite.Message{Body: harness.Payload(number)})
}

func (q *queue) SendBulk(first, end int) error {
	return q.transaction(func(tx *sql.Tx) error {
		for number := first; number < end; number++ {
			if err := q.inner.SendTx(ctx, tx, goqite.Message{Body: harness.Payload(number)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// exchange deletes the handled messages and leases the next ones, in one commit.
func (q *queue) exchange(handled []*goqite.Message) (leased []*goqite.Message, err error) {
	err = q.transaction(func(tx *sql.Tx) error {
		for _, message := range handled {
			if err := q.inner.DeleteTx(ctx, tx, message.ID); err != nil {
				return err
			}
		}
		for len(leased) < receivesPerCommit {
			message, err := q.inner.ReceiveTx(ctx, tx)
			if message == nil {
				return err
			}
			leased = append(leased, message)
		}
		return nil
	})
	return leased, err
}

func (q *queue) Listen(count int, handle func(number int)) <-chan error {
	done := make(chan error, 1)
	go func() {
		var held []*goqite.Message
		var err error
		for left := count; err == nil && left > 0; {
			left -= len(held)
			held, err = q.exchange(held)
			for _, message := range held {
				handle(harness.NumberOf(message.Body))
			}
			if len(held) == 0 && left > 0 {
				time.Sleep(pollInterval)
			}
		}
		done <- err
	}()
	return done
}

func (q *queue) Unfinished() (int, error) {
	var count int
	err := q.db.QueryRow(`select count(*) from goqite`).Scan(&count)
	return count, err
}

func (q *queue) Version() string {
	return harness.ModuleVersion("maragu.dev/goqite") + ", " + q.store
}

func main() { harness.Main(open) }
