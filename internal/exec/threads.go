package exec

import (
	"sync"
	"time"

	"github.com/gorgems/gorgems/kernels/cpu"
)

// Helper threads spin between the steps of a run, and waking them takes as long as a small run. So they pay only while
// runs follow each other closely and other callers leave processors free, or if a run is long.
const (
	// pause is the time since any run has ended, from which the helpers are taken to be asleep.
	pause = 150 * time.Microsecond
	// share is the least work for each thread after a pause.
	share = time.Millisecond
	// memory is how long the callers that were there at once are expected back.
	memory = 20 * time.Millisecond
)

// traffic is the runs of all functions. Its times count from the start of the process.
var traffic struct {
	sync.Mutex
	running, peak   int
	peakAt, lastEnd time.Duration
}

var epoch = time.Now()

// admit counts a run, which must leave, and returns its threads. most is the user's limit or 0, and work is the time
// that the run should take on one thread, or 0 if that is not known.
func admit(most int, work time.Duration) (threads int, now time.Duration) {
	now, threads = time.Since(epoch), cpu.Processors()
	t := &traffic
	t.Lock()
	defer t.Unlock()
	if t.running++; t.running >= t.peak || now-t.peakAt > memory {
		t.peak, t.peakAt = t.running, now
	}
	if threads /= t.peak; work > 0 && now-t.lastEnd > pause {
		threads = min(threads, int(work/share))
	}
	if most > 0 {
		threads = min(threads, most)
	}
	return max(threads, 1), now
}

// leave returns how long the run has taken.
func leave(start time.Duration) time.Duration {
	now, t := time.Since(epoch), &traffic
	t.Lock()
	defer t.Unlock()
	if t.running == t.peak {
		t.peakAt = now
	}
	t.running, t.lastEnd = t.running-1, now
	return now - start
}
