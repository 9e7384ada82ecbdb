package harness

import (
	"os"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

type result struct {
	Messages   int     `json:"messages"`
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakRSS    int     `json:"peak_rss_bytes"`
	P50        float64 `json:"p50_ms,omitempty"`
	P99        float64 `json:"p99_ms,omitempty"`
	Version    string  `json:"version"`
}

func timed(work func()) result {
	cpu, start := cpuTime(), time.Now()
	work()
	return result{Seconds: time.Since(start).Seconds(), CPUSeconds: (cpuTime() - cpu).Seconds()}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Not ru_maxrss, which a process inherits across exec.
func peakRSS() int {
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	check(err)
	return kib * 1024
}
