package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Streams is how many steps a device may run side by side.
const Streams = 4

// averaging is one more, for each Average and the transfers that follow one. So no kernel waits for the network.
const averaging = Streams

// Turn is a step's place among those that run side by side. The steps of a stream run in order.
type Turn struct {
	Stream int
	// After are the steps that it waits for, beyond those that they wait for.
	After []int
}

// clock has, for each stream, one more than the last step that is known to be complete.
type clock [Streams + 1]int

func (c *clock) catchUp(other clock) {
	for stream := range c {
		c[stream] = max(c[stream], other[stream])
	}
}

// SideBySide spreads the steps of a stage over the streams. memoryOf tells which buffers share memory, and
// inFirst which steps must be in the first stream.
func SideBySide[M comparable](s *Schedule, steps []prim.Step, memoryOf []M, inFirst func(step int) bool) []Turn {
	turns, clocks := make([]Turn, len(steps)), make([]clock, len(steps))
	var ends clock
	for i, needs := range hazards(s, steps, memoryOf) {
		var known clock
		for _, step := range needs {
			known.catchUp(clocks[step])
		}
		stream := 0
		if _, averages := steps[i].Op.(*Average); averages || known[averaging] > 0 && len(steps[i].Writes()) == 0 {
			stream = averaging
		} else if !inFirst(i) {
			stream = chooseStream(ends, known)
		}
		if ends[stream] > 0 {
			needs = append(needs, ends[stream]-1)
		}
		slices.Sort(needs)
		for _, step := range slices.Backward(needs) {
			if clocks[i][turns[step].Stream] <= step {
				turns[i].After = append(turns[i].After, step)
				clocks[i].catchUp(clocks[step])
			}
		}
		turns[i].Stream, clocks[i][stream], ends[stream] = stream, i+1, i+1
	}
	return turns
}

// chooseStream prefers the newest stream that a step has to wait for anyway, and otherwise takes the longest unused.
func chooseStream(ends, known clock) int {
	best := -1
	for stream, end := range ends[:Streams] {
		if end > 0 && known[stream] == end && (best < 0 || end > ends[best]) {
			best = stream
		}
	}
	if best < 0 {
		return slices.Index(ends[:], slices.Min(ends[:Streams]))
	}
	return best
}

// tenancy is the steps that have used some memory since a buffer moved in, and those that used it before.
type tenancy struct {
	buffer                   prim.Buffer
	writers, readers, former []int
}

// hazards returns, for each step, earlier ones that write what it reads, or use what it overwrites.
func hazards[M comparable](s *Schedule, steps []prim.Step, memoryOf []M) [][]int {
	needs, tenants := make([][]int, len(steps)), map[M]tenancy{}
	var withHost []int
	for i, step := range steps {
		for _, v := range step.Reads() {
			if t := tenants[memoryOf[s.Owner(v.Buffer)]]; !v.Immediate {
				needs[i], t.readers = append(needs[i], t.writers...), append(t.readers, i)
				tenants[memoryOf[s.Owner(v.Buffer)]] = t
			}
		}
		for _, v := range step.Writes() {
			t := tenants[memoryOf[s.Owner(v.Buffer)]]
			if t.buffer != s.Owner(v.Buffer) || t.writers == nil {
				t = tenancy{buffer: s.Owner(v.Buffer), former: slices.Concat(t.writers, t.readers)}
			}
			if _, inPlace := step.Op.(*Average); inPlace {
				needs[i] = append(needs[i], t.readers...)
			}
			needs[i], t.writers = append(needs[i], t.former...), append(t.writers, i)
			tenants[memoryOf[s.Owner(v.Buffer)]] = t
		}
		if step.Op == (Signal{}) {
			needs[i] = withHost
		} else if touchesHost(step.Op) {
			withHost = append(withHost, i)
		}
		needs[i] = slices.DeleteFunc(needs[i], func(step int) bool { return step == i })
	}
	return needs
}
