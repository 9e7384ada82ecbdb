// The limit of the Pub/Sub emulator: every request to its JSON front is a full batch.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"mailroom/benchmarks/peers/harness"
)

const (
	batchSize    = 1000
	pulls        = 4
	topic        = "/topics/bench"
	subscription = "/subscriptions/bench"
)

type object = map[string]any

type message struct {
	Data []byte `json:"data"`
}

type queue struct{ host, project string }

var client = http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: pulls}}

func open(url string) (harness.Queue, error) {
	q := queue{os.Getenv("PUBSUB_EMULATOR_HOST"), "projects/" + strings.TrimPrefix(url, "pubsub://")}
	if q.host == "" {
		return nil, errors.New("PUBSUB_EMULATOR_HOST is not set")
	}
	if harness.Step() == "drain" {
		return q, nil
	}
	if err := q.call(http.MethodPut, topic, object{}, &object{}); err != nil {
		return nil, err
	}
	wanted := object{"topic": q.project + topic, "ackDeadlineSeconds": 60}
	return q, q.call(http.MethodPut, subscription, wanted, &object{})
}

func (q queue) call(method, path string, body, reply any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, "http://"+q.host+"/v1/"+q.project+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

func (q queue) Send(number int) error { return q.SendBulk(number, number+1) }

func (q queue) SendBulk(first, end int) error {
	messages := make([]message, end-first)
	for i := range messages {
		messages[i].Data = harness.Payload(first + i)
	}
	return q.call(http.MethodPost, topic+":publish", object{"messages": messages}, &object{})
}

func (q queue) Listen(count int, handle func(number int)) <-chan error {
	return harness.Poll(count, pulls, func() (int, error) {
		var pulled struct {
			ReceivedMessages []struct {
				AckID   string
				Message message
			}
		}
		err := q.call(http.MethodPost, subscription+":pull", object{"maxMessages": batchSize}, &pulled)
		if err != nil || len(pulled.ReceivedMessages) == 0 {
			return 0, err
		}
		ids := make([]string, len(pulled.ReceivedMessages))
		for i, received := range pulled.ReceivedMessages {
			handle(harness.NumberOf(received.Message.Data))
			ids[i] = received.AckID
		}
		return len(ids), q.call(http.MethodPost, subscription+":acknowledge", object{"ackIds": ids}, &object{})
	})
}

func (queue) Unfinished() (int, error) { return 0, errors.ErrUnsupported }

func (queue) Version() string { return "net/http" }

func main() { harness.Main(open) }
