// Package solver runs the update rules of Gorgonia's solvers as schedules, where the weights live.
package solver

import (
	"cmp"
	"errors"
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/kernels"
)

// Fused takes the steps of one of Gorgonia's solvers, whose settings stay its own.
type Fused struct {
	Stock  G.Solver
	live   *private.LiveSolver // nil for a solver that is passed through
	states *states
	passes memo.Memo[passKey, *pass]

	// These only spare a step its allocations.
	weights []weight
	listed  map[*G.Node]bool
	counts  map[uintptr]int
}

// New returns the fused form of a solver.
func New(stock G.Solver) (*Fused, error) {
	if v := reflect.ValueOf(stock); stock == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errs.New(errs.ErrArgument, "the solver is nil")
	}
	if err := cmp.Or(private.Check(), kernels.Check()); err != nil {
		return nil, err
	}
	live, err := private.ReachSolver(stock)
	f := &Fused{
		Stock: stock, live: live, passes: memo.New[passKey, *pass](mostPasses),
		listed: map[*G.Node]bool{}, counts: map[uintptr]int{},
	}
	if live != nil {
		f.states = statesOf(stock)
	}
	return f, err
}

// Step updates the weights and zeroes their gradients. It changes none unless it can use them all.
func (f *Fused) Step(model []G.ValueGrad) error {
	if f.live == nil {
		return f.passThrough(model)
	}
	defer func() {
		for i := range f.weights {
			f.weights[i].release()
		}
	}()
	if err := f.read(model); err != nil {
		return err
	}
	settings := f.live.Settings()
	update := lower.NewUpdate(settings)
	f.states.attach(f.weights)
	f.states.takeFrom(f.live, f.weights, update.States())
	for i := range f.weights {
		if err := f.weights[i].place(update.States()); err != nil {
			return errs.In(f.weights[i].name(), err)
		}
	}
	if err := f.runPasses(update, settings); err != nil {
		return err
	}
	f.states.showTo(f.live, f.weights, update.States())
	var err error
	for i := range f.weights {
		err = errors.Join(err, f.weights[i].finish())
	}
	return err
}
