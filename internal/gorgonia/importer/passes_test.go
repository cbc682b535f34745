package importer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

var must = G.Must

// spell prints what a node computes in the model.
func spell(it *item) string {
	if len(it.operands) == 0 {
		if it.op == nil {
			return it.node.Name()
		}
		v, _ := it.op.Do()
		return fmt.Sprint(v)
	}
	name := it.label
	if _, ours := it.op.(*vm.Op); !ours {
		name = "stock " + name
	}
	operands := make([]string, len(it.operands))
	for i, o := range it.operands {
		if operands[i] = spell(o); vm.AsPointwise(it.op) != nil {
			if axes := fmt.Sprint(vm.AsPointwise(it.op).Axes[i]); axes != "[0 1]" && len(o.spec.Shape) > 0 {
				operands[i] += axes
			}
		}
	}
	return name + "(" + strings.Join(operands, ", ") + ")"
}

func operands() (g *G.ExprGraph, a, b, v *G.Node) {
	g = G.NewGraph()
	matrix := func(name string) *G.Node { return G.NewMatrix(g, G.Float64, G.WithShape(3, 3), G.WithName(name)) }
	return g, matrix("a"), matrix("b"), G.NewVector(g, G.Float64, G.WithShape(3), G.WithName("v"))
}

func after(t *testing.T, g *G.ExprGraph, passes ...pass) *model {
	t.Helper()
	m, err := load(g, Options{Settings: vm.Settings{Fuse: true}})
	if err != nil {
		t.Fatal(err)
	}
	m.run(passes...)
	return m
}

func TestEachPass(t *testing.T) {
	for _, c := range []struct {
		want   string
		passes []pass
		build  func(a, b, v *G.Node) (*G.Node, error)
	}{
		{"div(a, exp(b))", []pass{swapPointwise}, func(a, b, _ *G.Node) (*G.Node, error) { return G.HadamardDiv(a, must(G.Exp(b))) }},
		{"hypot(a, b)", []pass{swapPointwise}, func(a, b, _ *G.Node) (*G.Node, error) {
			return G.Sqrt(must(G.Add(must(G.Pow(a, G.NewConstant(2.0))), must(G.Pow(b, G.NewConstant(2.0))))))
		}},
		{"sqrt(add(mul(a, b), square(b)))", []pass{swapPointwise}, func(a, b, _ *G.Node) (*G.Node, error) {
			return G.Sqrt(must(G.Add(must(G.HadamardProd(a, b)), must(G.Square(b)))))
		}},
		{"stock div(sum(a), stock size(a))", []pass{swapBuiltins}, func(a, _, _ *G.Node) (*G.Node, error) { return G.Mean(a, 1) }},
		{"stock div(stock sum(a), 3)", []pass{foldSizes}, func(a, _, _ *G.Node) (*G.Node, error) { return G.Mean(a, 1) }},
		{"slice(stock exp(a))", []pass{swapBuiltins}, func(a, _, _ *G.Node) (*G.Node, error) { return G.Slice(must(G.Exp(a)), G.S(0, 2)) }},
		{"add(stock transpose(a), v[0 -1])", []pass{swapPointwise, foldBroadcasts}, func(a, _, v *G.Node) (*G.Node, error) {
			return G.BroadcastAdd(must(G.Transpose(a)), v, nil, []byte{1})
		}},
	} {
		g, a, b, v := operands()
		root := must(c.build(a, b, v))
		if got := spell(after(t, g, c.passes...).byNode[root]); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestSpareGradientsGoAndTheCostStays(t *testing.T) {
	g, a, b, _ := operands()
	cost := must(G.Sqrt(must(G.Sum(must(G.Mul(a, b))))))
	if _, err := G.Grad(cost, a); err != nil {
		t.Fatal(err)
	}
	if m := after(t, g, dropSpareGradients); len(m.Dropped) != 1 || m.Dropped[0].Op != "matmul" {
		t.Errorf("dropped %v", m.Dropped)
	}
	m := after(t, g, swapPasses()...)
	for _, n := range []*G.Node{cost, a.Deriv()} {
		if !slices.Contains(m.items, m.byNode[n]) {
			t.Errorf("%v is gone", n)
		}
	}
}
