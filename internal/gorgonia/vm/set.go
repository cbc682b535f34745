package vm

import (
	"slices"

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

// findSets serves a G.Set that no rewrite has seen, where the op has to store its own result.
func (s *site) findSets() {
	stores := s.scan().sets[s.node]
	if len(stores) == 0 || G.CUDA {
		return
	}
	targets := make([]int, len(stores))
	for i, x := range stores {
		targets[i] = slices.Index(Operands(s.node), x)
	}
	s.targets.Store(&targets)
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
