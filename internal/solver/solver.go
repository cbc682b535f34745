// Package solver runs the update rules of Gorgonia's solvers as schedules, where the weights live.
package solver

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/upstream"
	"github.com/gorgems/gorgems/kernels"
)

// Fused takes the steps of one of Gorgonia's solvers. The settings and the state stay that solver's own.
type Fused struct {
	Stock G.Solver
	live  *upstream.LiveSolver // nil for a solver that is passed through
	// positions is for AdamW, which knows a weight by its node and not by its place in the model.
	positions map[*G.Node]int
	weights   []weight
	groups    []*group
	moved     map[*backend.Resident]*G.Node
	lastUser  map[identity]*weight
	listed    map[identity]int
}

// The order of a weight's values, which is that of lower.Update's operands.
const (
	gradient = iota
	value
	firstState
)

// weight is one entry of the model in this step.
type weight struct {
	node     *G.Node // nil for any other G.ValueGrad
	position int
	values   [firstState + 2]backend.Value
	// resident is the gradient if that is on a device, even where the weight is not.
	resident *backend.Resident
	zeroes   bool // the gradient, after this update
	arrived  bool // on its device, in this step
}

func (w *weight) spec() array.Spec { return w.values[value].Host.Spec }

func (w *weight) device() *backend.Device {
	if r := w.values[value].Resident; r != nil {
		return r.Device()
	}
	return nil
}

// New returns the fused form of a solver.
func New(stock G.Solver) (*Fused, error) {
	if v := reflect.ValueOf(stock); stock == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errs.New(errs.ErrArgument, "the solver is nil")
	}
	if err := cmp.Or(upstream.Check(), kernels.Check()); err != nil {
		return nil, err
	}
	live, err := upstream.ReachSolver(stock)
	return &Fused{
		Stock: stock, live: live,
		positions: map[*G.Node]int{}, moved: map[*backend.Resident]*G.Node{}, lastUser: map[identity]*weight{}, listed: map[identity]int{},
	}, err
}

// Step updates the weights and zeroes their gradients. It changes none unless it can use them all.
func (f *Fused) Step(model []G.ValueGrad) error {
	if f.live == nil {
		return f.Stock.Step(model)
	}
	update, numbers := lower.NewUpdate(f.live.Settings(), *f.live.Steps+1)
	f.weights = slices.Grow(f.weights[:0], len(model))[:len(model)]
	defer clear(f.weights)
	for i, entry := range model {
		if err := f.read(&f.weights[i], i, entry, update); err != nil {
			return errs.In(nameOf(entry, i), err)
		}
	}
	f.markZeroing()
	for i := range f.weights {
		if err := f.place(&f.weights[i], update); err != nil {
			return errs.In(nameOf(model[i], i), err)
		}
	}
	if err := f.runGroups(update, &numbers); err != nil {
		return err
	}
	*f.live.Steps++
	var err error
	for i := range f.weights {
		if w := &f.weights[i]; w.zeroes && w.resident != nil {
			err = errors.Join(err, w.resident.SetZero())
		}
	}
	return err
}

func nameOf(entry G.ValueGrad, position int) string {
	if n, ok := entry.(*G.Node); ok && n != nil {
		return n.Name()
	}
	return fmt.Sprint("weight ", position)
}

// read checks a weight, its gradient and its state, and notes where they are.
func (f *Fused) read(w *weight, position int, entry G.ValueGrad, update lower.Update) error {
	n, isNode := entry.(*G.Node)
	if entry == nil || isNode && n == nil {
		return errs.New(errs.ErrArgument, "it is nil")
	}
	if *w = (weight{node: n, position: position}); isNode && update.Kind == upstream.AdamW {
		w.position = f.positionOf(n)
	}
	spec, err := backend.SpecOf(entry.Value())
	if err != nil {
		return err
	}
	if spec.Type < dtype.Float32 {
		return errs.New(errs.ErrDtype, "a weight must be of float32 or float64, not %v", spec.Type)
	}
	grad, err := entry.Grad()
	if err != nil || grad == nil {
		return errs.New(errs.ErrArgument, "it has no gradient: call G.Grad for it, and run the graph first")
	}
	first, second := f.live.State(w.position)
	return w.locate([]G.Value{grad, entry.Value(), first, second}[:firstState+update.States()], spec)
}

func (f *Fused) positionOf(n *G.Node) int {
	if _, seen := f.positions[n]; !seen {
		f.positions[n] = max(len(f.positions), f.live.Positions())
	}
	return f.positions[n]
}

// locate notes where the weight's values are. A state that is not there yet is nil.
func (w *weight) locate(values []G.Value, spec array.Spec) (err error) {
	for i, v := range values {
		if v != nil {
			if w.values[i], err = backend.ValueOf(v, spec); err != nil {
				return errs.In([]string{"its gradient", "", "its state", "its state"}[i], err)
			}
		}
	}
	if w.resident = w.values[gradient].Resident; w.values[value].Resident != nil {
		return nil
	}
	return w.values[value].Host.Writable()
}

// identity tells values apart.
type identity struct {
	host     *byte
	resident *backend.Resident
}

func identityOf(v *backend.Value) identity { return identity{(*byte)(v.Host.Ptr()), v.Resident} }

// markZeroing leaves a gradient that several weights share to the last of them, and one that is an input of the graph
// to none.
func (f *Fused) markZeroing() {
	defer clear(f.lastUser)
	for i := range f.weights {
		w := &f.weights[i]
		w.zeroes = w.node == nil || upstream.Total(w.node) != nil || len(upstream.Children(w.node.Deriv())) > 0
		id := identityOf(&w.values[gradient])
		if earlier := f.lastUser[id]; earlier != nil && identityOf(&earlier.values[value]) != identityOf(&w.values[value]) {
			earlier.zeroes = false
		}
		f.lastUser[id] = w
	}
}
