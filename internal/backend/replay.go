package backend

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// mostReplays bounds a stage's recordings. A run that feeds its result back needs two.
const mostReplays = 4

// sharedScratch is the most scratch memory that a step can have outside the first stream.
const sharedScratch = 32 << 20

// replays are the sets of addresses that a stage has run with lately, oldest first.
type replays struct{ seen []*replay }

type replay struct {
	at        []Address
	stream    int
	recording Recording // nil until the addresses come a second time
	failed    bool
}

func (r *replays) free() {
	for len(r.seen) > 0 {
		r.forgetOldest()
	}
}

func (r *replays) forgetOldest() {
	if recording := r.seen[0].recording; recording != nil {
		_ = recording.Free() // as in lease.end
	}
	r.seen = slices.Delete(r.seen, 0, 1)
}

// find returns the entry for the addresses, or nil if they are new.
func (r *replays) find(at []Address, stream int) *replay {
	for _, entry := range r.seen {
		if !slices.Equal(entry.at, at) {
			continue
		}
		if entry.recording == nil && entry.stream != stream { // a library prepares each stream in its first call, which no capture allows
			entry.stream = stream
			return nil
		}
		return entry
	}
	if len(r.seen) == mostReplays {
		r.forgetOldest()
	}
	r.seen = append(r.seen, &replay{at: slices.Clone(at), stream: stream})
	return nil
}

// replayOrQueue starts a stage with one call if it has run with the same addresses before.
func (p *deviceSession) replayOrQueue(st *stage, inputs, outputs []Value) error {
	if into := profiling.Load(); into != nil {
		return p.timeSteps(into, st, inputs, outputs)
	}
	if !st.replayable() || len(st.steps) < 3 {
		return p.queue(st, inputs, outputs)
	}
	entry := st.replays.find(p.at, p.stream)
	if entry != nil && entry.recording == nil && !entry.failed {
		// Other CUDA code in the process can break a capture. The steps then still run one by one.
		var err error
		entry.recording, err = p.capture(st)
		entry.failed = err != nil
	}
	if entry == nil || entry.failed {
		return p.queue(st, inputs, outputs)
	}
	return entry.recording.Replay()
}

// capture records a stage with its independent steps side by side.
func (p *deviceSession) capture(st *stage) (Recording, error) {
	steps := make([]prim.Step, len(st.steps))
	for i := range steps {
		steps[i] = st.steps[i].Step
	}
	serial := p.device.driver.Traits().Serial
	turns := sched.SideBySide(p.Schedule, steps, p.at, func(i int) bool {
		return st.steps[i].kernel != nil && (serial || st.steps[i].kernel.Scratch() > sharedScratch)
	})
	return p.device.driver.Capture(turns, func(i int) error { return p.queueStep(st, i, turns[i].Stream, nil, nil) })
}
