package solver

import (
	"cmp"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// weight is one entry of the model in this step, or those of several graphs for one tensor.
type weight struct {
	node     *G.Node // nil for any other G.ValueGrad
	position int
	tensor   G.Value
	address  uintptr
	value    backend.Value
	gradient gradient
	// others are the gradients of the other graphs.
	others []gradient
	// nearby is the sum of all where the weight is, which may take a copy.
	nearby backend.Value
	// zeroesInPass means that the update's pass sets the first gradient to zero.
	zeroesInPass bool
	// round is how many earlier weights have the same tensor, as tied ones do. Each has a state of its own.
	round int
	// tied is the last of those.
	tied  *weight
	group int
	state *state
}

func (w *weight) spec() array.Spec { return w.value.Host.Spec }

func (w *weight) device() *backend.Device {
	if r := w.value.Resident; r != nil {
		return r.Device()
	}
	return nil
}

func (w *weight) name() string { return nameOf(w.node, w.position) }

func nameOf(entry G.ValueGrad, position int) string {
	if n, ok := entry.(*G.Node); ok && n != nil {
		return private.NameOf(n)
	}
	return fmt.Sprint("weight ", position)
}

// read checks the model, and notes where its values are. An empty or a frozen weight needs no update.
func (f *Fused) read(model []G.ValueGrad) error {
	defer clear(f.listed)
	defer clear(f.latest)
	f.weights = slices.Grow(f.weights[:0], len(model))
	for i, entry := range model {
		w := weight{position: i}
		repeats, err := f.repeats(entry)
		if err == nil && !repeats && !isFrozen(entry) {
			err = w.read(entry)
		}
		if err != nil {
			return errs.In(nameOf(entry, i), err)
		}
		if w.tensor != nil && w.spec().Count() > 0 {
			f.add(w)
		}
	}
	f.markShared()
	return nil
}

func isFrozen(entry G.ValueGrad) bool {
	n, isNode := entry.(*G.Node)
	return isNode && private.IsFrozen(n)
}

// add gives an entry's gradient to the first weight that other graphs have of its tensor, or else makes it a weight.
func (f *Fused) add(w weight) {
	var first *weight
	for other := f.latest[w.address]; other != nil; other = other.tied {
		if w.round++; value.Same(other.tensor, w.tensor) && !other.isIn(w.gradient.graph) {
			first = other
		}
	}
	if first != nil {
		first.addGradient(w.gradient)
		return
	}
	w.tied, f.weights = f.latest[w.address], append(f.weights, w)
	f.latest[w.address] = &f.weights[len(f.weights)-1]
}

// repeats reports whether the model has listed a node before. It refuses one that stands for several.
func (f *Fused) repeats(entry G.ValueGrad) (bool, error) {
	n, isNode := entry.(*G.Node)
	switch {
	case entry == nil || isNode && n == nil:
		return false, errs.New(errs.ErrArgument, "it is nil")
	case !isNode:
		return false, nil
	case f.listed[n]:
		return true, private.RefuseIfMerged(n)
	}
	f.listed[n] = true
	return false, nil
}

func (w *weight) read(entry G.ValueGrad) error {
	w.node, _ = entry.(*G.Node)
	w.tensor = entry.Value()
	w.address = value.Address(w.tensor)
	spec, err := value.SpecOf(w.tensor)
	if err != nil {
		return err
	}
	if spec.Type < dtype.Float32 {
		return errs.New(errs.ErrDtype, "a weight must be of float32 or float64, not %v", spec.Type)
	}
	w.gradient = gradientOf(entry, spec)
	if w.value, err = value.Where(w.tensor, spec); err != nil {
		return err
	}
	if w.value.Resident != nil {
		return nil
	}
	return w.value.Host.Writable()
}

// finish zeroes the gradients, and lets a device have the update of a weight that is some moved tensor's home.
func (w *weight) finish() error { return cmp.Or(w.zeroGradients(), backend.Refresh(&w.value.Host)) }

// release lets go of the step's values.
func (f *Fused) release() {
	for i := range f.weights {
		w := &f.weights[i]
		if r := w.nearby.Resident; r != nil && r != w.gradient.Resident {
			r.Free()
		}
	}
	clear(f.weights)
}

// place brings the gradient and the state to where the weight is. A weight on a device is worth keeping from now on,
// however it came there.
func (w *weight) place(moments int) error {
	s, spec, d, err := w.state, w.spec(), w.device(), w.sumGradients()
	if d != nil {
		err = cmp.Or(err, w.value.Resident.Keep())
	}
	w.fitMoments()
	placed := s.moments
	for i := 0; i < moments && err == nil; i++ {
		if m := &placed[i]; s.borrowed || !isOn(m, d) {
			*m, err = copyOf(m, spec.Clone(), d)
		}
	}
	if err == nil {
		s.moments, s.borrowed = placed, false
	}
	return err
}

// fitMoments follows a weight that has been reshaped.
func (w *weight) fitMoments() {
	for i := range w.state.moments {
		if m, spec := &w.state.moments[i].Host, w.spec(); m.Type == spec.Type && m.Count() == spec.Count() && !m.Equal(spec) {
			m.Spec, m.Strides = spec.Clone(), array.RowMajor(spec.Shape)
		}
	}
}

// isOn takes nil for the host.
func isOn(v *backend.Value, d *backend.Device) bool {
	if r := v.Resident; r != nil {
		return r.Device() == d && r.Successor() == nil
	}
	return d == nil && v.Host.Data != nil
}

// copyOf copies a value to a device, or to the host if that is nil. One that is not there yet gives zeros.
func copyOf(v *backend.Value, spec array.Spec, to *backend.Device) (backend.Value, error) {
	if v.Resident == nil && v.Host.Data == nil && to != nil {
		r, err := to.New(spec)
		return r.As(spec), cmp.Or(err, r.Keep())
	}
	a, err := array.New(spec)
	switch {
	case err != nil:
	case v.Resident != nil:
		err = v.Resident.Read(&a)
	case v.Host.Data == nil:
		clear(a.Data)
	default:
		err = cpu.Copy(new(array.Over(v.Host.Spec, a.Data)), &v.Host)
	}
	if err != nil || to == nil {
		return backend.Value{Host: a}, err
	}
	r, err := to.Upload(&a)
	return r.As(spec), cmp.Or(err, r.Keep())
}
