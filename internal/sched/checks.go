package sched

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/prim"
)

// Fallible reports whether some operand values make a step of a Device schedule fail.
func Fallible(op prim.Op) bool {
	switch op := op.(type) {
	case *prim.Map:
		return op.Program.Fallible()
	case *prim.Call:
		return op.Fallible()
	}
	return false
}

// checkIndicesOnce trusts those that an earlier step has checked. So the host need not wait for the gradient of an
// embedding, which comes last in a training step.
func (s *Schedule) checkIndicesOnce() {
	checked := map[string]bool{}
	for i, step := range s.Steps {
		c, isCall := step.Op.(*prim.Call)
		if !isCall || !c.Fallible() {
			continue
		}
		indexed, ok := c.Routine.(interface{ Bound() int })
		if !ok {
			continue
		}
		key := fmt.Sprint(c.In[1], indexed.Bound())
		if checked[key] {
			trusted := *c
			trusted.Trusted, s.Steps[i].Op = true, &trusted
		}
		checked[key] = true
	}
}
