package opstest

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// point is something that a run gives.
type point struct {
	kind kind
	// place is that of a node, or of a slot.
	place int
}

type kind int

const (
	valueOf kind = iota
	gradientOf
	// afterRun is what a slot holds then.
	afterRun
)

// trace has a copy of the points that a run has given a value.
type trace map[point]*array.Array

// depth is how much of a run is traced.
type depth int

const (
	// resultsOnly are the outputs, the gradients of the variables, the named nodes and the slots.
	resultsOnly depth = iota
	everyNode
)

// runner is one side of a comparison. It takes its state and gives its points as the model that is tested has them.
type runner interface {
	fmt.Stringer
	run(from state, d depth) (trace, error)
}

// results are the points that decide a check, in the order in which they are reported.
func (in *instance) results() (points []point) {
	for _, place := range in.outputs {
		points = append(points, point{valueOf, place})
	}
	for _, place := range slices.Backward(in.those(node.isWeight)) {
		points = append(points, point{gradientOf, place})
	}
	for place := range in.slots {
		points = append(points, point{afterRun, place})
	}
	return points
}

func (in *instance) trace(d depth) (t trace, err error) {
	t = trace{}
	for place, n := range in.nodes {
		if d == everyNode && n.hasValue || n.isNamedResult() {
			t.addIfKept(point{valueOf, place}, n.Node, n.spec)
			t.addIfKept(point{gradientOf, place}, n.Deriv(), n.spec)
		}
	}
	for _, p := range in.results() {
		if t[p], err = in.fetch(p); err != nil {
			return nil, errs.In(in.name+": "+in.result(p), err)
		}
	}
	return t, nil
}

func (t trace) addIfKept(p point, n *G.Node, spec array.Spec) {
	if n == nil {
		return
	}
	if a, err := fetch(n.Value(), spec); err == nil {
		t[p] = a
	}
}

func (in *instance) fetch(p point) (*array.Array, error) {
	if p.kind == afterRun {
		return fetch(in.slots[p.place].value(), in.slots[p.place].spec)
	}
	n := in.nodes[p.place]
	if p.kind == gradientOf {
		return fetch(n.Deriv().Value(), n.spec)
	}
	return fetch(n.Value(), n.spec)
}

// fetch returns a packed copy on the host, in the declared shape.
func fetch(v G.Value, declared array.Spec) (*array.Array, error) {
	a, err := value.HostArray(v, declared)
	if err == nil {
		a, err = cpu.Convert(&a, a.Type)
	}
	return &a, err
}

// result names a point as the user knows it.
func (in *instance) result(p point) string {
	switch i := slices.Index(in.outputs, p.place); {
	case p.kind == afterRun:
		return fmt.Sprintf("%q after the run", in.slots[p.place].name)
	case p.kind == gradientOf:
		return "the gradient of " + in.title(p.place)
	case i >= 0:
		return fmt.Sprint("output ", i)
	}
	return in.title(p.place)
}
