package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
)

// AddInPlace is Add for an op whose result has x's type and shape, and may take its memory.
//
// Any node may still need a variable's old value, including nodes that are added later. So the result goes to the
// variable through a hidden node that runs last.
func AddInPlace(op *Op, x, other *G.Node) *G.Node {
	op.overwrites = x
	n := Add(op, x, other)
	g := n.Graph()
	found := false
	for _, w := range g.AllNodes() {
		// x is the variable itself, or the latest in-place result for it.
		if _, ok := w.Op().(writeBack); ok && slices.Contains(private.Children(w)[:2], x) {
			private.SetHiddenChild(w, 1, n)
			found = true
		}
	}
	if x.IsVar() && !found {
		before := private.InsertStub(g, oldValue{marker{"old value"}}, private.EarlyID-x.ID(), x)
		private.InsertStub(g, writeBack{marker{"write back"}}, private.LateID-x.ID(), x, n, before)
	}
	return n
}

// marker is the base of the two hidden ops. It makes the tape machine call UsePreallocDo, and so leaves Do to the
// LispMachine.
type marker struct{ private.Stub }

func (marker) Hidden()           {}
func (marker) ReturnsPtr() bool  { return true }
func (marker) CallsExtern() bool { return true }

// writeBack stores its second child in its first. The LispMachine computes gradients after that, from the
// variable's value. So its first backward step puts the old value back, and oldValue's, the last, stores again.
type writeBack struct{ marker }

func (writeBack) Do(inputs ...G.Value) (G.Value, error) {
	return G.NewF64(0), assign(inPlace, inputs[0], inputs[1])
}

func (w writeBack) UsePreallocDo(_ G.Value, inputs ...G.Value) (G.Value, error) {
	return w.Do(inputs...)
}

func (writeBack) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	return assign(inPlace, inputs[0].Value(), inputs[2].Value())
}

// oldValue copies a variable at the start of a LispMachine's run.
type oldValue struct{ marker }

func (oldValue) Do(inputs ...G.Value) (G.Value, error) {
	spec, err := value.SpecOf(inputs[0])
	if err != nil {
		return nil, err
	}
	return New(lower.NewReshape(lower.Named(inPlace), spec, spec.Shape)).Do(inputs[0])
}

func (oldValue) UsePreallocDo(prealloc G.Value, _ ...G.Value) (G.Value, error) { return prealloc, nil }

func (oldValue) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	x := inputs[0]
	w := x.Graph().Node(private.LateID - x.ID()).(*G.Node)
	return assign(inPlace, x.Value(), private.Children(w)[1].Value())
}

const inPlace = "in-place op"

func assign(what string, to, from G.Value) error {
	spec, err := value.SpecOf(to)
	if err == nil {
		err = value.Assign(to, from, spec)
	}
	return errs.In(what, err)
}
