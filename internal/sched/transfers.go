package sched

import (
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

// Download brings an output to the host.
type Download struct{ From prim.View }

// Reads returns the output.
func (d *Download) Reads() []prim.View { return []prim.View{d.From} }

// Writes returns nothing.
func (*Download) Writes() []prim.View { return nil }

// Work is the same for all.
func (*Download) Work() string { return "download" }

func (d *Download) String() string { return "download " + d.From.String() }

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

// Fallible reports whether some operand values make a step of a Device schedule fail.
func Fallible(op prim.Op) bool {
	switch op := op.(type) {
	case *prim.Map:
		return op.Program.Fallible()
	case *prim.Call:
		_, gathers := op.Routine.(prim.Gather)
		return gathers
	}
	return false
}

// placeTransfers uploads a stage's inputs at its start, and downloads each output as soon as it is complete.
func (s *Schedule) placeTransfers() {
	read, lastWriter := make([]bool, len(s.Buffers)), map[prim.Buffer]int{}
	for i, step := range s.Steps {
		for _, v := range step.Reads() {
			read[v.Buffer] = true
		}
		for _, v := range step.Writes() {
			lastWriter[v.Buffer] = i
		}
	}
	stages, downloads := make([][]prim.Step, s.Stages()), map[int][]prim.Step{}
	for _, p := range s.Inputs {
		if p.Place == prim.OnHost && read[p.Buffer] {
			if stages[p.Stage] == nil {
				stages[p.Stage] = []prim.Step{{Op: new(Upload), Stage: p.Stage}}
			}
			upload := stages[p.Stage][0].Op.(*Upload)
			upload.To = append(upload.To, s.whole(p))
		}
	}
	for _, p := range s.Outputs {
		if i, written := lastWriter[p.Buffer]; written && p.Place == prim.OnHost {
			downloads[i] = append(downloads[i], prim.Step{Op: &Download{s.whole(p)}, Stage: p.Stage})
		}
	}
	for i, step := range s.Steps {
		stages[step.Stage] = append(append(stages[step.Stage], step), downloads[i]...)
	}
	s.Steps = nil
	for _, steps := range stages {
		s.Steps = append(s.Steps, signalled(steps)...)
	}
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
