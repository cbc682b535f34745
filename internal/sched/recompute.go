package sched

import (
	"maps"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Ample is the planned memory above which a schedule computes cheap values again rather than keep them. Tests lower it.
var Ample = 256 << 20

// recompute cuts the one stage in two where most memory is in use, which in training is between the forward and the
// backward pass. The second half repeats the steps that are worth it. No step joins one of an earlier stage, so the
// copies stay there.
func (s *Schedule) recompute() {
	turn := s.fullestStep() + 1
	for turn < len(s.Steps) && fuses(s.Steps[turn].Op) { // a loss and its gradient share a pass
		turn++
	}
	early, late := s.Steps[:turn], s.Steps[turn:]
	recipes := s.worthRepeating(early, late)
	s.Steps, s.Buffers = slices.Clip(early), slices.Clip(s.Buffers)
	copies := map[prim.Buffer]prim.Buffer{}
	var add func(prim.Step)
	add = func(step prim.Step) {
		step.Stage, step.Op = 1, withViews(step.Op, func(v prim.View) prim.View {
			recipe, repeated := recipes[v.Buffer]
			if _, done := copies[v.Buffer]; repeated && !done {
				copies[v.Buffer] = prim.Buffer(len(s.Buffers))
				s.Buffers, s.isPort = append(s.Buffers, s.Buffers[v.Buffer]), append(s.isPort, false)
				add(recipe)
			}
			if repeated {
				v.Buffer = copies[v.Buffer]
			}
			return v
		})
		s.Steps = append(s.Steps, step)
	}
	for _, step := range late {
		add(step)
	}
	s.dropDeadSteps()
}

func fuses(op prim.Op) bool {
	_, isMap := op.(*prim.Map)
	_, reduces := op.(*prim.Reduce)
	return isMap || reduces
}

// rejoin makes one stage again of the two that recompute has made.
func (s *Schedule) rejoin() {
	for i := range s.Steps {
		s.Steps[i].Stage = 0
	}
}

// fullestStep returns the one after which most bytes wait for a later step.
func (s *Schedule) fullestStep() (fullest int) {
	releases, written := s.releases(s.lastUses(), Host), slices.Clone(s.isPort)
	live, most := 0, 0
	for i, step := range s.Steps {
		for _, v := range step.Writes() {
			if !written[v.Buffer] {
				written[v.Buffer], live = true, live+s.Buffers[v.Buffer].Bytes()
			}
		}
		for _, b := range releases[i] {
			if written[b] && !s.isPort[b] {
				live -= s.Buffers[b].Bytes()
			}
		}
		if live > most {
			fullest, most = i, live
		}
	}
	return fullest
}

// worthRepeating returns the early steps, by their results, that leave the fewest bytes to keep for the late ones, and
// no more steps than that takes. That is a minimum cut between what the late steps read and what cannot be repeated.
func (s *Schedule) worthRepeating(early, late []prim.Step) map[prim.Buffer]prim.Step {
	needed, repeated := func(b prim.Buffer) int { return 2*int(b) + 1 }, func(b prim.Buffer) int { return 2*int(b) + 2 }
	n, recipes := newNetwork(2*len(s.Buffers)+1), map[prim.Buffer]prim.Step{}
	for _, step := range early {
		for _, v := range step.Writes() {
			if s.isPort[v.Buffer] {
				continue
			}
			if n.connect(needed(v.Buffer), repeated(v.Buffer), v.Bytes()); !s.isCheap(step.Op) {
				n.connect(repeated(v.Buffer), outlet, unlimited)
				continue
			}
			recipes[v.Buffer] = step
			for _, operand := range step.Reads() {
				n.connect(repeated(v.Buffer), needed(operand.Buffer), unlimited)
			}
		}
	}
	for _, step := range late {
		for _, v := range step.Reads() {
			n.drain(needed(v.Buffer))
		}
	}
	maps.DeleteFunc(recipes, func(b prim.Buffer, _ prim.Step) bool { return !n.cutOff[repeated(b)] })
	return recipes
}

// isCheap reports whether an op writes one whole buffer, in about the time that it takes to read one.
func (s *Schedule) isCheap(op prim.Op) bool {
	const deepest = 128 // of a product that is much larger than its operands, such as the scores of attention
	switch op := op.(type) {
	case *prim.Map:
		narrowsWeight := len(op.In) == 1 && s.isPort[op.In[0].Buffer] && op.Out[0].Type.Size() < op.In[0].Type.Size()
		return len(op.Out) == 1 && s.Covers(op.Out[0]) && !Fallible(op) && !narrowsWeight
	case *prim.MatMul:
		return op.A.Shape[len(op.A.Shape)-1] <= deepest && op.Out.Count() >= 2*(op.A.Count()+op.B.Count())
	}
	return false
}

// withViews returns an op that is not yet fused, with each of its views replaced.
func withViews(op prim.Op, replace func(prim.View) prim.View) prim.Op {
	all := func(views []prim.View) []prim.View {
		views = slices.Clone(views)
		for i, v := range views {
			views[i] = replace(v)
		}
		return views
	}
	switch op := op.(type) {
	case *prim.Map:
		return &prim.Map{Program: op.Program, In: all(op.In), Out: all(op.Out)}
	case *prim.Reduce:
		return &prim.Reduce{Reduction: op.Reduction, Extents: op.Extents, In: replace(op.In), Out: replace(op.Out)}
	case *prim.MatMul:
		m := *op
		m.A, m.B, m.Bias, m.Out = replace(op.A), replace(op.B), all(op.Bias), replace(op.Out)
		return &m
	case *prim.Convolve:
		c := *op
		c.Images, c.Filters, c.Out = replace(op.Images), replace(op.Filters), replace(op.Out)
		return &c
	case *prim.Call:
		return &prim.Call{Routine: op.Routine, In: all(op.In), Out: all(op.Out)}
	}
	return op
}
