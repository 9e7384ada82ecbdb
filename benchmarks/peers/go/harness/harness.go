// Package harness runs the steps of benchmarks/README.md against any Queue.
package harness

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// Queue is all that a peer has to supply. Messages are numbered from 0.
type Queue interface {
	Send(number int) error
	// SendBulk sends the numbers from first up to, but not including, end.
	SendBulk(first, end int) error
	// Listen starts the consumer. The channel yields nil once count acknowledgements are durable.
	Listen(count int, handle func(number int)) <-chan error
	// Unfinished counts what the store holds unacknowledged, or gives errors.ErrUnsupported. It is
	// a step's last call, so it may stop the consumer.
	Unfinished() (int, error)
	Version() string
}

// Outbox is a Queue whose sends are transactions on a database, and are forwarded to a broker.
// Unfinished counts what the broker holds.
type Outbox interface {
	Queue
	// Forward starts the forwarder. The channel yields nil once count messages have left the outbox.
	Forward(count int) <-chan error
	// Unsent counts what the outbox holds.
	Unsent() (int, error)
}

// Main runs the step that the command line names and prints its result.
func Main(open func(url string) (Queue, error)) {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatalf("usage: %s STEP URL COUNT", os.Args[0])
	}
	run, known := steps[Step()]
	if !known {
		log.Fatalf("unknown step %q", Step())
	}
	count, err := strconv.Atoi(os.Args[3])
	check(err)
	queue, err := open(os.Args[2])
	check(err)

	measured := run(queue, count)
	if member, ok := queue.(interface{ Leave() error }); ok {
		check(member.Leave())
	}
	measured.Messages = count
	measured.PeakRSS = peakRSS()
	measured.Version = queue.Version() + ", " + runtime.Version()
	check(json.NewEncoder(os.Stdout).Encode(measured))
}

// Step names the step that runs, so that a peer can use the settings that are best for it.
func Step() string { return os.Args[1] }

// OneAtATime reports whether the step has only one message under way.
func OneAtATime() bool { return Step() == "send-1" || strings.HasSuffix(Step(), "latency") }

// ModuleVersion returns the version of a module that this program was built with.
func ModuleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == path {
				return module.Version
			}
		}
	}
	panic(fmt.Sprintf("not built with %s", path))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
