// The limit of the SQS emulator: every request is a full batch.
package main

import (
	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/sqs"
)

func main() {
	harness.Main(func(url string) (harness.Queue, error) { return sqs.Open(url, true) })
}
