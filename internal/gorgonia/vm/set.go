package vm

import (
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// G.Set(x, y) does nothing itself. It only lets y's op work in place, whichever operand that overwrites.

// StoresItself reports whether that is enough: y's op is not ours, and overwrites x.
func StoresItself(x, y *G.Node) bool {
	if _, ours := OpOf(y).(*Op); ours || y.Op() == nil {
		return false
	}
	i := y.Op().OverwritesInput()
	return i >= 0 && Operands(y)[i] == x
}

// Changing returns the nodes whose values G.Set overwrites during a run. Their readers must keep their place in the order.
func Changing(drafts []Draft) map[*G.Node]bool {
	changing := map[*G.Node]bool{}
	for _, d := range drafts {
		if private.Kind(d.Op) == private.Set {
			changing[d.Operands[0]] = true
		}
	}
	return changing
}

// site is the node that has an op. It serves a G.Set that no rewrite has seen, where the op has to store its own result.
type site struct {
	node *G.Node
	// targets are the operands that the result is stored in, with -1 for any other node.
	targets atomic.Pointer[[]int]
}

// findSets is called when a machine is made.
func (s *site) findSets() {
	var targets *[]int
	for _, r := range private.Readers(s.node) {
		if children := private.Children(r); private.Kind(r.Op()) == private.Set && children[1] == s.node {
			if targets == nil {
				targets = new([]int)
			}
			*targets = append(*targets, slices.Index(Operands(s.node), children[0]))
		}
	}
	s.targets.Store(targets)
}

func (s *site) store(result G.Value, operands []G.Value) error {
	targets := s.targets.Load()
	if targets == nil {
		return nil
	}
	for _, i := range *targets {
		if i < 0 {
			return errs.New(errs.ErrArgument, "G.Set can store the result only in an operand: call ops.Replace or ops.Fuse after G.Set")
		}
		if err := assign("G.Set", operands[i], result); err != nil {
			return err
		}
	}
	return nil
}
