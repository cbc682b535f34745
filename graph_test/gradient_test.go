package graph

import (
	"fmt"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/ops"
)

// checkGradients compares the gradients of a weighted sum of f's result with central differences, on both machines.
func checkGradients(t *testing.T, f nodeFunc, prepare rewriter, values ...*tensor.Dense) {
	t.Helper()
	build := func() (g *G.ExprGraph, cost *G.Node, wrt G.Nodes) {
		g = G.NewGraph()
		wrt = G.Nodes{variable(g, values[0]), variable(g, values[1])}
		y := must(f(wrt[0], wrt[1]))
		cost = must(G.Sum(must(ops.Div(y, variable(g, uniform(9, 1, 2, y.Shape()...))))))
		if prepare != nil {
			get(prepare(g))
		}
		return g, cost, wrt
	}
	g, cost, _ := build()
	rerun := machine(t, g)
	want := make([][]float64, len(values))
	for i, v := range values {
		elements := v.Float64s()
		for j, centre := range elements {
			const step = 1e-6
			at := func(x float64) float64 {
				elements[j] = x
				ok(t, rerun())
				return floats(cost.Value())[0]
			}
			want[i] = append(want[i], (at(centre+step)-at(centre-step))/(2*step))
			elements[j] = centre
		}
	}
	check := func(wrt G.Nodes) {
		t.Helper()
		for i, n := range wrt {
			near(t, get(n.Grad()), want[i], 1e-6)
		}
	}
	g, cost, wrt := build()
	get(G.Grad(cost, wrt...))
	run(t, g, G.BindDualValues())
	check(wrt)
	if !G.CUDA {
		g, _, wrt = build()
		ok(t, G.NewLispMachine(g).RunAll())
		check(wrt)
	}
}

func TestGradientsOfBroadcasts(t *testing.T) {
	shapes := [][2][]int{{{2, 3}, {2, 3}}, {{2, 3}, {3}}, {{2, 1}, {1, 3}}, {{}, {4}}, {{2, 3, 2}, {3, 1}}, {{1}, {1}}, {{}, {}}}
	for name, op := range binaryOps {
		for _, s := range shapes {
			if name != "lt" {
				t.Run(fmt.Sprint(name, s), func(t *testing.T) {
					parallel(t)
					checkGradients(t, op.node, nil, uniform(1, -9, 9, s[0]...), uniform(2, 1, 3, s[1]...))
				})
			}
		}
	}
}

func TestGradientOfEveryRow(t *testing.T) {
	a, b := ops.Arg(0), ops.Arg(1)
	for _, name := range ops.Names() {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			row := expr.Lookup(name)
			if row.Takes >= expr.Bits || row.Last {
				t.Skip("skipped: it has no gradient")
			}
			f := get(ops.Define(name, ops.Call(name, []ops.Expr{a, b, b.Mul(b), a.Add(b)}[:row.Arity()]...).Mul(b).Add(a)))
			apply := func(a, b *G.Node) (*G.Node, error) { return f.Apply(a, b) }
			m, rounds := measuredFunctions[name]
			switch {
			case rounds && m.high == 1 || name == "tan":
				checkGradients(t, apply, nil, uniform(1, 0.2, 0.9, 2, 3), uniform(2, 0.2, 3, 3))
			case rounds && m.low > noFloor || name == "sqrt" || name == "power" || name == "xlogy":
				checkGradients(t, apply, nil, uniform(1, 1.2, 3, 2, 3), uniform(2, 0.2, 3, 3))
			default:
				checkGradients(t, apply, nil, uniform(1, 0.2, 3, 2, 3), uniform(2, 0.2, 3, 3))
				checkGradients(t, apply, nil, uniform(3, -3, -0.2, 2, 3), f64(-1.7, -0.4, 2.3))
			}
		})
	}
}

func TestGradientsThroughViewsAndRegions(t *testing.T) {
	leaky := get(ops.Define("leaky", ops.Where(ops.Call("gt", ops.Arg(0), ops.Const(0)), ops.Arg(0), ops.Arg(0).Mul(ops.Arg(1)))))
	for name, f := range map[string]nodeFunc{
		"unsafe_view": func(a, b *G.Node) (*G.Node, error) { return ops.Div(must(ops.UnsafeView(a, 3, 2)), b) },
		"fan-out": func(a, b *G.Node) (*G.Node, error) {
			return ops.Hypot(must(ops.Div(a, must(ops.UnsafeView(b, 2, 1)))), a)
		},
		"where": func(a, b *G.Node) (*G.Node, error) { return leaky.Apply(a, must(ops.UnsafeView(b, 2, 1))) },
		"stock": func(a, b *G.Node) (*G.Node, error) {
			scaled := must(G.BroadcastHadamardProd(must(G.Tanh(must(G.Transpose(a)))), b, nil, []byte{0}))
			return G.Sigmoid(must(G.Sub(must(G.Mean(scaled, 1)), must(G.Sum(a, 0)))))
		},
	} {
		for pass, rewrite := range rewriters {
			if name == "stock" && pass == "Replace" { // the LispMachine's built-in Transpose is not ours to check
				continue
			}
			t.Run(name+" "+pass, func(t *testing.T) { checkGradients(t, f, rewrite, uniform(1, -2, 2, 2, 3), uniform(2, 1, 2, 2)) })
		}
	}
}

func gradientsOf(t *testing.T, f nodeFunc, a, b G.Value) (da, db G.Value) {
	g := G.NewGraph()
	x, y := variable(g, a), variable(g, b)
	wide := must(ops.Div(must(f(x, y)), variable(g, f64(1))))
	grads := get(G.Grad(must(G.Sum(wide)), x, y))
	run(t, g)
	return grads[0].Value(), grads[1].Value()
}

func TestGradientsDoNotOverflow(t *testing.T) {
	da, db := gradientsOf(t, ops.Hypot, f64(0, 1.2e308, 3*5e-324), f64(0, 1.6e308, 4*5e-324))
	near(t, da, []float64{0, 0.6, 0.6}, 1e-15)
	near(t, db, []float64{0, 0.8, 0.8}, 1e-15)
	_, db = gradientsOf(t, ops.Div, f64(0x1p1000, 0x1p-1000), f64(0x1p600, 0x1p-600))
	equal(t, db, -0x1p-200, -0x1p200)
}

func TestHalfGradientsAreSummedInFloat32(t *testing.T) {
	for _, dt := range []tensor.Dtype{ops.Float16, ops.BFloat16} {
		ones := get(ops.Convert(f64(slices.Repeat([]float64{1}, 4096)...), dt))
		da, db := gradientsOf(t, ops.Div, ones, get(ops.Convert(f64(1), dt)))
		same(t, da, ones)
		same(t, db, get(ops.Convert(f64(-4096), dt))) // a 16-bit sum would stall at 2048 or 256
	}
}

func TestWhatHasNoGradient(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, f64(1, 3))
	for _, n := range []*G.Node{must(ops.Lt(x, ops.Scalar(g, 2), true)), must(ops.ZerosLike(x))} {
		if _, err := G.Grad(must(G.Sum(n)), x); err == nil {
			t.Errorf("%v has a gradient", n)
		}
	}
	masked := must(ops.Hypot(x, must(ops.Lt(x, ops.Scalar(g, 2), true))))
	get(G.Grad(must(G.Sum(masked)), x))
	run(t, g)
	near(t, get(x.Grad()), []float64{math.Sqrt(0.5), 1}, 1e-15)
}

func TestLispMachineRunsTwiceAndReportsErrors(t *testing.T) {
	needLisp(t)
	g := G.NewGraph()
	divisor := dense([]int{2})
	n := must(ops.FloorDiv(variable(g, dense([]int{-7, 7})), variable(g, divisor)))
	last := must(ops.Div(n, ops.Scalar(g, 1)))
	for range 2 {
		ok(t, G.NewLispMachine(g, G.ExecuteFwdOnly()).RunAll())
		equal(t, last.Value(), -4, 3)
	}
	failingLisp(t)
	divisor.Set(0, 0)
	fails(t, G.NewLispMachine(g, G.ExecuteFwdOnly()).RunAll(), ops.ErrZeroDivisor)
}
