package solver

import (
	"errors"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// place moves a weight to its graph's device, and brings the rest to where the weight is.
func (f *Fused) place(w *weight, update lower.Update) (err error) {
	if err = f.move(w); err != nil {
		return err
	}
	if g := &w.values[gradient]; w.device() == nil && g.Resident != nil {
		if err = relocate(g, w.spec(), nil); err != nil {
			return err
		}
	}
	states, changed := w.values[firstState:], false
	for i := range update.States() {
		if s := &states[i]; s.Host.Type != w.spec().Type || (s.Resident == nil) != (w.device() == nil) {
			if err, changed = relocate(s, w.spec(), w.device()), true; err != nil {
				return err
			}
		}
	}
	if changed {
		f.live.SetState(w.position, asValue(&states[0]), asValue(&states[update.States()-1]))
	}
	return nil
}

// move takes a weight that is a whole tensor. A scalar or a view stays on the host, since others may read its memory.
func (f *Fused) move(w *weight) error {
	v := &w.values[value]
	if w.node == nil || v.Resident != nil || len(v.Host.Shape) == 0 || v.Host.Count() == 0 || !v.Host.Packed() {
		return nil
	}
	t, isDense := w.node.Value().(*tensor.Dense)
	if !isDense || t.IsView() {
		return nil
	}
	r := backend.ResidentOf(t) // an earlier entry may have moved the same tensor
	if r == nil {
		d, err := node.MakeHome(w.node)
		if err != nil || d == nil {
			return err
		}
		if r, err = d.Move(t); err != nil {
			return err
		}
		f.moved[r], w.arrived = w.node, true
		upstream.Bind(w.node, r.Value())
	}
	*v = r.As(w.spec())
	return nil
}

// relocate brings a value to a device, or to the host if that is nil. A value that is not there yet starts as zeros.
func relocate(v *backend.Value, spec array.Spec, to *backend.Device) (err error) {
	var a array.Array
	switch {
	case v.Resident != nil:
		a, err = backend.HostArray(v.Resident.Value(), spec)
	case v.Host.Type == spec.Type:
		a = v.Host
	default:
		a, err = array.New(spec)
		clear(a.Data)
	}
	if *v = (backend.Value{Host: a}); err != nil || to == nil {
		return err
	}
	r, err := to.Upload(&a)
	*v = r.As(spec)
	return err
}

func asValue(v *backend.Value) G.Value {
	if v.Resident != nil {
		return v.Resident.Value()
	}
	return upstream.Value(&v.Host, 0)
}

// Sync brings the weights that Step has moved back to the host, with the sums of their gradients and the state.
func (f *Fused) Sync() (err error) {
	for r, n := range f.moved {
		if failure := moveBack(r, n); failure != nil {
			err = errors.Join(err, errs.In(n.Name(), failure))
		} else {
			delete(f.moved, r)
		}
	}
	for position := 0; f.live != nil && position < f.live.Positions() && err == nil; position++ {
		if first, second := f.live.State(position); backend.ResidentOf(first) != nil {
			if first, err = backend.PlaceTotal(first, nil); err == nil {
				second, err = backend.PlaceTotal(second, nil)
			}
			if err == nil {
				f.live.SetState(position, first, second)
			}
		}
	}
	return err
}

func moveBack(r *backend.Resident, n *G.Node) error {
	current := backend.ResidentOf(n.Value()) == r // or the user has bound another value since
	t, err := r.MoveBack()
	if err == nil && current {
		upstream.Bind(n, t)
	}
	if total := upstream.Total(n); err == nil && total != nil {
		*total, err = backend.PlaceTotal(*total, nil)
	}
	return err
}
