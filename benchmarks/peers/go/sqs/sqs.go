// Package sqs is a queue on the AWS SDK, at the endpoint that the URL names and no other.
package sqs

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"mailroom/benchmarks/peers/harness"
)

const batchSize = 10

var ctx = context.Background()

type Queue struct {
	client *sqs.Client
	url    *string
	// Deletes with a request a batch, and not a request a message.
	batchDeletes bool
}

func Open(url string, batchDeletes bool) (*Queue, error) {
	client := sqs.New(sqs.Options{
		Region:       "us-east-1",
		BaseEndpoint: aws.String(strings.Replace(url, "sqs:", "http:", 1)),
		HTTPClient:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: harness.Workers}},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "bench", SecretAccessKey: "bench"}, nil
		}),
	})
	created, err := client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: aws.String("bench")})
	if err != nil {
		return nil, err
	}
	return &Queue{client, created.QueueUrl, batchDeletes}, nil
}

func (q Queue) Send(number int) error { return q.sendBatch(number, number+1) }

func (q Queue) SendBulk(first, end int) error {
	return harness.InParts(first, end, batchSize, q.sendBatch)
}

func (q Queue) sendBatch(first, end int) error {
	input := sqs.SendMessageBatchInput{QueueUrl: q.url}
	for number := first; number < end; number++ {
		input.Entries = append(input.Entries, types.SendMessageBatchRequestEntry{
			Id:          aws.String(strconv.Itoa(number)),
			MessageBody: aws.String(string(harness.Payload(number))),
		})
	}
	_, err := q.client.SendMessageBatch(ctx, &input)
	return err
}

func (q Queue) Listen(count int, handle func(number int)) <-chan error {
	input := sqs.ReceiveMessageInput{QueueUrl: q.url, MaxNumberOfMessages: batchSize, WaitTimeSeconds: 1}
	return harness.Poll(count, harness.Workers, func() (int, error) {
		received, err := q.client.ReceiveMessage(ctx, &input)
		if err != nil || len(received.Messages) == 0 {
			return 0, err
		}
		for _, message := range received.Messages {
			handle(harness.NumberOf([]byte(*message.Body)))
		}
		return len(received.Messages), q.delete(received.Messages)
	})
}

func (q Queue) delete(messages []types.Message) error {
	if q.batchDeletes {
		input := sqs.DeleteMessageBatchInput{QueueUrl: q.url}
		for _, message := range messages {
			input.Entries = append(input.Entries, types.DeleteMessageBatchRequestEntry{
				Id: message.MessageId, ReceiptHandle: message.ReceiptHandle,
			})
		}
		_, err := q.client.DeleteMessageBatch(ctx, &input)
		return err
	}
	for _, message := range messages {
		input := sqs.DeleteMessageInput{QueueUrl: q.url, ReceiptHandle: message.ReceiptHandle}
		if _, err := q.client.DeleteMessage(ctx, &input); err != nil {
			return err
		}
	}
	return nil
}

func (q Queue) Unfinished() (int, error) {
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}
	found, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: q.url, AttributeNames: names})
	if err != nil {
		return 0, err
	}
	var ready, held int
	_, err = fmt.Sscan(found.Attributes[string(names[0])]+" "+found.Attributes[string(names[1])], &ready, &held)
	return ready + held, err
}

func (Queue) Version() string {
	return "AWS SDK's SQS " + harness.ModuleVersion("github.com/aws/aws-sdk-go-v2/service/sqs")
}
