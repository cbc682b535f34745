//go:build unix

package main

import (
	"syscall"
	"time"
)

// cpuTime returns what the process has spent so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
