package graph

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/ops"
)

var background = context.Background()

func call(t failer, f *ops.Function, inputs ...tensor.Tensor) tensor.Tensor {
	t.Helper()
	outputs, err := f.Run(background, inputs...)
	ok(t, err)
	return outputs[0]
}

func failsNaming(t *testing.T, err, kind error, words string) {
	t.Helper()
	if fails(t, err, kind); !strings.Contains(err.Error(), words) {
		t.Fatalf("the error %q lacks %q", err, words)
	}
}

// frozenOrNot runs a test everywhere, with and without ops.Frozen.
func frozenOrNot(t *testing.T, test func(t *testing.T, d device, opts ...ops.Option)) {
	everywhere(t, func(t *testing.T, d device) {
		t.Run("live", func(t *testing.T) { test(t, d, d.on()) })
		t.Run("frozen", func(t *testing.T) { test(t, d, d.on(), ops.Frozen()) })
	})
}

// affine builds x w + 1 for any batch.
func affine(w tensor.Tensor) func(*G.ExprGraph, ...*G.Node) (G.Nodes, error) {
	return func(g *G.ExprGraph, x ...*G.Node) (G.Nodes, error) {
		return G.Nodes{must(G.Add(must(G.Mul(x[0], variable(g, w))), G.NewConstant(1.0)))}, nil
	}
}

func TestAFunctionPredictsAsAMachineThatEvaluates(t *testing.T) {
	for _, config := range []workloads.Config{
		workloads.MLP{Batch: 3, Widths: []int{7, 40, 5}},
		workloads.ConvNet{Batch: 2, Side: 8, Channels: 4, Classes: 3, Dropout: 0.5},
		workloads.LSTM{Batch: 5, Steps: 4, Features: 7, Width: 10, Classes: 3},
		workloads.Transformer{Batch: 2, Tokens: 5, Width: 8, Heads: 2, Layers: 2, Vocabulary: 11},
		workloads.Encoder{Batch: 2, Tokens: 5, Width: 8, Heads: 2, Layers: 2, Classes: 3},
	} {
		t.Run(fmt.Sprintf("%T", config), func(t *testing.T) {
			frozenOrNot(t, func(t *testing.T, d device, opts ...ops.Option) {
				w := get(workloads.New(config))
				get(ops.Fuse(w.Graph, d.on(), ops.Keep(w.Logits)))
				d.move(t, w.Weights...)
				trainer := w.Trainer(ops.FuseSolver(G.NewAdamSolver()))
				defer trainer.Close()
				for range 3 {
					get(trainer.Step())
				}
				f, x := get(ops.Compile(w.Inputs[:1], G.Nodes{w.Logits}, opts...)), w.Inputs[0].Value().(tensor.Tensor)
				run(t, w.Graph, G.EvalMode())
				for range 4 { // enough for replays
					near(t, call(t, f, x), floats(w.Logits.Value()), 1e-5)
				}
			})
		})
	}
}

func TestCompileLeavesTheGraphAsItIs(t *testing.T) {
	for _, fused := range []bool{false, true} {
		var losses [2][]float32
		for compiles := range 2 {
			w := get(workloads.New(workloads.ConvNet{Batch: 2, Side: 8, Channels: 4, Classes: 3, Dropout: 0.5}))
			compile := func() {
				before := fmt.Sprint(w.Graph.AllNodes())
				call(t, get(ops.Compile(w.Inputs[:1], G.Nodes{w.Logits})), w.Batches[1][0])
				if fmt.Sprint(w.Graph.AllNodes()) != before {
					t.Fatal("the nodes have changed")
				}
			}
			if compiles == 1 && !fused {
				compile()
			}
			get(ops.Fuse(w.Graph, ops.Seed(3)))
			trainer := w.Trainer(ops.FuseSolver(G.NewAdamSolver()))
			defer trainer.Close()
			for range 3 {
				if losses[compiles] = append(losses[compiles], get(trainer.Step())); compiles == 1 && fused {
					compile()
				}
			}
		}
		if !slices.Equal(losses[0], losses[1]) {
			t.Errorf("the losses are %v", losses)
		}
	}
}

func TestAFunctionFollowsItsWeightsUnlessFrozen(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g, weights, input := G.NewGraph(), dense([]float64{1, 2, 3, 4}, 2, 2), dense([]float64{1, 1}, 1, 2)
		x, w := variable(g, input), variable(g, weights)
		y := G.Nodes{must(G.Mul(x, w))}
		live, frozen := get(ops.Compile(G.Nodes{x}, y, d.on())), get(ops.Compile(G.Nodes{x}, y, d.on(), ops.Frozen()))
		expect := func(want ...float64) {
			t.Helper()
			equal(t, call(t, live, input), want...)
			equal(t, call(t, frozen, input), 4, 6)
		}
		weights.Float64s()[0] = 11
		expect(14, 6)
		ok(t, weights.T())
		expect(13, 7)
		ok(t, G.Let(w, dense([]float64{5, 6, 7, 8}, 2, 2)))
		expect(12, 14)
		d.move(t, w)
		expect(12, 14)
		ok(t, w.Value().(tensor.Tensor).SetAt(0.0, 0, 0))
		expect(7, 14)
	})
}

func TestJITGivesAllShapesTheSameFrozenWeights(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		w := dense([]float64{1, 2, 3, 4}, 2, 2)
		f := ops.JIT(affine(w), d.on(), ops.Frozen())
		equal(t, call(t, f, allOnes(1, 2)), 5, 7)
		w.Float64s()[0] = 100
		runtime.GC()
		equal(t, call(t, f, allOnes(2, 2)), 5, 7, 5, 7)
	})
}

func TestShapesShareTheWeightsOnADevice(t *testing.T) {
	for name, opt := range map[string]ops.Option{"frozen": ops.Frozen(), "moved": ops.Skip()} {
		d, w := fakeDevice(t, 1<<30), uniform(1, -1, 1, 256, 256)
		if name == "moved" {
			moved := variable(G.NewGraph(), w)
			d.move(t, moved)
			t.Cleanup(func() { runtime.KeepAlive(moved) }) // its device tensor goes with it
		}
		f := ops.JIT(affine(w), d.on(), opt)
		for batch := 1; batch < 9; batch++ {
			call(t, f, allOnes(batch, 256))
		}
		if up := d.fake.Counts().BytesUp; up > 3*int(w.MemSize())/2 {
			t.Errorf("%s: %d bytes went up for a weight of %d", name, up, w.MemSize())
		}
	}
}

func TestShapesShareTheWeightsOnTheHost(t *testing.T) {
	long(t)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	model := &workloads.Served{Config: func(s []int) workloads.Config {
		return workloads.ConvNet{Batch: s[0], Side: 8, Channels: 128, Classes: 1000}
	}}
	f := ops.JIT(model.Build, ops.Frozen(), ops.Threads(1))
	call(t, f, workloads.Input(12, 3, 8, 8))
	before := heap()
	for batch := 1; batch < 12; batch++ {
		call(t, f, workloads.Input(batch, 3, 8, 8))
	}
	if grown := heap() - before; grown > 1<<20 {
		t.Errorf("11 more shapes take %d bytes, where the weights have 6 million", grown)
	}
	runtime.KeepAlive(f)
}

func TestManyCallersWithManyShapes(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, _ device, opts ...ops.Option) {
		for _, example := range [][]int{{6, 16}, {3, 8, 8}} {
			model, builds := &workloads.Served{Config: func(s []int) workloads.Config {
				if len(s) == 4 {
					return workloads.ConvNet{Batch: s[0], Side: 8, Channels: 8, Classes: 3}
				}
				return workloads.Encoder{Batch: s[0], Tokens: s[1], Width: 16, Heads: 2, Layers: 1, Classes: 3}
			}}, 0
			f := ops.JIT(func(g *G.ExprGraph, x ...*G.Node) (G.Nodes, error) { builds++; return model.Build(g, x...) }, opts...)
			want := floats(call(t, ops.JIT(model.Build), workloads.Input(append([]int{5}, example...)...)))
			var callers sync.WaitGroup
			for caller := range 8 {
				callers.Go(func() {
					for i := range 20 {
						batch := 1 + (caller+i)%5
						near(reporter{t}, call(reporter{t}, f, workloads.Input(append([]int{batch}, example...)...)), want[:3*batch], 1e-4)
					}
				})
			}
			if callers.Wait(); builds != 5 {
				t.Errorf("5 shapes were built %d times", builds)
			}
		}
	})
}

// reporter fails a test from another goroutine.
type reporter struct{ *testing.T }

func (r reporter) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// hostOp is a user's op that gives its operand, once it has called a function.
type hostOp struct {
	private.Stub
	do func() error
}

func (hostOp) Arity() int    { return 1 }
func (hostOp) Type() hm.Type { return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('a')) }

func (hostOp) InferShape(in ...G.DimSizer) (tensor.Shape, error) {
	return in[0].(tensor.Shape).Clone(), nil
}
func (op hostOp) Do(in ...G.Value) (G.Value, error) { return in[0], op.do() }

func through(x *G.Node, do func() error) *G.Node { return must(G.ApplyOp(hostOp{"host op", do}, x)) }

func TestRunsThatOverlapOnADeviceHaveStreamsOfTheirOwn(t *testing.T) {
	d, g, entered, leave := fakeDevice(t, 1<<20), G.NewGraph(), make(chan bool, 2), make(chan bool)
	x := variable(g, f64(1, 2))
	f := get(ops.Compile(G.Nodes{x}, G.Nodes{through(must(G.Neg(x)), func() error { entered <- true; <-leave; return nil })}, d.on()))
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() { equal(reporter{t}, call(reporter{t}, f, f64(3, 4)), -3, -4) })
	}
	<-entered
	for deadline := time.Now().Add(time.Minute); d.fake.Counts().Streams < 2; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("both runs have one stream")
			break
		}
	}
	close(leave)
	callers.Wait()
}

func TestAFunctionRunsOtherOpsOnTheHost(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, _ device, opts ...ops.Option) {
		g, failure := G.NewGraph(), error(nil)
		x, w, do := variable(g, f64(1, 2)), variable(g, f64(10, 20)), func() error { return failure }
		square := must(G.Square(x))
		sum := must(G.Add(through(through(square, do), do), must(G.Add(square, through(w, do)))))
		f := get(ops.Compile(G.Nodes{x}, G.Nodes{sum, square, x, w, sum}, opts...))
		failure = io.EOF
		_, err := f.Run(background, f64(3, 4))
		failsNaming(t, err, io.EOF, "host op")
		failure = nil
		for i, got := range get(f.Run(background, f64(3, 4))) {
			equal(t, got, [][]float64{{28, 52}, {9, 16}, {3, 4}, {10, 20}, {28, 52}}[i]...)
		}
	})
}

func TestAFunctionOfInnerNodesAndGradients(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, d device, opts ...ops.Option) {
		g := G.NewGraph()
		x := variable(g, f64(1, 2))
		square := must(G.Square(x))
		cost := must(G.Sum(must(G.Cube(square))))
		gradient := get(G.Grad(cost, x))
		for range 2 {
			equal(t, call(t, get(ops.Compile(G.Nodes{square}, G.Nodes{cost}, opts...)), f64(2, 3)), 35)
			equal(t, call(t, get(ops.Compile(G.Nodes{x}, gradient, opts...)), f64(2, 1)), 192, 6)
			get(ops.Fuse(g, d.on()))
		}
	})
}

func TestAFunctionTakesTensorsAsUsersHaveThem(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, d device, opts ...ops.Option) {
		f, wide := ops.JIT(affine(dense([]float64{1, 2, 3, 4}, 2, 2)), opts...), dense([]float64{1, 2, 9, 3, 4, 9}, 2, 3)
		transposed := dense([]float64{1, 3, 2, 4}, 2, 2)
		ok(t, transposed.T())
		inputs := []tensor.Tensor{get(wide.Slice(nil, G.S(0, 2))), transposed}
		if d.Device != nil {
			inputs = append(inputs, d.upload(transposed))
			equal(t, call(t, ops.JIT(affine(allOnes(2, 2))), inputs[2]), 4, 4, 8, 8)
		}
		for _, x := range inputs {
			equal(t, call(t, f, x), 8, 11, 16, 23)
			equal(t, x, 1, 2, 3, 4)
		}
		negate := ops.JIT(func(_ *G.ExprGraph, x ...*G.Node) (G.Nodes, error) { return G.Nodes{must(G.Neg(x[0]))}, nil }, opts...)
		equal(t, call(t, negate, uniform(0, 0, 1, 0, 2)))
		equal(t, call(t, negate, tensor.New(tensor.FromScalar(2.0))), -2)
	})
}

func TestAWrongInputIsNamedAndTheNextCallWorks(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, d device, opts ...ops.Option) {
		g := G.NewGraph()
		ids := G.NewVector(g, G.Int, G.WithShape(2), G.WithName("ids"))
		f := get(ops.Compile(G.Nodes{ids}, G.Nodes{must(G.ByIndices(variable(g, f64(5, 6, 7)), ids, 0))}, opts...))
		type wrong struct {
			inputs []tensor.Tensor
			kind   error
			words  string
		}
		cases := []wrong{
			{nil, ops.ErrArgument, "0 inputs, not 1"},
			{[]tensor.Tensor{nil}, ops.ErrArgument, "input 0 (ids)"},
			{[]tensor.Tensor{(*tensor.Dense)(nil)}, ops.ErrArgument, "input 0 (ids)"},
			{[]tensor.Tensor{f64(1, 2)}, ops.ErrDtype, "input 0 (ids)"},
			{[]tensor.Tensor{dense([]int{1, 2, 0})}, ops.ErrShape, "input 0 (ids)"},
			{[]tensor.Tensor{dense([]int{1, 3})}, ops.ErrRange, "by_indices"},
		}
		if d.Device != nil {
			freed := d.upload(dense([]int{1, 2}))
			freed.Free()
			cases = append(cases, wrong{[]tensor.Tensor{freed}, ops.ErrReleased, "input 0 (ids)"})
		}
		for _, c := range cases {
			_, err := f.Run(background, c.inputs...)
			failsNaming(t, err, c.kind, c.words)
			equal(t, call(t, f, dense([]int{2, 0})), 7, 5)
		}
	})
}

func TestABuildThatFailsIsAnError(t *testing.T) {
	f := ops.JIT(affine(allOnes(2, 2)))
	for _, inputs := range [][]tensor.Tensor{{allOnes(1, 3)}, nil} {
		if _, err := f.Run(background, inputs...); err == nil || !strings.Contains(err.Error(), "building for inputs of [") {
			t.Errorf("got %v", err)
		}
		equal(t, call(t, f, allOnes(1, 2)), 3, 3)
	}
	for _, f := range []*ops.Function{
		nil, new(ops.Function), ops.JIT(nil), ops.JIT(affine(allOnes(2, 2)), ops.Threads(0)), ops.JIT(affine(allOnes(2, 2)), ops.ReuseBuffers()),
		ops.JIT(func(*G.ExprGraph, ...*G.Node) (G.Nodes, error) { return nil, nil }),
		ops.JIT(func(*G.ExprGraph, ...*G.Node) (G.Nodes, error) { return G.Nodes{nil}, nil }),
		ops.JIT(func(*G.ExprGraph, ...*G.Node) (G.Nodes, error) { runtime.Goexit(); return nil, nil }),
	} {
		_, err := f.Run(background, allOnes(1, 2))
		fails(t, err, ops.ErrArgument)
	}
}

func TestCompileRefusesWhatItCannotRun(t *testing.T) {
	g := G.NewGraph()
	x, unbound := variable(g, f64(1, 2)), G.NewVector(g, G.Float64, G.WithShape(2), G.WithName("labels"))
	for words, compile := range map[string]func() (*ops.Function, error){
		"labels":           func() (*ops.Function, error) { return ops.Compile(G.Nodes{x}, G.Nodes{must(G.Add(x, unbound))}) },
		"twice":            func() (*ops.Function, error) { return ops.Compile(G.Nodes{x, x}, G.Nodes{x}) },
		"different graphs": func() (*ops.Function, error) { return ops.Compile(G.Nodes{x}, G.Nodes{variable(G.NewGraph(), f64(1))}) },
		"no outputs":       func() (*ops.Function, error) { return ops.Compile(G.Nodes{x}, nil) },
		"training mode": func() (*ops.Function, error) {
			return ops.Compile(G.Nodes{x}, G.Nodes{must(G.Dropout(x, 0.5))}, ops.Skip("dropout"))
		},
	} {
		_, err := compile()
		failsNaming(t, err, ops.ErrArgument, words)
	}
	_, err := ops.Fuse(g, ops.Frozen())
	failsNaming(t, err, ops.ErrArgument, "ops.Compile")
}

func TestARunStopsWhenItsContextEnds(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g, cancel, later := G.NewGraph(), func() {}, 0
		x := variable(g, f64(1, 2))
		y := through(must(G.Neg(through(x, func() error { cancel(); return nil }))), func() error { later++; return nil })
		f := get(ops.Compile(G.Nodes{x}, G.Nodes{y}, d.on()))
		ctx, stop := context.WithCancel(background)
		cancel = stop
		for range 2 { // during the run, and before it
			_, err := f.Run(ctx, f64(1, 2))
			if fails(t, err, context.Canceled); later > 0 {
				t.Fatal("the run went on")
			}
		}
		equal(t, call(t, f, f64(1, 2)), -1, -2)
	})
}

func TestARunDoesNotOutwaitItsContextForABuild(t *testing.T) {
	ctx, cancel := context.WithCancel(background)
	built := make(chan bool)
	f := ops.JIT(func(_ *G.ExprGraph, x ...*G.Node) (G.Nodes, error) { cancel(); <-built; return x, nil })
	_, err := f.Run(ctx, f64(1))
	fails(t, err, context.Canceled)
	close(built)
	equal(t, call(t, f, f64(1)), 1)
}

func TestFrozenFoldsBatchNormsAndConstants(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, shape := range [][]int{{3, 4}, {3, 4, 5, 5}} {
			g, input := G.NewGraph(), uniform(1, -1, 1, shape...)
			x, channels := variable(g, input), append([]int{1, 6}, 1, 1)[:len(shape)]
			var layer *G.Node
			if ones := []int{1, 1}; len(shape) == 2 {
				layer = must(G.Mul(x, must(G.Transpose(must(G.Tanh(variable(g, uniform(2, -1, 1, 6, 4))))))))
			} else {
				layer = must(G.Conv2d(x, must(G.Tanh(variable(g, uniform(2, -1, 1, 6, 4, 3, 3)))), tensor.Shape{3, 3}, ones, ones, ones))
			}
			y, _, _, norm, err := G.BatchNorm(layer, variable(g, uniform(3, 1, 2, channels...)), variable(g, uniform(4, -1, 1, channels...)), 0.1, 1e-5)
			ok(t, errors.Join(err, norm.SetStats(uniform(5, -1, 1, 6), uniform(6, 1, 2, 6))))
			want := floats(call(t, get(ops.Compile(G.Nodes{x}, G.Nodes{y}, d.on())), input))
			frozen := get(ops.Compile(G.Nodes{x}, G.Nodes{y}, d.on(), ops.Frozen()))
			timings := get(ops.Profile(func() error { near(t, call(t, frozen, input), want, 1e-12); return nil }))
			for _, step := range timings.Steps {
				if regexp.MustCompile(`tanh|sqrt|sub|\bmul`).MatchString(step.Work) {
					t.Errorf("a run has %s", step.Work)
				}
			}
			both := get(get(ops.Compile(G.Nodes{x}, G.Nodes{y, layer}, d.on(), ops.Frozen())).Run(background, input))
			near(t, both[0], want, 1e-12)
		}
	})
}

func TestFrozenLeavesTheBatchNormOfAnOuterProduct(t *testing.T) {
	g, input := G.NewGraph(), f64(1, 2, 3)
	x := variable(g, input)
	y := must(ops.BatchNorm(must(G.OuterProd(x, variable(g, f64(4, 5)))), variable(g, f64(1, 2)), variable(g, f64(4, 4)), nil, nil, ops.Epsilon(0)))
	equal(t, call(t, get(ops.Compile(G.Nodes{x}, G.Nodes{y}, ops.Frozen())), input), 1.5, 1.5, 3.5, 4, 5.5, 6.5)
}

func TestAFunctionDrawsNumbersOfItsOwn(t *testing.T) {
	frozenOrNot(t, func(t *testing.T, _ device, opts ...ops.Option) {
		noise := G.Nodes{G.UniformRandomNode(G.NewGraph(), G.Float64, 0, 1, 8)}
		f, twin := get(ops.Compile(nil, noise, append(opts, ops.Seed(1))...)), get(ops.Compile(nil, noise, ops.Seed(1)))
		first := call(t, f)
		if same(t, call(t, twin), first); slices.Equal(floats(call(t, f)), floats(first)) {
			t.Error("two runs have the same numbers")
		}
	})
}

func TestAFunctionOutlivesItsDevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x, w := variable(g, f64(1, 2)), variable(g, f64(3, 4))
		y := G.Nodes{must(G.Add(x, w))}
		get(ops.Fuse(g, d.on()))
		d.move(t, w)
		f := get(ops.Compile(G.Nodes{x}, y))
		equal(t, call(t, f, f64(1, 1)), 4, 5)
		ok(t, d.Close())
		_, err := f.Run(background, f64(1, 1))
		fails(t, err, ops.ErrReleased)
		equal(t, call(t, get(ops.Compile(G.Nodes{x}, y)), f64(1, 1)), 4, 5)
	})
}

func TestAFunctionRefusesAStatementAsAnOutput(t *testing.T) {
	x := variable(G.NewGraph(), f64(1, 2))
	_, err := ops.Compile(G.Nodes{x}, G.Nodes{G.Set(x, must(G.Neg(x)))})
	fails(t, err, ops.ErrArgument)
}
