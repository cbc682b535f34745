package graph

import (
	"errors"
	"fmt"
	"hash"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// These programs were written for stock Gorgonia, and then got their call of ops.Fuse.

// classifier has what a rewrite adds nodes for: a slice of a variable, a slice of a result, a batch norm and a dropout.
type classifier struct {
	g, forward                                *G.ExprGraph
	batch, hidden, dropped, logits, predicted *G.Node
	cost                                      *G.Node
	weights                                   G.Nodes
	norm                                      *G.BatchNormOp
}

func newClassifier(dropout float64) *classifier {
	g := G.NewGraph()
	c := &classifier{g: g}
	weight := func(shape ...int) *G.Node {
		c.weights = append(c.weights, variable(g, uniform(uint64(len(c.weights)), -1, 1, shape...)))
		return c.weights[len(c.weights)-1]
	}
	c.batch = must(G.Slice(variable(g, uniform(10, -1, 1, 24, 5)), G.S(0, 8)))
	normed, _, _, norm, err := G.BatchNorm(must(G.Mul(c.batch, weight(5, 12))), weight(1, 12), weight(1, 12), 0.5, 1e-5)
	c.hidden, c.norm = must(G.Tanh(get(normed, err))), norm
	if c.dropped = c.hidden; dropout > 0 {
		c.dropped = must(G.Dropout(c.hidden, dropout))
	}
	half := must(G.Slice(must(G.Reshape(c.dropped, tensor.Shape{8, 2, 6})), nil, G.S(1)))
	c.logits = must(G.BroadcastAdd(must(G.Mul(half, weight(6, 3))), weight(1, 3), nil, []byte{0}))
	c.predicted = must(G.SoftMax(c.logits))
	c.cost = must(G.Neg(must(G.Mean(must(G.HadamardProd(must(G.Log(c.predicted)), variable(g, uniform(11, 0, 1, 8, 3))))))))
	return c
}

func (c *classifier) differentiated() *classifier {
	c.forward = c.g.SubgraphRoots(c.cost)
	get(G.Grad(c.cost, c.weights...))
	return c
}

// replaced returns the model after a run in which every node has kept its value.
func replaced(t *testing.T, opts ...G.VMOpt) *classifier {
	c := newClassifier(0).differentiated()
	get(ops.Replace(c.g, ops.Keep(c.hidden)))
	run(t, c.g, opts...)
	return c
}

func zeros(v G.Value) (count int) {
	for _, x := range floats(v) {
		if x == 0 {
			count++
		}
	}
	return count
}

// notKept checks the placeholder of a node, as it is printed and as its data is used.
func notKept(t *testing.T, n *G.Node) {
	t.Helper()
	names := func(message string) {
		t.Helper()
		if !strings.Contains(message, "ops.Keep") || !strings.Contains(message, fmt.Sprint("#", n.ID(), " ")) {
			t.Errorf("got %q, which does not name node %d and ops.Keep", message, n.ID())
		}
	}
	names(fmt.Sprint(n.Value()))
	names(fmt.Sprint(n.Value().Data()))
	fails(t, n.Value().Data().(error), ops.ErrReleased)
	defer func() { names(fmt.Sprint(recover())) }()
	_ = n.Value().Data().([]float64)
}

func TestASubgraphTakenBeforeFuseRuns(t *testing.T) {
	want := replaced(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		c := newClassifier(0)
		forward := c.g.SubgraphRoots(c.predicted)
		gradients := get(G.Grad(c.cost, c.weights...))
		backward := c.g.SubgraphRoots(append(gradients, c.cost)...)
		rewrite(c.g)
		run(t, forward)
		near(t, c.predicted.Value(), floats(want.predicted.Value()), 1e-13)
		run(t, c.g)
		run(t, backward)
		for i, gradient := range gradients {
			near(t, gradient.Value(), floats(want.weights[i].Deriv().Value()), 1e-12)
		}
	})
}

func TestASubgraphTakenBeforeFuseDrawsOneMaskForEachRun(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, allOnes(200))
		y := must(G.Dropout(x, 0.5))
		gradient := get(G.Grad(must(G.Sum(must(G.Square(y)))), x))[0]
		sub := g.SubgraphRoots(y, gradient)
		rewrite(g, ops.Keep(y))
		rerun, masks := machine(t, sub), map[string]bool{}
		for range 3 {
			ok(t, rerun())
			masks[fmt.Sprint(floats(y.Value()))] = true
			for i, kept := range floats(y.Value()) {
				equal(t, f64(floats(gradient.Value())[i]), 4*kept)
			}
		}
		if len(masks) != 3 {
			t.Errorf("three runs drew %d masks", len(masks))
		}
	})
}

func TestASubgraphTakenBeforeFuseHasTheRepairs(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		wide, narrow := variable(g, f64(-3, 4)), variable(g, dense([]float32{10, 20}))
		norm, tenth := must(G.Norm(wide, 0, 1)), must(G.Mul(wide, G.NewConstant(0.5)))
		retyped := must(G.Mul(narrow, G.NewConstant(float32(0.5))))
		row := must(G.Slice(variable(g, views(3, 2)["slice of transpose"]), G.S(1)))
		sub := g.SubgraphRoots(norm, tenth, retyped, row)
		rewrite(g)
		run(t, sub)
		equal(t, norm.Value(), 7)
		equal(t, retyped.Value(), 5, 10)
		equal(t, row.Value(), floats(packed(views(3, 2)["slice of transpose"]))[2:4]...)
	})
}

func TestAnOlderSubgraphOfRebuiltGradientsRunsOrSaysWhy(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		w := variable(g, f64(0, 0))
		p := must(G.Sigmoid(must(G.Neg(w))))
		cost := must(G.Sum(must(G.BinaryXent(p, variable(g, f64(1, 0))))))
		gradient := get(G.Grad(cost, w))[0]
		forward, backward := g.SubgraphRoots(cost), g.SubgraphRoots(cost, gradient)
		rewrite(g)
		run(t, forward)
		near(t, cost.Value(), []float64{2 * math.Ln2}, 1e-15)
		if err := tryRun(backward); err != nil {
			if !strings.Contains(err.Error(), "take it again") {
				t.Fatal(err)
			}
			run(t, g.SubgraphRoots(cost, gradient))
		}
		equal(t, gradient.Value(), 0.5, -0.5)
	})
}

func TestPredictionsAndNamedNodesReadAsWithStock(t *testing.T) {
	want := replaced(t)
	everywhere(t, func(t *testing.T, d device) {
		c := newClassifier(0)
		G.WithName("hidden")(c.hidden)
		get(ops.Fuse(c.differentiated().g, d.on()))
		d.move(t, c.weights...)
		solver := ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(1)))
		rerun := machine(t, c.g, G.BindDualValues(c.weights...), ops.ShortTape())
		var first [][3]G.Value
		for range 4 {
			ok(t, rerun())
			ok(t, solver.Step(G.NodesToValueGrads(c.weights)))
			first = append(first, [3]G.Value{c.hidden.Value(), c.logits.Value(), c.predicted.Value()})
		}
		for i, n := range []*G.Node{want.hidden, want.logits, want.predicted} {
			near(t, first[0][i].(*tensor.Dense), floats(n.Value()), 1e-12)
			if fmt.Sprint(floats(first[3][i].(*tensor.Dense))) == fmt.Sprint(floats(first[2][i])) {
				t.Errorf("value %d has not changed in a step", i)
			}
		}
	})
}

func TestThePredictionOfEachUsualLossIsKept(t *testing.T) {
	squaredError := func(y, labels *G.Node) *G.Node { return must(G.Mean(must(G.Square(must(G.Sub(y, labels)))))) }
	logLoss := func(p, labels *G.Node) *G.Node { return must(G.Sum(must(G.HadamardProd(must(G.Log(p)), labels)))) }
	same := func(y *G.Node) (*G.Node, error) { return y, nil }
	byHand := func(y *G.Node) (*G.Node, error) {
		e := must(G.Exp(y))
		return G.BroadcastHadamardDiv(e, must(G.Reshape(must(G.Sum(e, 1)), tensor.Shape{4, 1})), nil, []byte{1})
	}
	for name, model := range map[string]struct {
		activate func(*G.Node) (*G.Node, error)
		loss     func(y, labels *G.Node) *G.Node
	}{
		"regression":      {same, squaredError},
		"tanh":            {G.Tanh, squaredError},
		"binary":          {G.Sigmoid, func(p, labels *G.Node) *G.Node { return must(G.Mean(must(G.BinaryXent(p, labels)))) }},
		"softmax by hand": {byHand, logLoss},
		"no labels":       {G.Tanh, func(y, _ *G.Node) *G.Node { return must(G.Mean(must(G.Square(y)))) }},
	} {
		for _, trained := range []bool{true, false} {
			t.Run(fmt.Sprint(name, trained), func(t *testing.T) {
				build := func(rewrite func(*G.ExprGraph, ...ops.Option) (ops.Report, error), keep bool) (hidden, logits, y *G.Node) {
					g := G.NewGraph()
					x, v, w := variable(g, uniform(1, -1, 1, 4, 3)), variable(g, uniform(2, -1, 1, 3, 5)), variable(g, uniform(3, -1, 1, 5, 2))
					hidden = must(G.Tanh(must(G.Mul(x, v))))
					logits = must(G.Mul(hidden, w))
					y = must(model.activate(logits))
					if cost := model.loss(y, variable(g, uniform(4, 0, 1, 4, 2))); trained {
						get(G.Grad(cost, v, w))
					}
					get(rewrite(g, ops.Keep(map[bool]G.Nodes{true: {y}}[keep]...)))
					run(t, g)
					return hidden, logits, y
				}
				_, wantLogits, want := build(ops.Replace, true)
				hidden, logits, y := build(ops.Fuse, false)
				equal(t, y.Value(), floats(want.Value())...)
				equal(t, logits.Value(), floats(wantLogits.Value())...)
				notKept(t, hidden)
			})
		}
	}
}

func TestANodeThatLeftTheGraphNamesKeep(t *testing.T) {
	for _, opts := range [][]G.VMOpt{nil, {G.TraceExec()}} {
		g := G.NewGraph()
		square := must(G.Square(variable(g, f64(3))))
		must(G.Sqrt(must(G.Add(square, must(G.Square(variable(g, f64(4))))))))
		get(ops.Fuse(g))
		run(t, g)
		notKept(t, square)
		run(t, g.SubgraphRoots(square), opts...)
		equal(t, square.Value(), 9)
	}
}

func TestEachMachineKeepsItsMode(t *testing.T) {
	evaluators := map[string]func(*classifier, *G.ExprGraph) *G.ExprGraph{
		"whole":          func(c *classifier, _ *G.ExprGraph) *G.ExprGraph { return c.g },
		"subgraph":       func(c *classifier, _ *G.ExprGraph) *G.ExprGraph { return c.g.SubgraphRoots(c.predicted) },
		"older subgraph": func(_ *classifier, older *G.ExprGraph) *G.ExprGraph { return older },
	}
	for name, graphOf := range evaluators {
		for _, evaluatorFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, evaluatorFirst), func(t *testing.T) {
				afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
					c := newClassifier(0.5)
					older := c.g.SubgraphRoots(c.predicted)
					rewrite(c.differentiated().g, ops.Keep(c.dropped))
					var train, evaluate func() error
					if evaluatorFirst {
						evaluate, train = machine(t, graphOf(c, older), G.EvalMode()), machine(t, c.g, ops.ShortTape())
					} else {
						train, evaluate = machine(t, c.g, ops.ShortTape()), machine(t, graphOf(c, older), G.EvalMode())
					}
					for range 3 {
						c.runsIn(t, true, train)
						c.runsIn(t, false, evaluate)
					}
				})
			})
		}
	}
}

// runsIn checks that a run drops values and moves the statistics, or does neither.
func (c *classifier) runsIn(t *testing.T, training bool, rerun func() error) {
	t.Helper()
	mean, _ := c.norm.Stats()
	before := fmt.Sprint(floats(mean))
	ok(t, rerun())
	if drops, moves := zeros(c.dropped.Value()) > 0, fmt.Sprint(floats(mean)) != before; drops != training || moves != training {
		t.Fatalf("training is %v, but dropping is %v and moving the statistics %v", training, drops, moves)
	}
}

func TestOtherKindsOfMachineLeaveATapesModeAlone(t *testing.T) {
	needLisp(t)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		c := newClassifier(0.5).differentiated()
		rewrite(c.g, ops.Keep(c.dropped))
		train := machine(t, c.g)
		lisp := G.NewLispMachine(c.g, G.EvalMode(), G.ExecuteFwdOnly())
		c.runsIn(t, true, train)
		c.runsIn(t, false, lisp.RunAll)
		c.runsIn(t, false, G.NewLispMachine(c.g.SubgraphRoots(c.predicted), G.EvalMode(), G.ExecuteFwdOnly()).RunAll)
		c.runsIn(t, true, train)
		run(t, c.g.Clone().(*G.ExprGraph), G.EvalMode())
		c.runsIn(t, true, train)

		lisp = G.NewLispMachine(c.g, G.ExecuteFwdOnly())
		c.runsIn(t, false, machine(t, c.g, G.EvalMode()))
		c.runsIn(t, true, lisp.RunAll)
	})
}

func TestTheCloneOfASubgraphHasItsOwnMode(t *testing.T) {
	needLisp(t)
	g := G.NewGraph()
	y := must(G.Dropout(must(G.Slice(must(G.Neg(variable(g, allOnes(2, 100)))), G.S(0))), 0.5))
	G.WithName("y")(y)
	get(ops.Fuse(g))
	run(t, g)
	clone := g.SubgraphRoots(y).Clone().(*G.ExprGraph)
	train, evaluate := machine(t, g), machine(t, clone, G.EvalMode())
	ok(t, errors.Join(train(), evaluate()))
	if zeros(y.Value()) == 0 || zeros(clone.ByName("y")[0].Value()) > 0 {
		t.Errorf("training gives %v, and evaluating %v", y.Value(), clone.ByName("y")[0].Value())
	}
}

func TestOurOwnLayersKeepEachMachinesMode(t *testing.T) {
	g := G.NewGraph()
	y := must(ops.Dropout(variable(g, allOnes(100)), 0.5))
	train, evaluate := machine(t, g), machine(t, g, G.EvalMode())
	for rerun, training := range map[*func() error]bool{&train: true, &evaluate: false} {
		if ok(t, (*rerun)()); zeros(y.Value()) > 0 != training {
			t.Errorf("training is %v, and the result %v", training, y.Value())
		}
	}
}

func TestTheLayersOfACloneAndThoseAddedToItFollowItsMachine(t *testing.T) {
	g := G.NewGraph()
	G.WithName("cloned")(must(ops.Dropout(must(ops.Div(variable(g, allOnes(100)), ops.Scalar(g, 1))), 0.5)))
	clone := g.Clone().(*G.ExprGraph)
	results := append(clone.ByName("cloned"), must(ops.Dropout(variable(clone, allOnes(100)), 0.5)))
	for _, training := range []bool{false, true, false} {
		opts := map[bool][]G.VMOpt{false: {G.EvalMode()}}
		rerun := machine(t, clone, opts[training]...)
		run(t, g, opts[!training]...)
		ok(t, rerun())
		for _, y := range results {
			if zeros(y.Value()) > 0 != training {
				t.Errorf("training is %v, and %s is %v", training, y.Name(), y.Value())
			}
		}
	}
}

func TestMachinesOfOneProgramHaveTheLastOnesMode(t *testing.T) {
	c := newClassifier(0.5).differentiated()
	get(ops.Fuse(c.g, ops.Keep(c.dropped)))
	program, registers, err := G.Compile(c.g)
	ok(t, err)
	c.runsIn(t, false, machine(t, c.g, G.WithPrecompiled(program, registers), G.EvalMode()))
	c.runsIn(t, true, machine(t, c.g, G.WithPrecompiled(program, registers)))
	c.runsIn(t, false, machine(t, c.g, G.WithPrecompiled(program, registers), G.EvalMode()))
}

func TestProgramsThatAreCompiledFirstGetTheirMachinesLater(t *testing.T) {
	needLisp(t)
	g := G.NewGraph()
	w := variable(g, allOnes(100))
	y := must(G.Dropout(w, 0.5))
	gradient := get(G.Grad(must(G.Sum(must(G.BinaryXent(must(G.Sigmoid(y)), variable(g, allOnes(100)))))), w))[0]
	get(ops.Fuse(g, ops.Keep(y)))
	whole, registers, err := G.Compile(g)
	_, _, errOfPart := G.CompileFunction(g, G.Nodes{w}, G.Nodes{gradient})
	ok(t, errors.Join(err, errOfPart, G.NewLispMachine(g, G.EvalMode(), G.ExecuteFwdOnly()).RunAll()))
	same(t, y.Value(), allOnes(100))
	if run(t, g, G.WithPrecompiled(whole, registers), G.TraceExec()); zeros(y.Value()) == 0 {
		t.Error("a machine that trains has dropped nothing")
	}
}

func TestMachinesAreMadeAtOnceOnAGraphOfOurOpsAndItsClone(t *testing.T) {
	g := G.NewGraph()
	y := must(ops.Dropout(must(ops.Div(variable(g, allOnes(100)), ops.Scalar(g, 1))), 0.5))
	G.WithName("y")(y)
	var all sync.WaitGroup
	for _, g := range []*G.ExprGraph{g, g.Clone().(*G.ExprGraph)} {
		all.Go(func() {
			for i := range 40 {
				opts := [][]G.VMOpt{nil, {G.EvalMode()}}[i%2]
				if err := tryRun(g, opts...); err != nil || zeros(g.ByName("y")[0].Value()) > 0 != (opts == nil) {
					t.Errorf("run %d is in the wrong mode: %v", i, err)
				}
			}
		})
	}
	all.Wait()
}

func TestMovingSlicesCompilesNothingNew(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	g := G.NewGraph()
	table := variable(g, counting(50, 2))
	row, computed := must(G.Slice(table, G.S(0))), must(G.Slice(must(G.Neg(table)), G.S(0)))
	cost := must(G.Sum(must(G.HadamardProd(row, computed))))
	gradient := get(G.Grad(cost, table))[0]
	get(ops.Fuse(g, d.on()))
	_ = g.ToDot()
	rerun, warm := machine(t, g), 0
	for i := range 50 {
		ok(t, G.UnsafeLet(row, G.S(i)))
		ok(t, G.UnsafeLet(computed, G.S(i)))
		ok(t, rerun())
		a, b := float64(2*i+1), float64(2*i+2)
		equal(t, cost.Value(), -a*a-b*b)
		equal(t, f64(floats(gradient.Value())[2*i:][:2]...), -2*a, -2*b)
		if i == 5 {
			warm = d.fake.Counts().Captures
		}
	}
	if counts := d.fake.Counts(); counts.Captures != warm || counts.Replays < 40 {
		t.Errorf("the counts are %+v, after %d captures in the first runs", counts, warm)
	}
}

func TestMachinesAreMadeOnAGraphAndItsClonesAtOnce(t *testing.T) {
	want := floats(replaced(t, G.EvalMode()).cost.Value())
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		c := newClassifier(0).differentiated()
		G.WithName("cost")(c.cost)
		rewrite(c.g)
		graphs := []*G.ExprGraph{c.g, nil, nil}
		var all sync.WaitGroup
		for i := range graphs[1:] {
			all.Go(func() { graphs[1+i] = c.g.Clone().(*G.ExprGraph) })
		}
		all.Wait()
		for _, g := range append(graphs, graphs[1].Clone().(*G.ExprGraph)) {
			all.Go(func() {
				for range 20 {
					if err := tryRun(g, G.EvalMode()); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		for _, g := range graphs {
			near(t, g.ByName("cost")[0].Value(), want, 1e-12)
		}
	})
}

func TestAnyMachineCanFollowAFusedRun(t *testing.T) {
	want := floats(replaced(t).cost.Value())
	followers := map[string]func(*testing.T, *classifier) *G.ExprGraph{
		"trace": func(t *testing.T, c *classifier) *G.ExprGraph { run(t, c.g, G.TraceExec()); return c.g },
		"trace of a few": func(t *testing.T, c *classifier) *G.ExprGraph {
			return c.traced(t, c.g, G.WithWatchlist(c.batch, c.hidden))
		},
		"trace of subgraph":      func(t *testing.T, c *classifier) *G.ExprGraph { return c.traced(t, c.g.SubgraphRoots(c.cost)) },
		"trace of clone":         func(t *testing.T, c *classifier) *G.ExprGraph { return c.traced(t, c.g.Clone().(*G.ExprGraph)) },
		"Lisp":                   func(t *testing.T, c *classifier) *G.ExprGraph { return runLisp(t, c.g) },
		"Lisp on subgraph":       func(t *testing.T, c *classifier) *G.ExprGraph { return runLisp(t, c.g.SubgraphRoots(c.cost)) },
		"Lisp on older subgraph": func(t *testing.T, c *classifier) *G.ExprGraph { return runLisp(t, c.forward) },
		"Lisp on clone":          func(t *testing.T, c *classifier) *G.ExprGraph { return runLisp(t, c.g.Clone().(*G.ExprGraph)) },
	}
	for name, follow := range followers {
		for _, fail := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " after failing ", fail), func(t *testing.T) {
				everywhere(t, func(t *testing.T, d device) {
					c, failing := newClassifier(0).differentiated(), false
					G.WithName("cost")(c.cost)
					must(G.ApplyOp(failsWhen{&failing}, c.cost))
					get(ops.Fuse(c.g, d.on()))
					vm := warmMachine(t, c.g)
					vm.Reset()
					if failing = fail; (vm.RunAll() != nil) != fail {
						t.Fatal("the run has not ended as planned")
					}
					failing = false
					near(t, follow(t, c).ByName("cost")[0].Value(), want, 1e-12)
					runAgain(t, vm)
					near(t, c.cost.Value(), want, 1e-12)
				})
			})
		}
	}
}

func (*classifier) traced(t *testing.T, g *G.ExprGraph, opts ...G.VMOpt) *G.ExprGraph {
	run(t, g, append(opts, G.TraceExec())...)
	return g
}

func runLisp(t *testing.T, g *G.ExprGraph) *G.ExprGraph {
	needLisp(t)
	ok(t, G.NewLispMachine(g, G.ExecuteFwdOnly()).RunAll())
	return g
}

// failsWhen is a user's op on a scalar.
type failsWhen struct{ set *bool }

func (failsWhen) Arity() int                                     { return 1 }
func (failsWhen) Type() hm.Type                                  { return hm.NewFnType(G.Float64, G.Float64) }
func (failsWhen) InferShape(...G.DimSizer) (tensor.Shape, error) { return tensor.ScalarShape(), nil }
func (failsWhen) ReturnsPtr() bool                               { return false }
func (failsWhen) CallsExtern() bool                              { return false }
func (failsWhen) OverwritesInput() int                           { return -1 }
func (f failsWhen) WriteHash(h hash.Hash)                        { _, _ = h.Write([]byte(f.String())) }
func (failsWhen) Hashcode() uint32                               { return 1 }
func (failsWhen) String() string                                 { return "fails when" }

func (f failsWhen) Do(...G.Value) (G.Value, error) {
	if *f.set {
		return nil, errors.New("planned")
	}
	return G.NewF64(0), nil
}
