// The driver for Watermill's forwarder, from PostgreSQL to Redis Streams.
package main

import (
	"context"
	"fmt"
	"log"
	"runtime/debug"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
	"mailroom/benchmarks/peers/streams"
)

const connections = 32

var (
	ctx    = context.Background()
	schema = watermillsql.PostgreSQLQueueSchema{
		GeneratePayloadType: func(string) string { return "BYTEA" },
		SubscribeBatchSize:  1000,
	}
)

type outbox struct {
	*streams.Queue
	pool       *pgxpool.Pool
	subscriber *watermillsql.Subscriber
	topics     []string
}

// A forwarder sends one message at a time, so there are several, each with a table of its own.
func tuning() (forwarders int, poll time.Duration) {
	if harness.OneAtATime() {
		return 1, time.Microsecond
	}
	return 16, 100 * time.Millisecond
}

func connect(url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = connections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	// Every connection opens before the clock starts.
	for range connections {
		connection, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer connection.Release()
	}
	return pool, nil
}

func open(urls string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	broker, database, _ := strings.Cut(urls, " ")
	var opened outbox
	var err error
	// The broker is down during a stash.
	if harness.Step() != "stash" {
		if opened.Queue, err = streams.Open(broker); err != nil {
			return nil, err
		}
	}
	if opened.pool, err = connect(database); err != nil {
		return nil, err
	}
	forwarders, poll := tuning()
	config := watermillsql.SubscriberConfig{
		AckDeadline:    new(time.Duration(0)),
		PollInterval:   poll,
		SchemaAdapter:  schema,
		OffsetsAdapter: watermillsql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true},
	}
	beginner := watermillsql.BeginnerFromPgx(opened.pool)
	if opened.subscriber, err = watermillsql.NewSubscriber(beginner, config, nil); err != nil {
		return nil, err
	}
	for i := range forwarders {
		opened.topics = append(opened.topics, fmt.Sprint("outbox_", i))
		if err := opened.subscriber.SubscribeInitialize(opened.topics[i]); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func (o outbox) commit(topic string, first, end int) error {
	return pgx.BeginFunc(ctx, o.pool, func(tx pgx.Tx) error {
		config := watermillsql.PublisherConfig{SchemaAdapter: schema}
		publisher, err := watermillsql.NewPublisher(watermillsql.TxFromPgx(tx), config, nil)
		if err != nil {
			return err
		}
		wrapping := forwarder.NewPublisher(publisher, forwarder.PublisherConfig{ForwarderTopic: topic})
		return pubsub.Publish(wrapping, first, end)
	})
}

func (o outbox) Send(number int) error {
	return o.commit(o.topics[number%len(o.topics)], number, number+1)
}

func (o outbox) SendBulk(first, end int) error {
	boundary := func(part int) int { return first + (end-first)*part/len(o.topics) }
	for part, topic := range o.topics {
		if err := o.commit(topic, boundary(part), boundary(part+1)); err != nil {
			return err
		}
	}
	return nil
}

func (o outbox) startForwarders(middlewares ...message.HandlerMiddleware) {
	for _, topic := range o.topics {
		go func() {
			config := forwarder.Config{ForwarderTopic: topic, Middlewares: middlewares}
			made, err := forwarder.NewForwarder(o.subscriber, o.Publisher, watermill.NopLogger{}, config)
			if err == nil {
				err = made.Run(ctx)
			}
			log.Fatal("the forwarder ended: ", err)
		}()
	}
}

func (o outbox) Forward(count int) <-chan error {
	forwarded, done := harness.Countdown(count, o.Unsent)
	o.startForwarders(func(next message.HandlerFunc) message.HandlerFunc {
		return func(envelope *message.Message) ([]*message.Message, error) {
			defer forwarded()
			return next(envelope)
		}
	})
	return done
}

func (o outbox) Listen(count int, handle func(number int)) <-chan error {
	o.startForwarders()
	return o.Queue.Listen(count, handle)
}

func (o outbox) Unsent() (count int, err error) {
	counts := make([]string, len(o.topics))
	for i, topic := range o.topics {
		counts[i] = "(select count(*) from " + schema.MessagesTable(topic) + ")"
	}
	err = o.pool.QueryRow(ctx, "select "+strings.Join(counts, " + ")).Scan(&count)
	return count, err
}

func (outbox) Version() string {
	return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill")
}

func main() { harness.Main(open) }
