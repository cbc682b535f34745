package graph

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

// outcome is what a check has told its test.
type outcome struct {
	testing.TB
	failure error
	log     string
}

func (o *outcome) Error(args ...any) { o.failure = errors.Join(o.failure, args[0].(error)) }
func (o *outcome) Log(args ...any)   { o.log += fmt.Sprintln(args...) }

func checked(t *testing.T, check func(testing.TB)) *outcome {
	o := &outcome{TB: t}
	check(o)
	return o
}

func (o *outcome) failsWith(parts ...string) {
	o.Helper()
	if o.failure == nil {
		o.Fatalf("the check has passed, and logged:\n%s", o.log)
	}
	o.TB.Log(o.failure)
	mentions(o.TB, o.failure.Error(), parts...)
}

// passesWith wants an empty log if it is given nothing to find there.
func (o *outcome) passesWith(parts ...string) {
	o.Helper()
	if o.failure != nil || len(parts) == 0 && o.log != "" {
		o.Fatalf("%v\n%s", o.failure, o.log)
	}
	o.TB.Log(o.log)
	mentions(o.TB, o.log, parts...)
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// tested returns the option that has opstest run a model on a device.
func (d device) tested() opstest.Option {
	if d.Device == nil {
		return opstest.With()
	}
	return opstest.On(d.Device)
}

func named(name string, n *G.Node) *G.Node {
	G.WithName(name)(n)
	return n
}

// drawn adds a variable whose values depend on its name and shape alone.
func drawn(g *G.ExprGraph, dt tensor.Dtype, name string, shape ...int) *G.Node {
	seed := uint64(0)
	for _, r := range name {
		seed = 31*seed + uint64(r)
	}
	return G.NodeFromAny(g, get(ops.Convert(uniform(seed, -1, 1, shape...), dt)), G.WithName(name))
}

// around returns two layers of matrices with something between them.
func around(dt tensor.Dtype, between func(*G.Node) *G.Node) opstest.Model {
	return func(g *G.ExprGraph) (G.Nodes, error) {
		x, w1, w2 := drawn(g, dt, "x", 8, 4), drawn(g, dt, "w1", 4, 6), drawn(g, dt, "w2", 6, 3)
		cost := must(G.Mean(must(G.Square(must(G.Mul(between(must(G.Mul(x, w1))), w2))))))
		_, err := G.Grad(cost, w1, w2)
		return G.Nodes{cost}, err
	}
}

// planted registers a wrong rule for cos(x) times a number that no other test has, and returns what builds that.
func planted(t *testing.T, name string, factor float64, wrong func(x ops.Expr) ops.Expr) func(*G.Node) *G.Node {
	x := ops.Arg(0)
	ok(t, ops.Register(ops.Call("cos", x).Mul(ops.Const(factor)), get(ops.Define(name, wrong(x).Mul(ops.Const(factor))))))
	return func(x *G.Node) *G.Node { return must(G.HadamardProd(must(G.Cos(x)), G.NewConstant(factor))) }
}

func adam(G.Nodes) G.Solver { return G.NewAdamSolver(G.WithLearnRate(0.1)) }

func TestOpstestRefusesWhatItCannotCheck(t *testing.T) {
	plain, calls := around(G.Float64, func(x *G.Node) *G.Node { return x }), 0
	forward := func(g *G.ExprGraph) (G.Nodes, error) {
		return G.Nodes{must(G.Neg(drawn(g, G.Float64, "x", 8, 4)))}, nil
	}
	for _, opt := range []opstest.Option{
		nil, opstest.With(ops.Skip("cosine")), opstest.With(nil), opstest.Tolerance(-1), opstest.Tolerance(math.NaN()), opstest.On(nil),
		opstest.Steps(0, adam), opstest.Steps(1, nil), opstest.Steps(1, func(G.Nodes) G.Solver { return nil }), opstest.Transposed("w1"),
	} {
		fails(t, opstest.Check(plain, opt), ops.ErrArgument)
	}
	for _, model := range []opstest.Model{
		nil,
		func(*G.ExprGraph) (G.Nodes, error) { return nil, nil },
		func(*G.ExprGraph) (G.Nodes, error) { return G.Nodes{nil}, nil },
		func(*G.ExprGraph) (G.Nodes, error) { return plain(G.NewGraph()) },
		func(*G.ExprGraph) (G.Nodes, error) { return G.Nodes{must(ops.ReLU(nil))}, nil },
		func(g *G.ExprGraph) (G.Nodes, error) { return G.Nodes{must(G.Neg(G.NewScalar(g, G.Float64)))}, nil },
		func(g *G.ExprGraph) (G.Nodes, error) {
			calls++
			return G.Nodes{must(G.Neg(drawn(g, G.Float64, "x", calls)))}, nil
		},
	} {
		fails(t, opstest.Check(model), ops.ErrArgument)
	}
	fails(t, opstest.Check(forward, opstest.Steps(2, adam)), ops.ErrArgument)
	checked(t, func(t testing.TB) { opstest.Gradients(t, forward) }).failsWith("need one cost")
	checked(t, func(t testing.TB) { opstest.Gradients(t, plain, opstest.Steps(2, adam)) }).failsWith("does not take opstest.Steps")
	checked(t, func(t testing.TB) { opstest.Alike(t, plain, forward) }).failsWith(`only the model has the weight "w1"`)
	checked(t, func(t testing.TB) { opstest.Alike(t, plain, plain, opstest.Transposed("w1")) }).failsWith(`"w1": the model has float64 (4, 6)`)
	checked(t, func(t testing.TB) { opstest.Alike(t, plain, plain, opstest.Transposed("w3")) }).failsWith(`no matrix "w3"`)
	checked(t, func(t testing.TB) { opstest.Saved(t, plain, "absent.safetensors") }).failsWith("absent.safetensors")
}

func TestOpstestLeavesTheUsersTensorsAlone(t *testing.T) {
	x, w, mean, variance := uniform(1, -1, 1, 4, 2, 2, 2), uniform(2, 1, 2, 1, 2, 1, 1), f64(1, 2), f64(3, 4)
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		scale := variable(g, w)
		y, _, _, norm, err := G.BatchNorm(variable(g, x), scale, variable(g, counting(1, 2, 1, 1)), 0.1, 1e-5)
		slope(must(G.Ravel(must(y, err))), scale)
		return G.Nodes{y}, norm.SetStats(mean, variance)
	}, opstest.Steps(2, adam))
	same(t, w, uniform(2, 1, 2, 1, 2, 1, 1))
	equal(t, mean, 1, 2)
	equal(t, variance, 3, 4)

	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		reshaped := must(G.Reshape(g.AddNode(G.NewConstant(mean)), tensor.Shape{2, 1}))
		return G.Nodes{must(G.Add(reshaped, variable(g, uniform(1, 1, 2))))}, nil
	})
	equal(t, mean, 1, 2)
}

func TestACheckLeavesNoGraphBehind(t *testing.T) {
	var graphs []weak.Pointer[G.ExprGraph]
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		graphs = append(graphs, weak.Make(g))
		return around(G.Float64, func(x *G.Node) *G.Node { return x })(g)
	})
	isLive := func(g weak.Pointer[G.ExprGraph]) bool { return g.Value() != nil }
	for i := 0; i < 100 && slices.ContainsFunc(graphs, isLive); i++ {
		runtime.GC()
		time.Sleep(time.Millisecond) // for the machines' finalizers
	}
	if slices.ContainsFunc(graphs, isLive) {
		t.Error("a graph is still reachable")
	}
}
