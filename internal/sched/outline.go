package sched

import "github.com/gorgems/gorgems/internal/prim"

// Outline frees what only the compiling of kernels needs, which is most of a schedule's memory. It keeps the ports, the
// slots, and what errors and profiles say of each step.
func (s *Schedule) Outline() {
	for i, step := range s.Steps {
		s.Steps[i].Op = outline(step.Work())
	}
	s.Buffers = nil
}

// outline is the Work of a step that has been compiled.
type outline string

func (outline) Reads() []prim.View  { return nil }
func (outline) Writes() []prim.View { return nil }
func (o outline) Work() string      { return string(o) }
func (o outline) String() string    { return string(o) }
