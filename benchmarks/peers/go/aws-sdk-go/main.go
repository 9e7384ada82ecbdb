// The AWS SDK, making the requests that Watermill's SQS subscriber makes: a delete a message.
package main

import (
	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/sqs"
)

func main() {
	harness.Main(func(url string) (harness.Queue, error) { return sqs.Open(url, false) })
}
