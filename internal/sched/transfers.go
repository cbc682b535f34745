package sched

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Upload brings a stage's inputs from the host.
type Upload struct{ To []prim.View }

// Reads returns nothing.
func (*Upload) Reads() []prim.View { return nil }

// Writes returns the inputs.
func (u *Upload) Writes() []prim.View { return u.To }

// Work is the same for all.
func (*Upload) Work() string { return "upload" }

func (u *Upload) String() string { return "upload " + prim.List(u.To) }

// Download brings outputs to the host, of which all but the last are small.
type Download struct{ From []prim.View }

// leastDownloaded is the bytes that are worth a step of their own. Starting a transfer takes as long as moving them.
const leastDownloaded = 128 << 10

// Reads returns the outputs.
func (d *Download) Reads() []prim.View { return d.From }

// Writes returns nothing.
func (*Download) Writes() []prim.View { return nil }

// Work is the same for all.
func (*Download) Work() string { return "download" }

func (d *Download) String() string { return "download " + prim.List(d.From) }

// Signal follows the last step of a stage that touches host memory. The host waits for no more than that, so the rest
// of the stage runs while it prepares the next batch.
type Signal struct{}

// Reads returns nothing.
func (Signal) Reads() []prim.View { return nil }

// Writes returns nothing.
func (Signal) Writes() []prim.View { return nil }

// Work is the same for all.
func (Signal) Work() string { return "signal the host" }

func (s Signal) String() string { return s.Work() }

// placeTransfers uploads a stage's inputs at its start, and downloads its outputs as they are complete.
func (s *Schedule) placeTransfers() {
	stages, downloads := s.uploads(), s.downloads()
	for i, step := range s.Steps {
		stages[step.Stage] = append(append(stages[step.Stage], step), downloads[i]...)
	}
	s.Steps = nil
	for _, steps := range stages {
		s.Steps = append(s.Steps, signalled(steps)...)
	}
}

// uploads returns the steps that each stage starts with.
func (s *Schedule) uploads() [][]prim.Step {
	read := make([]bool, len(s.Buffers))
	for _, step := range s.Steps {
		for _, v := range step.Reads() {
			read[v.Buffer] = true
		}
	}
	stages := make([][]prim.Step, s.Stages())
	for _, p := range s.Inputs {
		if p.Place == prim.OnHost && read[p.Buffer] {
			if stages[p.Stage] == nil {
				stages[p.Stage] = []prim.Step{{Op: new(Upload), Stage: p.Stage}}
			}
			upload := stages[p.Stage][0].Op.(*Upload)
			upload.To = append(upload.To, s.whole(p))
		}
	}
	return stages
}

// downloads returns those that follow each step. A small output waits for its stage's next.
func (s *Schedule) downloads() map[int][]prim.Step {
	lastWriter := map[prim.Buffer]int{}
	for i, step := range s.Steps {
		for _, v := range step.Writes() {
			lastWriter[v.Buffer] = i
		}
	}
	outputs := slices.DeleteFunc(slices.Clone(s.Outputs), func(p prim.Port) bool {
		_, written := lastWriter[p.Buffer]
		return !written || p.Place != prim.OnHost
	})
	slices.SortStableFunc(outputs, func(a, b prim.Port) int {
		return cmp.Or(a.Stage-b.Stage, lastWriter[a.Buffer]-lastWriter[b.Buffer])
	})
	after, next, bytes := map[int][]prim.Step{}, new(Download), 0
	for i, p := range outputs {
		next.From, bytes = append(next.From, s.whole(p)), bytes+s.Buffers[p.Buffer].Bytes()
		if bytes >= leastDownloaded || i == len(outputs)-1 || outputs[i+1].Stage != p.Stage {
			step := lastWriter[p.Buffer]
			after[step], next, bytes = append(after[step], prim.Step{Op: next, Stage: p.Stage}), new(Download), 0
		}
	}
	return after
}

func (s *Schedule) whole(p prim.Port) prim.View { return prim.Whole(p.Buffer, s.Buffers[p.Buffer]) }

func touchesHost(op prim.Op) bool {
	_, uploads := op.(*Upload)
	_, downloads := op.(*Download)
	return uploads || downloads || Fallible(op) // a kernel reports a fault in host memory
}

func signalled(steps []prim.Step) []prim.Step {
	for i, step := range slices.Backward(steps) {
		if touchesHost(step.Op) {
			return slices.Insert(steps, i+1, prim.Step{Op: Signal{}, Stage: step.Stage})
		}
	}
	return steps
}
