package solver

import (
	"cmp"
	"errors"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// gradient is what one entry of the model has for its weight.
type gradient struct {
	backend.Value
	address uintptr
	graph   *G.ExprGraph
	// It exists once its graph has run.
	exists bool
	// fault is why it cannot be used, as after a run that has failed. Only a step needs it.
	fault error
	// zeroes means that it is to be zero after the step, unlike one that is an input of the graph.
	zeroes bool
	// shared means that several weights have it. Only a graph that no rewrite has seen has those.
	shared bool
}

func gradientOf(entry G.ValueGrad, spec array.Spec) (g gradient) {
	n, isNode := entry.(*G.Node)
	if isNode {
		g.graph = n.Graph()
	}
	if v, missing := entry.Grad(); missing == nil && v != nil {
		g.exists, g.zeroes = true, !isNode || private.Total(n) != nil || len(private.Children(n.Deriv())) > 0
		g.Value, g.fault = value.Where(v, spec)
		g.address = value.Address(v)
	}
	if g.Resident != nil {
		g.fault = cmp.Or(g.fault, g.Resident.Check())
	}
	return g
}

func (w *weight) checkGradients() error {
	fault := w.gradient.fault
	for i := range w.others {
		fault = cmp.Or(fault, w.others[i].fault)
	}
	if !w.gradient.exists {
		return errs.New(errs.ErrArgument, "it has no gradient: call G.Grad for it, and run the graph first")
	}
	return errs.In("its gradient", fault)
}

// isOwn reports whether the step may write to it at any time.
func (g *gradient) isOwn() bool { return g.zeroes && !g.shared }

// isNear reports whether work on a device, or on the host if that is nil, can read it.
func (g *gradient) isNear(d *backend.Device) bool {
	r := g.Resident
	return r == nil && d == nil || r != nil && d != nil && r.Device().Card == d.Card
}

func (g *gradient) zero() error {
	switch {
	case !g.zeroes || errors.Is(g.fault, errs.ErrReleased):
		return nil
	case g.fault != nil:
		return g.fault
	case g.Resident != nil:
		return g.Resident.SetZero()
	}
	return cpu.Zero(&g.Host)
}

func (w *weight) isIn(graph *G.ExprGraph) bool {
	return w.gradient.graph == graph || slices.ContainsFunc(w.others, func(g gradient) bool { return g.graph == graph })
}

// addGradient keeps one that exists as the first.
func (w *weight) addGradient(g gradient) {
	if !w.gradient.exists {
		w.gradient, g = g, w.gradient
	}
	w.others = append(w.others, g)
}

func (f *Fused) markShared() {
	defer clear(f.counts)
	f.eachGradient(func(g *gradient) { f.counts[g.address]++ })
	f.eachGradient(func(g *gradient) { g.shared = g.exists && f.counts[g.address] > 1 })
}

func (f *Fused) eachGradient(visit func(*gradient)) {
	for i := range f.weights {
		w := &f.weights[i]
		visit(&w.gradient)
		for j := range w.others {
			visit(&w.others[j])
		}
	}
}

// sumGradients moves the others into the first if it can, so that their sum stays the same even if the step fails.
func (w *weight) sumGradients() (err error) {
	isForeign := func(g gradient) bool { return g.exists && !g.isOwn() }
	inPlace := w.gradient.isNear(w.device()) && (len(w.others) == 0 || w.gradient.isOwn() && !slices.ContainsFunc(w.others, isForeign))
	if w.nearby = w.gradient.Value; !inPlace {
		w.nearby, err = copyOf(&w.gradient.Value, w.spec(), w.device())
	}
	for i := 0; i < len(w.others) && err == nil; i++ {
		other := &w.others[i]
		if other.exists {
			err = w.addToNearby(other)
		}
		if inPlace && err == nil {
			err, other.zeroes = other.zero(), false
		}
	}
	w.zeroesInPass = w.gradient.isOwn() && w.device() == nil && w.gradient.Resident == nil
	return err
}

func (w *weight) addToNearby(g *gradient) (err error) {
	part := g.Value
	if !g.isNear(w.device()) {
		if part, err = copyOf(&part, w.spec(), w.device()); part.Resident != nil {
			defer part.Resident.Free()
		}
	}
	if err != nil {
		return err
	}
	return w.nearby.Add(&part)
}

func (w *weight) zeroGradients() (err error) {
	if !w.zeroesInPass {
		err = w.gradient.zero()
	}
	for i := range w.others {
		err = cmp.Or(err, w.others[i].zero())
	}
	return err
}

// Discard sets the gradients to zero.
func (f *Fused) Discard(model []G.ValueGrad) (err error) {
	defer f.release()
	if err := f.read(model); err != nil {
		return err
	}
	for i := range f.weights {
		err = errors.Join(err, errs.In(f.weights[i].name(), f.weights[i].zeroGradients()))
	}
	return err
}
