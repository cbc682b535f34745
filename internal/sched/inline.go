package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// region is Maps that become one. Only the result of its root is read from outside.
type region struct {
	root                   int         // the step
	parts                  []*prim.Map // readers first, each with its operands as the root sees them
	instructions, operands int
}

// claim says that all readers of a buffer seen so far are in one region, which reads it by one view.
type claim struct {
	region *region // nil once that is not so
	view   prim.View
}

// inlineMaps grows regions from their roots toward the operands, in one walk. A Map joins the region that all its
// readers are in, and then needs no memory.
func (s *Schedule) inlineMaps() {
	claims := map[prim.Buffer]claim{}
	for _, p := range s.Outputs {
		claims[p.Buffer] = claim{}
	}
	var regions []*region
	for i, step := range slices.Backward(s.Steps) {
		m, isMap := step.Op.(*prim.Map)
		if !isMap {
			for _, v := range step.Reads() {
				claims[v.Buffer] = claim{}
			}
			continue
		}
		c := claims[m.Out[0].Buffer]
		r := c.region
		if part, ok := s.admit(c, m, claims); ok {
			s.Steps[r.root].Origins, s.Steps[i].Op, m = union(s.Steps[r.root].Origins, step.Origins), nil, part
		} else {
			r = &region{root: i, operands: 1}
			regions = append(regions, r)
		}
		r.take(m, claims)
	}
	for _, r := range regions {
		if results := r.parts[0].Out; len(r.parts) > 1 {
			slices.Reverse(r.parts)
			s.Steps[r.root].Op = merge(results, r.parts...)
		}
	}
	s.compact()
}

// admit returns m as the claiming region would run it, unless the region would repeat its work, hide its errors or
// grow too large.
func (s *Schedule) admit(c claim, m *prim.Map, claims map[prim.Buffer]claim) (*prim.Map, bool) {
	r, out, p := c.region, m.Out[0], m.Program
	if r == nil || len(m.Out) > 1 || !s.Covers(out) {
		return nil, false
	}
	cheap := len(p.Code) == 1 || out.Count() == 1
	if c.view.Repeats() && !cheap || p.Fallible() && c.view.Count() < out.Count() {
		return nil, false
	}
	in, ok := through(m.In, c.view)
	part := &prim.Map{Program: p, In: in, Out: []prim.View{c.view}}
	return part, ok && r.instructions+len(p.Code) <= MaxInstructions && r.operands+r.growth(part, claims) <= MaxOperands
}

// growth returns at least how many more operands the region has with m as a part.
func (r *region) growth(m *prim.Map, claims map[prim.Buffer]claim) int {
	growth := -1
	for _, v := range m.In {
		if c := claims[v.Buffer]; c.region != r || !c.view.Equal(v) {
			growth++
		}
	}
	return growth
}

func (r *region) take(m *prim.Map, claims map[prim.Buffer]claim) {
	r.operands += r.growth(m, claims)
	r.parts, r.instructions = append(r.parts, m), r.instructions+len(m.Program.Code)
	for _, v := range m.In {
		ours := claim{r, v}
		if other, seen := claims[v.Buffer]; seen && (other.region != r || !other.view.Equal(v)) {
			ours = claim{}
		}
		claims[v.Buffer] = ours
	}
}
