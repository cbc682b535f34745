package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Part is a place in a buffer, in bytes from its start.
type Part struct {
	Of     prim.Buffer
	Offset int
}

// canElide reports whether a step copies a whole buffer to where it could be written at once, as into a concatenation.
func (s *Schedule) canElide(op prim.Op) bool {
	m, isMap := op.(*prim.Map)
	if !isMap || !m.Program.IsCopy() {
		return false
	}
	from, to := m.In[0], m.Out[0]
	return !s.isPort[from.Buffer] && !s.isPort[to.Buffer] && s.Covers(from) && to.Contiguous() && to.Aligned()
}

// elideCopies leaves out the first such copy of each buffer.
func (s *Schedule) elideCopies() {
	s.Within = map[prim.Buffer]Part{}
	for i, step := range s.Steps {
		if !s.canElide(step.Op) {
			continue
		}
		from, to := step.Reads()[0], step.Writes()[0]
		if _, placed := s.Within[from.Buffer]; !placed {
			s.Within[from.Buffer], s.Steps[i].Op = Part{to.Buffer, to.Offset * to.Type.Size()}, nil
		}
	}
	s.compact()
	for buffer, part := range s.Within {
		for outer, nested := s.Within[part.Of]; nested; outer, nested = s.Within[part.Of] {
			part = Part{outer.Of, outer.Offset + part.Offset}
		}
		s.Within[buffer] = part
	}
}

// writeThrough has the gradient of attention store its results where copies would put them, as in the concatenation that
// is the gradient of one layer for queries, keys and values.
func (s *Schedule) writeThrough() {
	readers, writer := s.uses()
	for i, step := range s.Steps {
		m, isMap := step.Op.(*prim.Map)
		if !isMap || !m.Program.IsCopy() {
			continue
		}
		from, to := m.In[0], m.Out[0]
		if at := writer[from.Buffer]; at >= 0 && readers[from.Buffer] == 1 && !s.isPort[from.Buffer] && s.Covers(from) && s.Steps[at].Stage == step.Stage {
			if c, ok := redirected(s.Steps[at].Op, from.Buffer, to); ok {
				s.Steps[at].Op, s.Steps[i].Op = c, nil
			}
		}
	}
	s.compact()
}

// redirected returns an op that writes to a view what it wrote to a buffer, if it can.
func redirected(op prim.Op, from prim.Buffer, to prim.View) (*prim.Call, bool) {
	c, calls := op.(*prim.Call)
	if !calls {
		return nil, false
	}
	_, takesViews := c.Routine.(prim.AttentionGradient)
	c = &prim.Call{Routine: c.Routine, In: c.In, Out: slices.Clone(c.Out)}
	result := &c.Out[slices.IndexFunc(c.Out, func(v prim.View) bool { return v.Buffer == from })]
	view, fits := to.Through(*result)
	*result = view
	return c, takesViews && fits && view.HasAlignedRows()
}

// Owner returns the buffer whose memory b is in, which may be b itself.
func (s *Schedule) Owner(b prim.Buffer) prim.Buffer {
	if part, ok := s.Within[b]; ok {
		return part.Of
	}
	return b
}
