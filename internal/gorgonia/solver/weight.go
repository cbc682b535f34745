package solver

import (
	"cmp"
	"fmt"
	"unsafe"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// weight is one entry of the model in this step.
type weight struct {
	node            *G.Node // nil for any other G.ValueGrad
	position        int
	value, gradient backend.Value
	// nearby is the gradient where the weight is, which may take a copy.
	nearby backend.Value
	// The gradient is to be zero after the update, whose pass may see to that.
	zeroes, zeroesInPass bool
	// round is how many earlier entries have the same tensor, as tied weights do. Each has a state of its own.
	round int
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

// read checks the model, and notes where its values are. An empty weight needs no update.
func (f *Fused) read(model []G.ValueGrad) error {
	defer clear(f.listed)
	f.weights = f.weights[:0]
	for i, entry := range model {
		w := weight{position: i}
		repeats, err := f.repeats(entry)
		if err == nil {
			err = w.read(entry)
		}
		if err != nil {
			return errs.In(nameOf(entry, i), err)
		}
		if !repeats && w.spec().Count() > 0 {
			f.weights = append(f.weights, w)
		}
	}
	f.countRounds()
	f.markZeroing()
	return nil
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
	spec, err := value.SpecOf(entry.Value())
	if err != nil {
		return err
	}
	if spec.Type < dtype.Float32 {
		return errs.New(errs.ErrDtype, "a weight must be of float32 or float64, not %v", spec.Type)
	}
	gradient, err := entry.Grad()
	if err != nil || gradient == nil {
		return errs.New(errs.ErrArgument, "it has no gradient: call G.Grad for it, and run the graph first")
	}
	if w.gradient, err = value.Where(gradient, spec); err != nil {
		return errs.In("its gradient", err)
	}
	if w.value, err = value.Where(entry.Value(), spec); err != nil {
		return err
	}
	if w.value.Resident != nil {
		return nil
	}
	return w.value.Host.Writable()
}

// addressOf tells values apart, and is the same for a moved tensor and its home.
func addressOf(v *backend.Value) uintptr {
	if v.Resident == nil {
		return uintptr(v.Host.Ptr())
	}
	if home, has := v.Resident.Identity().OnHost(); has {
		return uintptr(home.Ptr())
	}
	return uintptr(unsafe.Pointer(v.Resident))
}

func (f *Fused) countRounds() {
	defer clear(f.counts)
	for i := range f.weights {
		at := addressOf(&f.weights[i].value)
		f.weights[i].round = f.counts[at]
		f.counts[at]++
	}
}

// markZeroing spares a gradient that is an input of the graph, and keeps one that several weights share until all have
// been updated. Only a graph that no rewrite has seen has those.
func (f *Fused) markZeroing() {
	defer clear(f.counts)
	for i := range f.weights {
		f.counts[addressOf(&f.weights[i].gradient)]++
	}
	for i := range f.weights {
		w := &f.weights[i]
		w.zeroes = w.node == nil || private.Total(w.node) != nil || len(private.Children(w.node.Deriv())) > 0
		w.zeroesInPass = w.zeroes && w.device() == nil && w.gradient.Resident == nil && f.counts[addressOf(&w.gradient)] == 1
	}
}

// finish zeroes the gradient, and lets a device have the update of a weight that is some moved tensor's home.
func (w *weight) finish() (err error) {
	switch {
	case !w.zeroes || w.zeroesInPass:
	case w.gradient.Resident != nil:
		err = w.gradient.Resident.SetZero()
	default:
		err = cpu.Zero(&w.gradient.Host)
	}
	return cmp.Or(err, backend.Refresh(&w.value.Host))
}

func (w *weight) release() {
	if r := w.nearby.Resident; r != nil && r != w.gradient.Resident {
		r.Free()
	}
	*w = weight{}
}

// place brings the gradient and the state to where the weight is. A weight on a device is worth keeping from now on,
// however it came there.
func (w *weight) place(moments int) (err error) {
	s, spec, d := w.state, w.spec(), w.device()
	if r := w.gradient.Resident; r == nil && d == nil || r != nil && d != nil && r.Device().Card == d.Card {
		w.nearby = w.gradient
	} else {
		w.nearby, err = copyOf(&w.gradient, spec, d)
	}
	if d != nil {
		err = cmp.Or(err, w.value.Resident.Keep())
	}
	placed := s.moments
	for i := 0; i < moments && err == nil; i++ {
		if m := &placed[i]; s.borrowed || !isOn(m, d) {
			*m, err = copyOf(m, spec.Clone(), d)
		} else if !m.Host.Equal(spec) { // the weight has been reshaped
			m.Host.Spec, m.Host.Strides = spec.Clone(), array.RowMajor(spec.Shape)
		}
	}
	if err == nil {
		s.moments, s.borrowed = placed, false
	}
	return err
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
