package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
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
// It reads s's options at every step, and goes on from the state that s has. From then on a weight's state belongs to
// its tensor, in whichever graph or place in the model that comes, and a variable takes it along to a new tensor.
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

// Sync updates the tensors that variables had before cudaops.Device.Move, whichever solver trains them. The variables
// stay on their devices. Until the next run, edits to those tensors take effect; Sync undoes and reports later ones.
func (s *Solver) Sync() error { return s.do("ops.Solver.Sync", backend.Sync) }
