package sched

import (
	"github.com/gorgems/gorgems/internal/prim"
)

// Part is a place in a buffer, in bytes from its start.
type Part struct {
	Of     prim.Buffer
	Offset int
}

// elideCopies has a buffer written straight to where it would be copied whole, as into a concatenation.
func (s *Schedule) elideCopies() {
	const alignment = 256 // of a buffer
	fixed := s.outputs()
	for _, p := range s.Inputs {
		fixed[p.Buffer] = true
	}
	s.Within = map[prim.Buffer]Part{}
	for i, step := range s.Steps {
		m, isMap := step.Op.(*prim.Map)
		if !isMap || !m.Program.IsCopy() {
			continue
		}
		from, to := m.In[0], m.Out[0]
		_, placed := s.Within[from.Buffer]
		if offset := to.Offset * to.Type.Size(); !placed && !fixed[from.Buffer] && !fixed[to.Buffer] &&
			s.Covers(from) && to.Contiguous() && offset%alignment == 0 {
			s.Within[from.Buffer], s.Steps[i].Op = Part{to.Buffer, offset}, nil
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

// Owner returns the buffer whose memory b is in, which may be b itself.
func (s *Schedule) Owner(b prim.Buffer) prim.Buffer {
	if part, ok := s.Within[b]; ok {
		return part.Of
	}
	return b
}
