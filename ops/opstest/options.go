package opstest

import (
	"cmp"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/option"
	"github.com/gorgems/gorgems/ops"
)

// Option is an option of the checks. One that does not apply to a check is an error.
type Option func(*settings)

type settings struct {
	tolerance  *float64
	rewrite    []ops.Option
	gpu        *cudaops.Device
	modes      []mode
	steps      int
	newSolver  func(weights G.Nodes) G.Solver
	transposed []string
	strict     bool
	// particular names the options that were given, of those that only some checks take.
	particular []string
	err        error
}

type mode string

const (
	training   mode = "training"
	evaluation mode = "evaluation"
)

func parse(opts []Option) (settings, error) {
	s := settings{modes: []mode{training, evaluation}, steps: 1}
	err := option.Apply(&s, opts)
	return s, cmp.Or(err, s.err)
}

func (s *settings) require(holds bool, message string) {
	if !holds {
		s.err = cmp.Or(s.err, errs.New(errs.ErrArgument, "%s", message))
	}
}

// Tolerance sets how far an element may be off, as a fraction of the largest finite magnitude in its tensor. The default is
// 1e-9 for float64, 1e-4 for float32, and 0 for integers. For 16-bit floats it is 4 ulp, or in [Equivalent] 0.
//
// Unless it is 0, a tensor also passes if rounding errors alone move it as far: see docs/testing.md.
func Tolerance(fraction float64) Option {
	return func(s *settings) {
		s.tolerance = &fraction
		s.require(fraction >= 0 && !math.IsInf(fraction, 0), "opstest.Tolerance takes a finite number from 0 on")
	}
}

// With passes options, such as ops.Skip, to ops.Replace and ops.Fuse.
func With(opts ...ops.Option) Option {
	return func(s *settings) { s.rewrite = append(s.rewrite, opts...) }
}

// On runs the model on a device, with its weights moved there. For [OnGPU] and [InMode] that takes the place of GPU 0.
func On(gpu *cudaops.Device) Option {
	return func(s *settings) {
		s.gpu = gpu
		s.require(gpu != nil, "opstest.On needs a device")
	}
}

// Training checks dropouts and batch norms only as they train.
func Training() Option { return func(s *settings) { s.modes = []mode{training} } }

// Evaluating checks them only as they evaluate.
func Evaluating() Option { return func(s *settings) { s.modes = []mode{evaluation} } }

// Steps repeats a comparison for n steps of a solver, and compares each update too. It calls newSolver for each side. The model's
// solver goes through ops.FuseSolver, and so does the reference's, except in [Equivalent].
//
// Both solvers get the model's gradients, and each step starts from the model's weights. So rounding errors do not
// add up, and the last step is checked as closely as the first.
func Steps(n int, newSolver func(weights G.Nodes) G.Solver) Option {
	return func(s *settings) {
		s.steps, s.newSolver, s.particular = n, newSolver, append(s.particular, "Steps")
		s.require(n > 0 && newSolver != nil, "opstest.Steps needs at least one step, and a function that makes a solver")
	}
}

// Transposed names the matrices that the two builders of [Alike] store the other way round, as G.Mul and ops.Linear do.
func Transposed(names ...string) Option {
	return func(s *settings) {
		s.transposed, s.particular = append(s.transposed, names...), append(s.particular, "Transposed")
	}
}

// Strict makes a known correction fail [Equivalent], for a model whose numbers must stay as stock has them.
func Strict() Option {
	return func(s *settings) { s.strict, s.particular = true, append(s.particular, "Strict") }
}

// takes refuses any particular option but the named ones.
func (s *settings) takes(names ...string) error {
	for _, name := range s.particular {
		s.require(slices.Contains(names, name), "this check does not take opstest."+name)
	}
	return s.err
}
