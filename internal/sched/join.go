package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// joinProducers moves each Map into the last step that it waits for, if it reads that step's results element for
// element. That makes Maps with several results, and gives products their epilogues.
// Failing that, a Map joins a recent one that reads the same buffer.
func (s *Schedule) joinProducers(target Target) {
	const recent = 12
	lastWriter, lastMap := slices.Repeat([]int{-1}, len(s.Buffers)), slices.Repeat([]int{-1}, len(s.Buffers))
	for i, step := range s.Steps {
		home := i
		if m, isMap := step.Op.(*prim.Map); isMap {
			producer, sibling := -1, -1
			for _, v := range m.In {
				if producer = max(producer, lastWriter[v.Buffer]); s.Covers(v) {
					sibling = max(sibling, lastMap[v.Buffer])
				}
			}
			joins := func(at int) bool {
				return at >= 0 && s.Steps[at].Stage == step.Stage && s.join(&s.Steps[at], m, target)
			}
			if joins(producer) {
				home = producer
			} else if sibling > max(producer, i-recent) && joins(sibling) {
				home = sibling
			}
			if home != i {
				s.Steps[home].Origins, s.Steps[i].Op = union(s.Steps[home].Origins, step.Origins), nil
			}
			for _, v := range m.In {
				lastMap[v.Buffer] = home
			}
		}
		for _, v := range step.Writes() {
			lastWriter[v.Buffer] = max(lastWriter[v.Buffer], home)
		}
	}
	s.compact()
}

// joinNeighbours makes one Map of those that follow each other and share a buffer, such as the gates of an LSTM.
func (s *Schedule) joinNeighbours() {
	steps := s.Steps
	s.Steps = s.Steps[:0]
	for _, step := range steps {
		for len(s.Steps) > 0 {
			before := s.Steps[len(s.Steps)-1]
			m, isMap := step.Op.(*prim.Map)
			_, followsMap := before.Op.(*prim.Map)
			if !isMap || !followsMap || before.Stage != step.Stage ||
				!shareBuffer(m.In, slices.Concat(before.Reads(), before.Writes())) || !s.join(&before, m, Host) {
				break
			}
			step, s.Steps = prim.Step{Op: before.Op, Stage: step.Stage, Origins: union(before.Origins, step.Origins)}, s.Steps[:len(s.Steps)-1]
		}
		s.Steps = append(s.Steps, step)
	}
}

// join makes the producer compute m too, and reports whether it could.
func (s *Schedule) join(producer *prim.Step, m *prim.Map, target Target) bool {
	written := producer.Writes()
	if _, isProduct := producer.Op.(*prim.MatMul); isProduct && target == Host && !s.canElide(m) {
		m = inOrderOfReading(m)
	}
	if s.canElide(m) || s.canElide(producer.Op) || written[0].Count() != m.Out[0].Count() || !s.readsAsWritten(m, written) {
		return false
	}
	m, ok := reshaped(m, written[0].Shape)
	if !ok {
		return false
	}
	switch op := producer.Op.(type) {
	case *prim.Map:
		if m, ok = extended(op, m); ok {
			producer.Op = m
		}
		return ok
	case prim.WithEpilogue:
		result, epilogue := op.Result()
		if m, ok = extended(epilogue.Then, m); ok && target == Host && slices.ContainsFunc(m.In, result.Equal) {
			producer.Op = op.With(prim.Epilogue{Then: m})
			return true
		}
	}
	return false
}

// inOrderOfReading has a Map of one operand, which moves whole rows as the merging of attention's heads does, scatter
// them and not gather them. It returns any other as it is.
func inOrderOfReading(m *prim.Map) *prim.Map {
	if len(m.In) != 1 || len(m.Out) != 1 || len(m.In[0].Shape) < 3 || m.In[0].Packed() {
		return m
	}
	in, outer := m.In[0], len(m.In[0].Shape)-1
	order := make([]int, outer+1)
	for axis := range order {
		order[axis] = axis
	}
	slices.SortStableFunc(order[:outer], func(a, b int) int { return in.Strides[b] - in.Strides[a] })
	return &prim.Map{Program: m.Program, In: []prim.View{in.Permuted(order...)}, Out: []prim.View{m.Out[0].Permuted(order...)}}
}

// readsAsWritten reports whether m reads each of the written buffers that it reads whole and in order.
func (s *Schedule) readsAsWritten(m *prim.Map, written []prim.View) bool {
	for _, w := range written {
		if slices.ContainsFunc(m.In, func(v prim.View) bool { return v.Buffer == w.Buffer && (!s.Covers(v) || !s.Covers(w)) }) {
			return false
		}
	}
	return true
}

// reshaped returns m over another shape of as many elements.
func reshaped(m *prim.Map, shape []int) (*prim.Map, bool) {
	whole := prim.Whole(0, array.Spec{Shape: shape})
	in, inFits := through(m.In, whole)
	out, outFits := through(m.Out, whole)
	return &prim.Map{Program: m.Program, In: in, Out: out}, inFits && outFits
}

// extended returns the Map that has the results of both, unless that is too large. first may be nil.
func extended(first, second *prim.Map) (*prim.Map, bool) {
	if first == nil {
		return merge(second.Out, second), true // which reads each operand once
	}
	if len(first.Out)+len(second.Out) > maxResults || len(first.Program.Code)+len(second.Program.Code) > MaxInstructions {
		return nil, false
	}
	both := merge(slices.Concat(first.Out, second.Out), first, second)
	return both, len(both.In) <= MaxOperands
}

// dropUnreadResults leaves without memory whatever only its own step reads.
func (s *Schedule) dropUnreadResults() {
	needed := s.outputs()
	for i, step := range slices.Backward(s.Steps) {
		switch op := step.Op.(type) {
		case *prim.Map:
			s.Steps[i].Op = narrowed(op, needed)
		case *prim.Columns:
			s.Steps[i].Op = withStored(op, slices.DeleteFunc(slices.Clone(op.Stored()), func(v prim.View) bool { return !needed[v.Buffer] }))
		case prim.WithEpilogue:
			if result, epilogue := op.Result(); epilogue.Then != nil {
				s.Steps[i].Op = op.With(prim.Epilogue{Then: narrowed(epilogue.Then, needed), Transient: !needed[result.Buffer]})
			}
		}
		for _, v := range step.Reads() {
			needed[v.Buffer] = true
		}
	}
}

func narrowed(m *prim.Map, needed []bool) *prim.Map {
	results := slices.DeleteFunc(slices.Clone(m.Out), func(v prim.View) bool { return !needed[v.Buffer] })
	if len(results) == len(m.Out) {
		return m
	}
	return merge(results, m)
}
