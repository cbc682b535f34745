// Package solver runs the update rules of Gorgonia's solvers as schedules, where the weights live.
package solver

import (
	"cmp"
	"errors"
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/kernels"
)

// Fused takes the steps of one of Gorgonia's solvers, whose settings stay its own.
type Fused struct {
	Stock   G.Solver
	Options Options
	live    *private.LiveSolver // nil for a solver that is passed through
	states  *states
	passes  memo.Memo[passKey, *pass]

	// These only spare a step its allocations.
	weights []weight
	listed  map[*G.Node]bool
	latest  map[uintptr]*weight
	counts  map[uintptr]int
}

// New returns the fused form of a solver.
func New(stock G.Solver, o Options) (*Fused, error) {
	if v := reflect.ValueOf(stock); stock == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errs.New(errs.ErrArgument, "the solver is nil")
	}
	if err := cmp.Or(private.Check(), kernels.Check()); err != nil {
		return nil, err
	}
	live, err := private.ReachSolver(stock)
	f := &Fused{
		Stock: stock, Options: o, live: live, passes: memo.New[passKey, *pass](mostPasses),
		listed: map[*G.Node]bool{}, latest: map[uintptr]*weight{}, counts: map[uintptr]int{},
	}
	if live != nil {
		f.states = statesOf(stock)
	} else if !o.isEmpty() {
		err = f.foreign("options")
	}
	return f, err
}

func (f *Fused) foreign(what string) error {
	return errs.New(errs.ErrArgument, "%s need Gorgonia's Vanilla, Momentum, RMSProp, AdaGrad, Adam or AdamW solver, not a %T", what, f.Stock)
}

// Step updates the weights and zeroes their gradients. It changes none unless it can use them all.
func (f *Fused) Step(model []G.ValueGrad) error {
	if f.live == nil {
		return f.passThrough(model)
	}
	defer f.release()
	if err := f.readWithStates(model); err != nil {
		return err
	}
	settings := f.live.Settings()
	if err := f.prepare(settings.Kind.States()); err != nil {
		return err
	}
	if err := f.update(settings); err != nil {
		return err
	}
	f.states.showTo(f.live, f.weights, settings.Kind.States())
	var err error
	for i := range f.weights {
		err = errors.Join(err, f.weights[i].finish())
	}
	return err
}

func (f *Fused) readWithStates(model []G.ValueGrad) error {
	if err := cmp.Or(f.states.settle(), f.read(model)); err != nil {
		return err
	}
	f.states.attach(f.weights)
	f.states.takeFrom(f.live, f.weights, f.live.Settings().Kind.States())
	return nil
}

func (f *Fused) prepare(moments int) error {
	for i := range f.weights {
		if err := f.weights[i].checkGradients(); err != nil {
			return errs.In(f.weights[i].name(), err)
		}
	}
	if err := f.Options.assign(f.weights); err != nil {
		return err
	}
	for i := range f.weights {
		if err := f.weights[i].place(moments); err != nil {
			return errs.In(f.weights[i].name(), err)
		}
	}
	return nil
}

// Handle is what ops.Solver is made of. It has no exported part.
type Handle struct {
	fused *Fused
	err   error
}

// NewHandle takes the results of New.
func NewHandle(f *Fused, err error) *Handle { return &Handle{f, err} }

// Fused returns them.
func (h *Handle) Fused() (*Fused, error) {
	if h == nil || h.fused == nil && h.err == nil {
		return nil, errs.New(errs.ErrArgument, "the solver is not from ops.FuseSolver")
	}
	return h.fused, h.err
}
