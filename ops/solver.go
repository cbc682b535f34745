package ops

import (
	"cmp"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/option"
)

// Solver is a G.Solver that updates each weight in one pass, where the weight lives. It is not safe for concurrent use.
type Solver solver.Handle

var _ G.Solver = (*Solver)(nil)

// FuseSolver runs s's update rule as fused steps. It knows Gorgonia's Vanilla, Momentum, RMSProp, AdaGrad, Adam and
// AdamW solvers with all their options, and passes the steps of any other solver on to it. Only those six take a [SolverOption].
//
// It reads s's options at every step, and goes on from the state that s has. From then on a weight's state belongs to
// its tensor, in whichever graph or place in the model that comes, and a variable takes it along to a new tensor.
//
// If an option is wrong, every method gives that error.
func FuseSolver(s G.Solver, opts ...SolverOption) *Solver {
	var o solver.Options
	if already, ok := s.(*Solver); ok && already != nil {
		fused, err := (*solver.Handle)(already).Fused()
		if err != nil || len(opts) == 0 {
			return already
		}
		s, o = fused.Stock, fused.Options
	}
	given, err := solverOptions(o, opts)
	if err != nil {
		return (*Solver)(solver.NewHandle(nil, err))
	}
	return (*Solver)(solver.NewHandle(solver.New(s, given)))
}

// SolverOption is an option of [FuseSolver].
type SolverOption func(*solverSettings)

type solverSettings struct {
	solver.Options
	err error
}

func solverOptions(o solver.Options, opts []SolverOption) (solver.Options, error) {
	s, err := configured(solverSettings{Options: o}, opts)
	return s.Options, cmp.Or(s.err, err)
}

// ClipNorm scales a step's gradients down so that the Euclidean norm of all together is at most a limit, which may be +Inf. It counts
// them as divided by G.WithBatchSize, and without penalties. A step whose norm is not finite only sets them to zero.
func ClipNorm(limit float64) SolverOption {
	return func(s *solverSettings) {
		if s.MostNorm = limit; !(limit > 0) {
			s.err = cmp.Or(s.err, errs.New(errs.ErrArgument, "ops.ClipNorm: the limit must be above 0, not %v", limit))
		}
	}
}

// WeightDecay multiplies the weights by 1 − rate × decay in each step, apart from their gradients. It replaces AdamW's own
// decay, which is 0.01 unless G.WithRho sets it.
func WeightDecay(decay float64) SolverOption {
	return func(s *solverSettings) {
		s.Decay, s.err = &decay, cmp.Or(s.err, notNegative("ops.WeightDecay", decay))
	}
}

// RateFactor multiplies the solver's learning rate, as that is in each step. It gives a [Group] a rate of its own, which follows any schedule.
func RateFactor(factor float64) SolverOption {
	return func(s *solverSettings) {
		s.RateFactor, s.err = &factor, cmp.Or(s.err, notNegative("ops.RateFactor", factor))
	}
}

func notNegative(option string, number float64) error {
	if !(number >= 0) || math.IsInf(number, 0) {
		return errs.New(errs.ErrArgument, "%s: it takes a finite number from 0 on, not %v", option, number)
	}
	return nil
}

// Group gives some variables a [WeightDecay] or a [RateFactor] in place of the solver's. That holds for their tensors in
// other graphs too. A tensor can be in one group.
func Group(weights G.Nodes, opts ...SolverOption) SolverOption {
	weights = slices.Clone(weights)
	return func(s *solverSettings) {
		own, err := solverOptions(solver.Options{}, opts)
		if own.MostNorm != 0 || len(own.Groups) > 0 {
			err = cmp.Or(err, errs.New(errs.ErrArgument, "it takes only ops.WeightDecay and ops.RateFactor"))
		}
		s.Groups = append(slices.Clip(s.Groups), solver.Group{Weights: weights, Rule: own.Rule})
		s.err = cmp.Or(s.err, errs.In("ops.Group", cmp.Or(err, private.CheckVariables(weights))))
	}
}

// Freeze keeps variables from being trained, for good. A fused solver passes over them, and in a machine that is made afterwards
// a fused graph computes nothing that only their gradients need. It may come before or after [Grad] and [Fuse].
//
// It holds for these nodes and their clones, and not for their tensors in other graphs.
func Freeze(weights ...*G.Node) error {
	err := cmp.Or(private.Check(), private.CheckVariables(weights))
	for i := 0; err == nil && i < len(weights); i++ {
		private.Freeze(weights[i])
		vm.LookAgain(weights[i].Graph())
	}
	return errs.In("ops.Freeze", err)
}

func (s *Solver) do(name string, f func(*solver.Fused) error) error {
	fused, err := (*solver.Handle)(s).Fused()
	if err == nil {
		err = f(fused)
	}
	return errs.In(name, err)
}

// Step updates the weights from their gradients, and sets those to zero. A model that it refuses is left as it was.
//
// Variables of different graphs that hold one tensor are one weight, whose gradient is the sum of theirs.
func (s *Solver) Step(model []G.ValueGrad) error {
	return s.do("ops.Solver.Step", func(f *solver.Fused) error { return f.Step(model) })
}

// Discard sets the gradients to zero, and changes nothing else.
func (s *Solver) Discard(model []G.ValueGrad) error {
	return s.do("ops.Solver.Discard", func(f *solver.Fused) error { return f.Discard(model) })
}

// Norm returns that of the last step's gradients, before [ClipNorm] clipped them. On a GPU it waits for that.
func (s *Solver) Norm() (norm float64, err error) {
	err = s.do("ops.Solver.Norm", func(f *solver.Fused) (err error) {
		norm, err = f.Norm()
		return err
	})
	return norm, err
}

// Skipped returns how many steps [ClipNorm] has left out, because their norm was not finite. It waits as Norm does.
func (s *Solver) Skipped() (steps int, err error) {
	err = s.do("ops.Solver.Skipped", func(f *solver.Fused) (err error) {
		steps, err = f.Skipped()
		return err
	})
	return steps, err
}

// Set applies options, such as G.WithLearnRate, to the solver that s runs. Gorgonia's options ignore a solver that is
// not one of its own, so applying one to s itself does nothing.
func (s *Solver) Set(opts ...G.SolverOpt) error {
	return s.do("ops.Solver.Set", func(f *solver.Fused) error {
		return option.Apply(f.Stock, opts)
	})
}

// Sync updates the tensors that variables had before cudaops.Device.Move, whichever solver trains them. The variables
// stay on their devices. Until the next run, edits to those tensors take effect; Sync undoes and reports later ones.
func (s *Solver) Sync() error {
	return s.do("ops.Solver.Sync", func(*solver.Fused) error { return backend.Sync() })
}
