// The driver for Watermill SQL, on MySQL.
package main

import (
	"context"
	"database/sql"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/go-sql-driver/mysql"

	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/pubsub"
)

const connections = 32

type queue struct {
	db         *sql.DB
	publisher  *watermillsql.Publisher
	subscriber *watermillsql.Subscriber
}

func connect(address string) (*sql.DB, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.Addr, config.DBName = parsed.Host, strings.TrimPrefix(parsed.Path, "/")
	config.User = parsed.User.Username()
	config.Passwd, _ = parsed.User.Password()
	// Preparing takes a second round trip, which only a bulk earns back.
	config.InterpolateParams = harness.Step() != "send-bulk"
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	// Every connection opens before the clock starts.
	for range connections {
		connection, err := db.Conn(context.Background())
		if err != nil {
			return nil, err
		}
		defer connection.Close()
	}
	return db, nil
}

func open(address string) (harness.Queue, error) {
	debug.SetGCPercent(400)
	db, err := connect(address)
	if err != nil {
		return nil, err
	}
	schema := watermillsql.MySQLQueueSchema{
		GeneratePayloadType: func(string) string { return "BLOB" },
		SubscribeBatchSize:  5000,
	}
	beginner := watermillsql.BeginnerFromStdSQL(db)
	subscriber, err := watermillsql.NewSubscriber(beginner, watermillsql.SubscriberConfig{
		AckDeadline:    new(time.Duration(0)),
		PollInterval:   time.Microsecond,
		SchemaAdapter:  schema,
		OffsetsAdapter: watermillsql.MySQLQueueOffsetsAdapter{DeleteOnAck: true},
	}, nil)
	if err != nil {
		return nil, err
	}
	if err := subscriber.SubscribeInitialize(pubsub.Topic); err != nil {
		return nil, err
	}
	config := watermillsql.PublisherConfig{SchemaAdapter: schema}
	publisher, err := watermillsql.NewPublisher(beginner, config, nil)
	return queue{db, publisher, subscriber}, err
}

func (q queue) Send(number int) error { return q.SendBulk(number, number+1) }

func (q queue) SendBulk(first, end int) error { return pubsub.Publish(q.publisher, first, end) }

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	return pubsub.Consume(count, handle, q.Unfinished, q.subscriber)
}

func (q queue) Unfinished() (count int, err error) {
	err = q.db.QueryRow("select count(*) from watermill_" + pubsub.Topic).Scan(&count)
	return count, err
}

func (queue) Version() string {
	return harness.ModuleVersion("github.com/ThreeDotsLabs/watermill-sql/v4")
}

func main() { harness.Main(open) }
