package graph

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

// constructors are Gorgonia's or ours.
type constructors struct {
	slice               func(*G.Node, ...tensor.Slice) (*G.Node, error)
	softMax, logSoftMax func(*G.Node, ...int) (*G.Node, error)
	sparsemax           func(*G.Node, ...int) (*G.Node, error)
	dropout             func(*G.Node, float64) (*G.Node, error)
	grad                func(*G.Node, ...*G.Node) (G.Nodes, error)
	uniform             func(*G.ExprGraph, tensor.Dtype, float64, float64, ...int) *G.Node
}

var (
	stockConstructors = constructors{G.Slice, G.SoftMax, G.LogSoftMax, G.Sparsemax, G.Dropout, G.Grad, G.UniformRandomNode}
	ourConstructors   = constructors{ops.Slice, ops.SoftMax, ops.LogSoftMax, ops.Sparsemax, ops.Dropout, ops.Grad, ops.UniformRandomNode}
)

// cut returns so many neighbouring parts of a computed tensor.
func (c constructors) cut(g *G.ExprGraph, widths ...int) (parts G.Nodes) {
	sum := 0
	for _, width := range widths {
		sum += width
	}
	whole, start := must(G.Neg(variable(g, uniform(1, 0, 1, 2, sum)))), 0
	for _, width := range widths {
		parts, start = append(parts, must(c.slice(whole, nil, G.S(start, start+width)))), start+width
	}
	return parts
}

// faultsOfBuilding has nodes that must all differ. x is (2, 512).
var faultsOfBuilding = map[string]struct {
	cure    string
	refused bool
	build   func(c constructors, x *G.Node) G.Nodes
}{
	"two halves":       {"ops.Slice", true, func(c constructors, x *G.Node) G.Nodes { return c.cut(x.Graph(), 256, 256) }},
	"three gates":      {"ops.Slice", true, func(c constructors, x *G.Node) G.Nodes { return c.cut(x.Graph(), 128, 128, 128) }},
	"gates 384 wide":   {"ops.Slice", true, func(c constructors, x *G.Node) G.Nodes { return c.cut(x.Graph(), 384, 384, 384, 384) }},
	"parts of 2 sizes": {"ops.Slice", true, func(c constructors, x *G.Node) G.Nodes { return c.cut(x.Graph(), 512, 256, 256) }},
	"300 steps": {"ops.Slice", true, func(c constructors, x *G.Node) (steps G.Nodes) {
		for i := range 300 {
			steps = append(steps, must(c.slice(x, nil, G.S(i))))
		}
		return steps
	}},
	"halves of an input": {"ops.Slice", false, func(c constructors, x *G.Node) G.Nodes {
		return G.Nodes{must(c.slice(x, nil, G.S(0, 256))), must(c.slice(x, nil, G.S(256, 512)))}
	}},
	"a stepped slice": {"ops.Slice", true, func(c constructors, x *G.Node) G.Nodes { return G.Nodes{must(c.slice(x, nil, G.S(0, 5, 2)))} }},
	"gradients of weights side by side": {"ops.Grad", true, func(c constructors, x *G.Node) G.Nodes {
		left, right := variable(x.Graph(), counting(2, 256)), variable(x.Graph(), counting(2, 256))
		return get(c.grad(must(G.Sum(must(G.HadamardProd(must(G.Concat(1, left, right)), x)))), left, right))
	}},
	"softmax and its logarithm": {"ops.LogSoftMax", false, func(c constructors, x *G.Node) G.Nodes {
		return G.Nodes{must(c.softMax(x)), must(c.logSoftMax(x))}
	}},
	"sparsemax along two axes": {"ops.Sparsemax", false, func(c constructors, x *G.Node) G.Nodes {
		return G.Nodes{must(c.sparsemax(x, 0)), must(c.sparsemax(x, 1))}
	}},
	"two dropouts": {"ops.Dropout", true, func(c constructors, x *G.Node) G.Nodes {
		return G.Nodes{must(c.dropout(x, 0.5)), must(c.dropout(x, 0.5))}
	}},
	"two random nodes": {"ops.UniformRandomNode", true, func(c constructors, x *G.Node) G.Nodes {
		return G.Nodes{must(G.Add(x, c.uniform(x.Graph(), x.Dtype(), 0, 9, 2, 512))), must(G.Add(x, c.uniform(x.Graph(), x.Dtype(), 0, 1, 2, 512)))}
	}},
}

// refuses checks that a call names the cure of a misbuilt graph, and leaves it as it was.
func refuses(t *testing.T, g *G.ExprGraph, cure string, call func() error) {
	t.Helper()
	state := func() (ops []string) {
		for _, n := range g.AllNodes() {
			ops = append(ops, fmt.Sprintf("%p %T", n, n.Op()))
		}
		return ops
	}
	before, err := state(), call()
	says(t, err, ops.ErrMisbuilt, cure)
	if says(t, err, ops.ErrMisbuilt, "ops.AsBuilt"); !slices.Equal(state(), before) {
		t.Error("the graph has changed")
	}
}

func everyRewriteRefuses(t *testing.T, g *G.ExprGraph, cure string) {
	t.Helper()
	for _, rewrite := range rewriters {
		refuses(t, g, cure, func() error { _, err := rewrite(g); return err })
	}
}

func TestAFaultOfBuildingIsRefusedOrWarnedOfAndHasACure(t *testing.T) {
	for name, fault := range faultsOfBuilding {
		t.Run(name, func(t *testing.T) {
			g, opts := G.NewGraph(), []ops.Option{}
			x := variable(g, uniform(1, 0, 1, 2, 512))
			if nodes := fault.build(stockConstructors, x); nodes[0].Deriv() == nil && len(nodes[0].DerivOf()) == 0 {
				cost := must(G.Sum(x))
				for _, n := range nodes {
					cost = must(G.Add(cost, must(G.Sum(n))))
				}
				get(G.Grad(cost, x)) // which drops the repeated edges
			}
			if fault.refused {
				everyRewriteRefuses(t, g, fault.cure)
				opts = append(opts, ops.AsBuilt())
			}
			if report := get(ops.Fuse(g, opts...)); len(report.Warnings()) == 0 || !strings.Contains(report.Warnings()[0].Reason, fault.cure) {
				t.Errorf("the report does not name the cure:\n%v", report)
			}
			get(ops.Fuse(g.Clone().(*G.ExprGraph)))

			g = G.NewGraph()
			nodes := fault.build(ourConstructors, variable(g, uniform(1, 0, 1, 2, 512)))
			if report := get(ops.Fuse(g, ops.Keep(nodes...))); len(report.Warnings()) > 0 {
				t.Errorf("the cure does not help:\n%v", report)
			}
			run(t, g)
			seen := map[float64]bool{}
			for _, n := range nodes {
				sum := total(floats(n.Value()))
				if seen[sum] || math.IsNaN(sum) {
					t.Errorf("got %v again", brief(floats(n.Value())))
				}
				seen[sum] = true
			}
		})
	}
}

func TestAnLSTMWhoseGatesHaveMergedIsRefused(t *testing.T) {
	for width, merges := range map[int]bool{64: false, 128: true, 192: false, 250: false, 256: true, 512: true} {
		config := workloads.LSTM{Batch: 2, Steps: 3, Features: 4, Width: width, Classes: 3}
		w := get(workloads.New(config))
		if !merges {
			get(ops.Fuse(w.Graph))
			continue
		}
		everyRewriteRefuses(t, w.Graph, "ops.Slice")
		w = workloads.Forward(config)
		cost := must(G.Sum(w.Logits))
		refuses(t, w.Graph, "ops.Slice", func() error { _, err := ops.Grad(cost, w.Weights...); return err })
		get(ops.Replace(w.Graph, ops.AsBuilt()))
		get(ops.Grad(cost, w.Weights...))
	}
}

func TestAShortSliceRunsAsBuilt(t *testing.T) {
	g := G.NewGraph()
	sum := must(G.Sum(must(G.Slice(variable(g, counting(2, 5)), nil, G.S(0, 5, 2)))))
	get(ops.Fuse(g, ops.AsBuilt()))
	run(t, g)
	equal(t, sum.Value(), 33)
}

func TestMergedVariablesAreRefused(t *testing.T) {
	build := func(opts ...G.NodeConsOpt) (cost *G.Node, weights G.Nodes) {
		g := G.NewGraph()
		for range 2 {
			weights = append(weights, G.NewVector(g, G.Float64, append(opts, G.WithShape(2), G.WithValue(f64(1, 2)))...))
		}
		return must(G.Sum(must(G.HadamardProd(weights[0], weights[1])))), weights
	}
	cost, _ := build()
	everyRewriteRefuses(t, cost.Graph(), "G.WithName")

	cost, weights := build(G.WithName("twin")) // which is sound until it is listed twice
	g, model := cost.Graph(), G.NodesToValueGrads(weights)
	refuses(t, g, "twin", func() error { _, err := ops.Grad(cost, weights...); return err })
	get(G.Grad(cost, weights...))
	if report := get(ops.Fuse(g)); len(report.Warnings()) != 1 {
		t.Error(report)
	}
	run(t, g)
	for _, solver := range []G.Solver{G.NewVanillaSolver(), ownSolver{}} {
		refuses(t, g, "twin", func() error { return ops.FuseSolver(solver).Step(model) })
	}
	equal(t, weights[0].Value(), 1, 2)
	get(ops.Fuse(g, ops.AsBuilt()))
	run(t, g)
	ok(t, ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(0.25))).Step(model))
	equal(t, weights[0].Value(), 0.5, 1)
}

func TestASecondGradThatLosesTermsIsRefused(t *testing.T) {
	sum := func(n *G.Node, err error) *G.Node { return must(G.Sum(must(n, err))) }
	grad := func(cost, wrt *G.Node) *G.Node { return get(G.Grad(cost, wrt))[0] }
	for name, build := range map[string]func(x, w *G.Node){
		"of a cube":    func(x, _ *G.Node) { grad(must(G.Sum(grad(sum(G.Cube(x)), x))), x) },
		"of products":  func(x, _ *G.Node) { grad(must(G.Sum(grad(sum(G.HadamardProd(must(G.HadamardProd(x, x)), x)), x))), x) },
		"of a tanh":    func(x, _ *G.Node) { grad(sum(G.HadamardProd(x, grad(sum(G.Tanh(x)), x))), x) },
		"of a penalty": func(x, w *G.Node) { grad(sum(G.Square(grad(sum(G.Tanh(must(G.HadamardProd(x, w)))), x))), w) },
		"of other costs": func(x, w *G.Node) {
			shared := must(G.Tanh(must(G.HadamardProd(x, w))))
			grad(sum(G.Square(shared)), x)
			grad(must(G.Add(sum(G.Exp(shared)), sum(G.Square(w)))), w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := G.NewGraph()
			build(variable(g, f64(1, 2)), variable(g, f64(3, 4)))
			everyRewriteRefuses(t, g, "a second G.Grad")
		})
	}
}

func TestSoundModelsAreNotRefused(t *testing.T) {
	sum := func(n *G.Node, err error) *G.Node { return must(G.Sum(must(n, err))) }
	grad := func(cost, wrt *G.Node) *G.Node { return get(G.Grad(cost, wrt))[0] }
	twice := func(f func() (*G.Node, error)) *G.Node { return must(G.Add(must(f()), must(f()))) }
	for name, c := range map[string]struct {
		build func(x, w *G.Node) *G.Node
		want  []float64
	}{
		"the second derivative of a square": {func(x, _ *G.Node) *G.Node { return grad(must(G.Sum(grad(sum(G.Square(x)), x))), x) }, []float64{2, 2}},
		"a penalty on a linear model's slope": {func(x, w *G.Node) *G.Node {
			return grad(sum(G.Square(grad(sum(G.HadamardProd(x, w)), x))), w)
		}, []float64{6, 8}},
		"a second cost of what the first has made": {func(x, w *G.Node) *G.Node {
			made := must(G.Square(x))
			grad(sum(G.Exp(made)), x)
			return grad(sum(G.HadamardProd(made, w)), w)
		}, []float64{1, 4}},
		"one softmax twice":     {func(x, _ *G.Node) *G.Node { return must(G.Sum(twice(func() (*G.Node, error) { return G.SoftMax(x) }))) }, []float64{2}},
		"dropouts of nothing":   {func(x, _ *G.Node) *G.Node { return twice(func() (*G.Node, error) { return G.Dropout(x, 0) }) }, []float64{2, 4}},
		"a weight listed twice": {func(x, _ *G.Node) *G.Node { return get(ops.Grad(sum(G.Square(x)), x, x))[1] }, []float64{2, 4}},
		"a weight found by its name": {func(x, _ *G.Node) *G.Node {
			return must(G.Add(x, G.NewVector(x.Graph(), G.Float64, G.WithShape(2), G.WithName(x.Name()))))
		}, []float64{2, 4}},
		"one short slice twice": {func(x, _ *G.Node) *G.Node {
			long := must(G.Neg(variable(x.Graph(), counting(600))))
			return twice(func() (*G.Node, error) { return G.Slice(long, G.S(0, 2)) })
		}, []float64{-2, -4}},
		"a table's first half twice": {func(x, _ *G.Node) *G.Node {
			table := variable(x.Graph(), allOnes(512))
			return must(G.Sum(twice(func() (*G.Node, error) { return G.Slice(table, G.S(0, 256)) })))
		}, []float64{512}},
		"half of a tensor twice, and all of it": {func(x, _ *G.Node) *G.Node {
			all := must(G.Neg(variable(x.Graph(), allOnes(512))))
			return must(G.Add(must(G.Sum(all)), must(G.Sum(twice(func() (*G.Node, error) { return G.Slice(all, G.S(0, 256)) })))))
		}, []float64{-1024}},
		"gates that are each sliced twice": {func(x, _ *G.Node) *G.Node {
			gates := must(G.Neg(variable(x.Graph(), allOnes(400))))
			y := twice(func() (*G.Node, error) { return G.Slice(gates, G.S(0, 100)) })
			for start := 100; start < 400; start += 100 {
				y = must(G.Add(y, twice(func() (*G.Node, error) { return G.Slice(gates, G.S(start, start+100)) })))
			}
			return must(G.Sum(y))
		}, []float64{-800}},
	} {
		t.Run(name, func(t *testing.T) {
			afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
				g := G.NewGraph()
				y := c.build(variable(g, f64(1, 2)), variable(g, f64(3, 4)))
				rewrite(g, ops.Keep(y))
				rewrite(g)
				run(t, g)
				near(t, y.Value(), c.want, 1e-12)
			})
		})
	}
}

func TestAWarningIsLoggedOnce(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged) // where slog's default handler writes
	defer log.SetOutput(os.Stderr)
	name := "half" + rand.Text()
	for range 3 {
		g := G.NewGraph()
		G.WithName(name)(faultsOfBuilding["halves of an input"].build(stockConstructors, variable(g, counting(2, 512)))[0])
		get(ops.Replace(g))
	}
	if text := logged.String(); strings.Count(text, name) != 1 || !strings.Contains(text, "use ops.Slice") {
		t.Errorf("the log is %q", text)
	}
}

func TestGradRefusesWhatHasNoGradient(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, f64(1, 2))
	cost := must(G.Sum(x))
	for _, c := range []G.Nodes{{nil, x}, {cost, nil}, {x, x}, {cost, variable(g, dense([]int{3}))}, {cost, variable(G.NewGraph(), f64(1))}} {
		if _, err := ops.Grad(c[0], c[1]); err == nil || !strings.HasPrefix(err.Error(), "ops.Grad: ") {
			t.Errorf("%v gave the error %v", c, err)
		}
	}
	gradient := get(ops.Grad(cost, x))[0]
	run(t, g)
	equal(t, gradient.Value(), 1, 1)
}

func TestOtherDtypesAreRightOrRefused(t *testing.T) {
	window, none := tensor.Shape{2, 2}, []int{0, 0}
	counts := func(g *G.ExprGraph, shape ...int) *G.Node {
		values := make([]uint32, tensor.Shape(shape).TotalSize())
		for i := range values {
			values[i] = uint32(i)
		}
		return variable(g, dense(values, shape...))
	}
	for name, build := range map[string]func(*G.ExprGraph) (*G.Node, error){
		"max_pool": func(g *G.ExprGraph) (*G.Node, error) {
			return G.MaxPool2D(variable(g, whole(1, tensor.Int, 1, 1, 2, 2)), window, none, window)
		},
		"average_pool": func(g *G.ExprGraph) (*G.Node, error) {
			return G.AveragePool2D(variable(g, whole(1, ops.Float16, 1, 1, 2, 2)), window, none, window)
		},
		"dropout":    func(g *G.ExprGraph) (*G.Node, error) { return G.Dropout(variable(g, whole(1, ops.Float16, 4)), 0.5) },
		"reduce_max": func(g *G.ExprGraph) (*G.Node, error) { return G.Max(counts(g, 2, 3, 4, 4), 2) },
		"sum":        func(g *G.ExprGraph) (*G.Node, error) { return G.Sum(counts(g, 4)) },
	} {
		g := G.NewGraph()
		must(build(g))
		everyRewriteRefuses(t, g, name)
	}
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g, picks := G.NewGraph(), []int{1, 0}
		x := counts(g, 2, 2)
		doubled := must(G.Add(must(G.Reshape(x, tensor.Shape{4})), counts(g, 4)))
		less := must(G.Lt(must(G.Add(x, x)), must(G.HadamardProd(x, x)), false))
		picked := must(G.ByIndices(x, variable(g, dense(picks)), 0))
		rewrite(g)
		rewrite(g)
		run(t, g)
		if got := fmt.Sprint(x.Value().Data(), doubled.Value().Data(), less.Value().Data(), picked.Value().Data()); got != "[0 1 2 3] [0 2 4 6] [false false false true] [2 3 0 1]" {
			t.Errorf("got %s", got)
		}
		picks[0] = 2
		fails(t, tryRun(g), ops.ErrRange)
	})
}

func TestARefusalNamesTheSteppedSliceItself(t *testing.T) {
	x := variable(G.NewGraph(), counting(2, 6))
	named("stepped", must(G.Slice(x, nil, G.S(0, 5, 2))))
	_, err := ops.Fuse(x.Graph())
	fails(t, err, ops.ErrMisbuilt)
	mentions(t, err.Error(), "stepped", "ops.Slice")
}

func TestPartsThatStartAtThePeriodAreWarnedOf(t *testing.T) {
	whole := must(G.Neg(variable(G.NewGraph(), counting(2, 264))))
	must(G.Slice(whole, nil, G.S(256, 264)))
	must(G.Slice(whole, nil, G.S(0, 8)))
	if report := get(ops.Fuse(whole.Graph())); len(report.Warnings()) != 1 {
		t.Errorf("got %v", report)
	}
}

func TestASecondGradIsRefusedThoughTheCostsShareTheirFirstGradients(t *testing.T) {
	type cost = func(y *G.Node) *G.Node
	stockSum, ourSum := func(y *G.Node) *G.Node { return must(G.Sum(y)) }, func(y *G.Node) *G.Node { return must(ops.Sum(y)) }
	of := func(sum cost, f func(*G.Node) (*G.Node, error)) cost {
		return func(y *G.Node) *G.Node { return sum(must(f(y))) }
	}
	for name, costs := range map[string][2]cost{
		"stock's sum right on it": {of(stockSum, G.Square), stockSum},
		"our mean right on it":    {of(ourSum, G.Square), func(y *G.Node) *G.Node { return must(ops.Mean(y)) }},
		"our sums":                {of(ourSum, G.Square), of(ourSum, G.Tanh)},
		"our function":            {ourSum, of(ourSum, ops.Erf)},
	} {
		t.Run(name, func(t *testing.T) {
			x := variable(G.NewGraph(), f64(1, 2))
			y := must(G.Neg(x))
			first, second := costs[0](y), costs[1](y)
			get(G.Grad(first, x))
			get(G.Grad(second, x))
			_, err := ops.Fuse(x.Graph())
			fails(t, err, ops.ErrMisbuilt)

			g := G.NewGraph()
			for _, c := range costs { // apart, they are sound
				x := variable(g, f64(1, 2))
				get(G.Grad(c(must(G.HadamardProd(must(G.Neg(x)), variable(g, f64(3, 4))))), x))
			}
			if report := get(ops.Fuse(g)); len(report.Warnings()) > 0 {
				t.Error(report)
			}
		})
	}
}

func TestAWeightOfTwoCostsIsWarnedOf(t *testing.T) {
	for way, differentiate := range map[string]func(*G.Node, ...*G.Node) (G.Nodes, error){"G.Grad": G.Grad, "ops.Grad": ops.Grad} {
		g := G.NewGraph()
		w := variable(g, f64(1, 2))
		for _, head := range []*G.Node{variable(g, f64(3, 4)), variable(g, f64(5, 6))} {
			get(differentiate(must(G.Sum(must(G.HadamardProd(must(G.Tanh(w)), head)))), w, head))
		}
		warnings := get(ops.Fuse(g)).Warnings()
		if warned := len(warnings) == 1 && warnings[0].Node == w; warned != (way == "G.Grad") {
			t.Errorf("after %s: %v", way, warnings)
		}
	}
}
