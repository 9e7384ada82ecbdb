// The driver for Watermill's Redis Streams.
package main

import (
	"mailroom/benchmarks/peers/harness"
	"mailroom/benchmarks/peers/streams"
)

func main() {
	harness.Main(func(url string) (harness.Queue, error) { return streams.Open(url) })
}
