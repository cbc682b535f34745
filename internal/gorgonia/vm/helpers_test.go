package vm

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/lower"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func vector(g *G.ExprGraph, name string, values ...float64) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithBacking(values)), G.WithName(name))
}

// binary returns a row of the op table, for operands and a result that are like a node.
func binary(t *testing.T, row string, like *G.Node) *Op {
	spec, err := private.Spec(like)
	ok(t, err)
	var b expr.Builder
	v, err := b.Apply(expr.Lookup(row), b.Input(0, spec.Operand()), b.Input(1, spec.Operand()))
	ok(t, err)
	p, _ := b.Finish(b.Cast(v, spec.Type))
	axes := array.Aligned(spec.Shape, len(spec.Shape))
	return New(lower.NewPointwise(lower.Named(row), p, spec.Shape, []array.Spec{spec, spec}, []array.Axes{axes, axes}))
}

func holds(t *testing.T, n *G.Node, want ...float64) {
	t.Helper()
	if got, _ := n.Value().Data().([]float64); !slices.Equal(got, want) {
		t.Errorf("%v holds %v, not %v", n, n.Value(), want)
	}
}
