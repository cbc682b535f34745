package graph

import (
	"fmt"
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/ops"
)

// afterEachRewrite runs a test for Replace and for Fuse on every device.
func afterEachRewrite(t *testing.T, test func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option))) {
	for name, rewrite := range rewriters {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, d device) {
				test(t, func(g *G.ExprGraph, opts ...ops.Option) { get(rewrite(g, append(opts, d.on())...)) })
			})
		})
	}
}

// layers returns every node that the user of a small trained model holds, and the weight.
func layers(g *G.ExprGraph) (held G.Nodes, w *G.Node) {
	x, w := variable(g, uniform(1, -1, 1, 2, 3)), variable(g, uniform(2, -1, 1, 3, 4))
	hold := func(n *G.Node, err error) *G.Node {
		held = append(held, must(n, err))
		return n
	}
	bias := hold(G.Reshape(hold(G.Neg(variable(g, uniform(3, -1, 1, 4)))), tensor.Shape{1, 4}))
	logits := hold(G.BroadcastAdd(hold(G.Mul(x, w)), bias, nil, []byte{0}))
	squares := hold(G.Add(hold(G.Square(logits)), hold(G.Square(hold(G.SoftMax(logits))))))
	get(G.Grad(hold(G.Mean(hold(G.Sqrt(squares)))), w))
	return held, w
}

// stockValues returns what each node of layers holds.
func stockValues(t *testing.T) (values [][]float64) {
	g := G.NewGraph()
	held, _ := layers(g)
	ok(t, importer.OnHost(g))
	run(t, g, G.TraceExec())
	for _, n := range held {
		values = append(values, floats(n.Value()))
	}
	return values
}

func TestEveryNodeCanBeTheRootOfASubgraph(t *testing.T) {
	want := stockValues(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		held, w := layers(g)
		rewrite(g)
		rewrite(g)
		run(t, g)
		ok(t, ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(0))).Step([]G.ValueGrad{w}))
		for i, n := range held {
			run(t, g.SubgraphRoots(n))
			near(t, n.Value(), want[i], 1e-14)
		}
	})
}

func TestEveryNodeCanBeReadOrBuiltOnAfterwards(t *testing.T) {
	want := stockValues(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		held, _ := layers(g)
		rewrite(g)
		run(t, g)
		read, halves := make([]G.Value, len(held)), make(G.Nodes, len(held))
		for i, n := range held {
			G.Read(n, &read[i])
		}
		run(t, g)
		for i, n := range held {
			near(t, read[i], want[i], 1e-14)
			halves[i] = must(ops.Div(must(G.Add(n, n)), ops.Scalar(g, 2)))
		}
		for range 2 {
			run(t, g)
			for i, n := range halves {
				near(t, n.Value(), want[i], 1e-14)
			}
			rewrite(g)
		}
	})
}

func TestATraceShowsNamedNodes(t *testing.T) {
	want := stockValues(t)
	for _, watchlist := range []bool{false, true} {
		afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
			g, opts := G.NewGraph(), []G.VMOpt{G.TraceExec()}
			held, _ := layers(g)
			for i, n := range held {
				if G.WithName(fmt.Sprint("layer ", i))(n); watchlist {
					opts = append(opts, G.WithWatchlist(n))
				}
			}
			rewrite(g)
			rerun := machine(t, g, opts...)
			for range 2 {
				ok(t, rerun())
				for i := range held {
					near(t, g.ByName(fmt.Sprint("layer ", i))[0].Value(), want[i], 1e-14)
				}
			}
		})
	}
}

func TestWatchesSeeInsideFusedNodes(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, dense([]float32{1, 200}))
		must(G.Tanh(must(G.Exp(x))))
		must(G.Gt(must(G.Sqrt(must(G.Neg(x)))), x, true))
		rewrite(g)
		run(t, g, G.WithPointerWatch())
		for found, watch := range map[string]G.VMOpt{"Inf found": G.WithInfWatch(), "NaN found": G.WithNaNWatch()} {
			if err := tryRun(g, watch); err == nil || !strings.Contains(err.Error(), found) {
				t.Errorf("got %v, want %s", err, found)
			}
		}
		run(t, g)
	})
}

func TestTheLispMachineRunsAGraphWithKeptNodes(t *testing.T) {
	needLisp(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, dense([]float64{1, 2, 3, 4}, 2, 2))
		flipped := must(G.Transpose(x))
		length, squares := magnitude(flipped, variable(g, dense([]float64{0, 0, 0, 0}, 2, 2)))
		must(G.Sum(must(G.Square(length))))
		rewrite(g, ops.Keep(flipped, squares))
		ok(t, G.NewLispMachine(g).RunAll())
		equal(t, flipped.Value(), 1, 3, 2, 4)
		equal(t, squares.Value(), 1, 9, 4, 16)
		equal(t, get(x.Grad()), 2, 4, 6, 8)
	})
}

func TestBuiltinOpsSpareTheValuesThatStay(t *testing.T) {
	for _, skipped := range [][]string{{"add"}, {"add", "square"}} {
		afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
			g := G.NewGraph()
			x := variable(g, f64(1, 2))
			kept, keptForLater := must(G.Square(x)), must(G.Cube(x))
			sum := must(G.Add(kept, x))
			rewrite(g, ops.Keep(kept, keptForLater), ops.Skip(skipped...))
			later := must(G.Add(keptForLater, x))
			run(t, g)
			equal(t, kept.Value(), 1, 4)
			equal(t, sum.Value(), 2, 6)
			equal(t, keptForLater.Value(), 1, 8)
			equal(t, later.Value(), 2, 10)
		})
	}
}

func TestAConstantFromAPointerCanChange(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g, number, list := G.NewGraph(), G.NewF64(2), f64(1, 1)
		x, c := variable(g, f64(3, 4)), G.NewConstant(number)
		product, power := must(G.HadamardProd(must(G.Add(x, G.NewConstant(list))), c)), must(G.Pow(x, c))
		rewrite(g)
		rerun := machine(t, g)
		for range 3 {
			ok(t, rerun())
		}
		equal(t, product.Value(), 8, 10)
		equal(t, power.Value(), 9, 16)
		*number, list.Float64s()[0] = 3, 7
		ok(t, rerun())
		equal(t, product.Value(), 30, 15)
		equal(t, power.Value(), 27, 64)
	})
}

func TestAConstantOfAPatternMustNotChange(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g, number := G.NewGraph(), G.NewF64(2)
		power := func(v float64) *G.Node { return must(G.Pow(variable(g, f64(v, v)), G.NewConstant(number))) }
		length := must(G.Sqrt(must(G.Add(power(3), power(4)))))
		rewrite(g)
		rerun := machine(t, g)
		ok(t, rerun())
		equal(t, length.Value(), 5, 5)
		*number = 3
		says(t, rerun(), ops.ErrArgument, `ops.Skip("hypot")`)
		says(t, tryRun(g.SubgraphRoots(length)), ops.ErrArgument, `ops.Skip("hypot")`)
	})
}

func TestSetStoresAnyValue(t *testing.T) {
	for name, c := range map[string]struct {
		value func(x, other *G.Node) (*G.Node, error)
		want  []float64
	}{
		"ours":                 {ops.Div, []float64{2, 1}},
		"ours, second operand": {func(x, other *G.Node) (*G.Node, error) { return ops.Div(other, x) }, []float64{8, 16}},
		"ours, in place":       {ops.DivInPlace, []float64{2, 1}},
		"ours, of another":     {func(_, other *G.Node) (*G.Node, error) { return ops.Div(other, other) }, []float64{1, 1}},
		"built in":             {G.Sub, []float64{4, 8}},
		"built in, second":     {func(x, other *G.Node) (*G.Node, error) { return G.Add(other, x) }, []float64{12, 24}},
		"two deep":             {func(x, other *G.Node) (*G.Node, error) { return G.Add(must(G.Neg(x)), must(G.Cube(other))) }, []float64{8, 16}},
		"a variable":           {func(_, other *G.Node) (*G.Node, error) { return other, nil }, []float64{2, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
				g := G.NewGraph()
				x, other := variable(g, f64(8, 16)), variable(g, f64(2, 4))
				G.Set(x, must(c.value(x, other)))
				rewrite(g)
				rewrite(g)
				rerun := machine(t, g)
				ok(t, rerun())
				first := floats(x.Value())[0]
				ok(t, rerun())
				if equal(t, x.Value(), c.want...); first == 8 {
					t.Error("the first run stored nothing")
				}
				equal(t, other.Value(), 2, 4)
			})
		})
	}
}

func TestSetWorksOnOurOpsWithoutARewrite(t *testing.T) {
	if G.CUDA {
		gpu(t)
	}
	g := G.NewGraph()
	x, scalar := variable(g, f64(8, 16)), variable(g, G.NewF64(8))
	G.Set(x, must(ops.Div(x, ops.Scalar(g, 2))))
	G.Set(scalar, must(ops.Div(ops.Scalar(g, 2), scalar)))
	clone := g.Clone().(*G.ExprGraph)
	run(t, g)
	run(t, clone)
	equal(t, x.Value(), 4, 8)
	equal(t, clone.ByName(x.Name())[0].Value(), 4, 8)
	equal(t, scalar.Value(), 0.25)

	unrelated := variable(g, f64(0, 0))
	G.Set(unrelated, must(ops.Hypot(x, x)))
	if !G.CUDA {
		says(t, tryRun(g), ops.ErrArgument, "ops.Replace")
	}
}

func TestSetRefusesAValueThatDoesNotFit(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, f64(8, 16))
		G.Set(x, must(G.Neg(variable(g, f64(1, 2, 3)))))
		rewrite(g)
		fails(t, tryRun(g), ops.ErrShape)
		equal(t, x.Value(), 8, 16)
	})
}

func TestTwoMachinesAndTwoCosts(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x, v, w := variable(g, f64(1, 2)), variable(g, f64(3, 4)), variable(g, f64(5, 6))
		shared := must(G.Square(x))
		costs := G.Nodes{must(G.Sum(must(G.HadamardProd(shared, v)))), must(G.Sum(must(G.HadamardProd(must(G.Neg(shared)), w))))}
		ones := G.Nodes{G.NewScalar(g, G.Float64, G.WithValue(1.0), G.WithName("a")), G.NewScalar(g, G.Float64, G.WithValue(1.0), G.WithName("b"))}
		gradients := get(G.Backpropagate(costs, ones, G.Nodes{v, w}))
		rewrite(g)
		first, second := machine(t, g), machine(t, g, G.TraceExec())
		for i, rerun := range []func() error{first, second, first, first, second} {
			k := float64(i + 1)
			ok(t, G.Let(x, f64(k, 0)))
			ok(t, rerun())
			equal(t, costs[0].Value(), 3*k*k)
			equal(t, costs[1].Value(), -5*k*k)
			equal(t, gradients[0].Value(), k*k, 0)
			equal(t, gradients[1].Value(), -k*k, math.Copysign(0, -1))
		}
	})
}

func TestVeryWideAndVeryDeepGraphs(t *testing.T) {
	long(t)
	const size = 1500
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g, parts := G.NewGraph(), make(G.Nodes, size/5)
		x := variable(g, f64(1, 2))
		deep := x
		for range size {
			deep = must(G.Add(deep, x))
		}
		for i := range parts {
			parts[i] = must(G.HadamardProd(x, G.NewConstant(float64(i))))
		}
		cost := must(G.Add(must(G.Sum(deep)), must(G.Sum(must(G.Concat(0, parts...))))))
		gradient := get(ops.Grad(cost, x))[0]
		rewrite(g)
		run(t, g)
		slope := float64(size + 1 + len(parts)*(len(parts)-1)/2)
		equal(t, cost.Value(), 3*slope)
		equal(t, gradient.Value(), slope, slope)
	})
}

func TestACompiledFunctionRuns(t *testing.T) {
	want := stockValues(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		held, w := layers(g)
		rewrite(g)
		last := len(held) - 2
		program, places, err := G.CompileFunction(g, G.Nodes{w}, held[last:])
		ok(t, err)
		rerun := machine(t, g, G.WithPrecompiled(program, places))
		for range 2 {
			ok(t, rerun())
			near(t, held[last+1].Value(), want[last+1], 1e-14)
		}
	})
}
