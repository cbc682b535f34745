package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/solver"
)

// Solver is a G.Solver that updates each weight in one pass, where the weight lives. It is not safe for concurrent use.
type Solver struct {
	fused *solver.Fused
	err   error
}

var _ G.Solver = (*Solver)(nil)

// FuseSolver runs s's update rule as fused steps. It knows Gorgonia's Vanilla, Momentum, RMSProp, AdaGrad, Adam and
// AdamW solvers with all their options, and passes the steps of any other solver on to it.
//
// It reads s's options at every step, and goes on from the state that s has. In a graph on a device, the first step
// moves the weights and the state there: see [Solver.Sync].
func FuseSolver(s G.Solver) *Solver {
	if already, ok := s.(*Solver); ok && already != nil {
		return already
	}
	fused, err := solver.New(s)
	return &Solver{fused, err}
}

func (s *Solver) do(name string, f func() error) error {
	switch {
	case s == nil || s.fused == nil && s.err == nil:
		return errs.New(errs.ErrArgument, "%s: the solver is not from ops.FuseSolver", name)
	case s.err != nil:
		return errs.In(name, s.err)
	}
	return errs.In(name, f())
}

// Step updates the weights from their gradients, and sets those to zero. A model that it refuses is left as it was.
func (s *Solver) Step(model []G.ValueGrad) error {
	return s.do("ops.Solver.Step", func() error { return s.fused.Step(model) })
}

// Set applies options, such as G.WithLearnRate, to the solver that s runs. Gorgonia's options ignore a solver that is
// not one of its own, so applying one to s itself does nothing.
func (s *Solver) Set(opts ...G.SolverOpt) error {
	return s.do("ops.Solver.Set", func() error {
		for _, opt := range opts {
			if opt == nil {
				return errs.New(errs.ErrArgument, "an option is nil")
			}
			opt(s.fused.Stock)
		}
		return nil
	})
}

// Sync brings the weights back from a device, into the tensors that they had before. Training can go on afterwards.
//
// While a weight is on a device, its node's Value and Grad are device tensors, which print and give Data. The tensor
// that it had before stands for it in any graph that has been through [Fuse]. Its own memory holds NaNs meanwhile, so
// that nothing reads old values unawares.
func (s *Solver) Sync() error {
	return s.do("ops.Solver.Sync", func() error { return s.fused.Sync() })
}
