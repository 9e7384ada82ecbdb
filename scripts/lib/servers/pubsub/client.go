package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/pubsub"
)

// line is a message as the client reads and prints it. Data is in base64.
type line struct {
	Data        []byte
	Attributes  map[string]string
	OrderingKey string
}

func runClient(command, name, last string) error {
	if os.Getenv("PUBSUB_EMULATOR_HOST") == "" {
		return errors.New("this client is only for the emulator; set PUBSUB_EMULATOR_HOST")
	}
	ctx := context.Background()
	client, err := pubsub.NewClient(ctx, "scratch")
	if err != nil {
		return err
	}
	switch command {
	case "subscribe":
		topic, err := client.CreateTopic(ctx, name)
		if err != nil {
			return err
		}
		_, err = client.CreateSubscription(ctx, last, pubsub.SubscriptionConfig{
			Topic: topic, AckDeadline: 10 * time.Second})
		return err
	case "publish":
		return publish(ctx, client.Topic(name))
	case "receive":
		count, err := strconv.Atoi(last)
		if err != nil {
			return err
		}
		return receive(ctx, client.Subscription(name), count)
	}
	return errors.New("unknown command " + command)
}

func publish(ctx context.Context, topic *pubsub.Topic) error {
	topic.EnableMessageOrdering = true
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next line
		if err := input.Decode(&next); err != nil {
			return err
		}
		sent := topic.Publish(ctx, &pubsub.Message{
			Data: next.Data, Attributes: next.Attributes, OrderingKey: next.OrderingKey})
		if _, err := sent.Get(ctx); err != nil {
			return err
		}
	}
	return nil
}

func receive(ctx context.Context, from *pubsub.Subscription, count int) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var turn sync.Mutex
	output := json.NewEncoder(os.Stdout)
	return from.Receive(ctx, func(_ context.Context, got *pubsub.Message) {
		turn.Lock()
		defer turn.Unlock()
		got.Ack()
		count--
		if output.Encode(line{got.Data, got.Attributes, got.OrderingKey}) != nil || count == 0 {
			stop()
		}
	})
}
