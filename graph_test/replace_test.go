package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

func unaryOp(f func(*G.Node) (*G.Node, error)) nodeFunc {
	return func(a, _ *G.Node) (*G.Node, error) { return f(a) }
}

func comparisonOp(f func(a, b *G.Node, retSame bool) (*G.Node, error), retSame bool) nodeFunc {
	return func(a, b *G.Node) (*G.Node, error) { return f(a, b, retSame) }
}

var builtins = map[string]nodeFunc{
	"add": G.Add, "sub": G.Sub, "mul": G.HadamardProd, "div": G.HadamardDiv, "pow": G.Pow, "min": G.MinBetween, "max": G.MaxBetween,
	"lt": comparisonOp(G.Lt, false), "lte": comparisonOp(G.Lte, true), "gt": comparisonOp(G.Gt, true),
	"gte": comparisonOp(G.Gte, false), "eq": comparisonOp(G.Eq, true), "ne": comparisonOp(G.Ne, false),
	"abs": unaryOp(G.Abs), "sign": unaryOp(G.Sign), "ceil": unaryOp(G.Ceil), "floor": unaryOp(G.Floor),
	"sin": unaryOp(G.Sin), "cos": unaryOp(G.Cos), "exp": unaryOp(G.Exp), "log": unaryOp(G.Log), "log2": unaryOp(G.Log2),
	"neg": unaryOp(G.Neg), "square": unaryOp(G.Square), "sqrt": unaryOp(G.Sqrt), "inverse": unaryOp(G.Inverse),
	"inverse_sqrt": unaryOp(G.InverseSqrt), "cube": unaryOp(G.Cube), "tanh": unaryOp(G.Tanh), "sigmoid": unaryOp(G.Sigmoid),
	"log1p": unaryOp(G.Log1p), "expm1": unaryOp(G.Expm1), "softplus": unaryOp(G.Softplus),
}

func TestEveryBuiltinIsSwappedAndKeepsItsMeaning(t *testing.T) {
	for name, f := range builtins {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			model := func(g *G.ExprGraph) (outputs G.Nodes, _ error) {
				for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
					value := func(v *tensor.Dense) *G.Node { return variable(g, get(ops.Convert(v, dt))) }
					outputs = append(outputs, must(f(value(f64(-2.5, -0.5, 0, 0.25, 1, 3)), value(f64(2, -1, 1, 0.25, 3, 0.5)))))
					if name != "min" && name != "max" { // stock fails on two scalars
						outputs = append(outputs, must(f(value(uniform(1, 0, 0)), value(uniform(1, 2, 2)))))
					}
				}
				return outputs, nil
			}
			opstest.Equivalent(t, model, opstest.Tolerance(1e-6), opstest.Strict())
			g := G.NewGraph()
			outputs := get(model(g))
			if report := get(ops.Replace(g)); len(report.Swapped) != len(outputs) || len(report.Left) > 0 || report.Swapped[0].Op != name {
				t.Error(report)
			}
		})
	}
}

func TestReplaceWhereStockIsWrong(t *testing.T) {
	g, inf := G.NewGraph(), math.Inf(1)
	bound := f64(-1, 0, 1)
	x, zeros := variable(g, bound), variable(g, f64(0, 0, math.Copysign(0, -1)))
	quotient := must(G.HadamardDiv(x, zeros))
	less := must(G.Lt(G.NewConstant(0.5), must(G.Neg(x)), false))
	shifted := must(G.Add(must(G.Reshape(x, tensor.Shape{3, 1})), G.NewConstant(100.0)))
	truncated := must(G.HadamardDiv(variable(g, dense([]int{-7, 7})), variable(g, dense([]int{2, 2}))))
	get(ops.Replace(g))
	run(t, g)
	equal(t, quotient.Value(), -inf, math.NaN(), -inf)
	same(t, less.Value(), dense([]bool{true, false, false}))
	same(t, shifted.Value(), dense([]float64{99, 100, 101}, 3, 1))
	same(t, truncated.Value(), dense([]int{-3, 3}))
	equal(t, bound, -1, 0, 1)
}

func magnitude(a, b *G.Node) (root, inner *G.Node) {
	inner = must(G.Add(must(G.Square(a)), must(G.HadamardProd(b, b))))
	return must(G.Sqrt(inner)), inner
}

func TestHypotPattern(t *testing.T) {
	for _, gradFirst := range []bool{false, true} {
		g := G.NewGraph()
		a, b := variable(g, f64(3, 0x3p600)), variable(g, f64(4, 0x4p600))
		h, inner := magnitude(a, b)
		G.WithName("h")(h)
		cost := must(G.Sum(h))
		if gradFirst {
			get(G.Grad(cost, a, b))
		}
		report := get(ops.Replace(g))
		if !gradFirst {
			get(G.Grad(cost, a, b))
		}
		if text := report.String(); !strings.Contains(text, "sqrt: now hypot") || !strings.Contains(text, "add: part of hypot") {
			t.Error(text)
		}
		run(t, g, G.BindDualValues())
		equal(t, g.ByName("h")[0].Value(), 5, 0x5p600)
		near(t, get(a.Grad()), []float64{0.6, 0.6}, 1e-15)

		if slices.Contains(g.AllNodes(), inner) {
			t.Error("the sum of squares is still in the graph")
		}
	}
}

func TestInnerNodesThatMatterStay(t *testing.T) {
	for _, rewrite := range rewriters {
		g := G.NewGraph()
		a, b := variable(g, f64(3)), variable(g, f64(4))
		var read G.Value
		_, kept := magnitude(a, b)
		_, readNode := magnitude(b, variable(g, f64(1)))
		_, named := magnitude(a, variable(g, f64(2)))
		G.Read(readNode, &read)
		G.WithName("named")(named)
		get(rewrite(g, ops.Keep(kept)))
		get(rewrite(g))
		ok(t, machine(t, g)())
		equal(t, kept.Value(), 25)
		equal(t, read, 17)
		equal(t, named.Value(), 13)
	}
}

func TestReplaceTwiceAndBuildOn(t *testing.T) {
	g := G.NewGraph()
	a, b := variable(g, f64(6, 9)), variable(g, f64(2, 3))
	first, ours := must(G.HadamardDiv(a, b)), must(ops.Div(a, b))
	get(ops.Replace(g))
	count := len(g.AllNodes())
	if again := get(ops.Replace(g)); len(again.Swapped)+len(again.Dropped) > 0 || len(g.AllNodes()) > count+1 {
		t.Errorf("the second call changed the graph: %v", again)
	}
	second := must(G.HadamardDiv(a, b))
	run(t, g)
	for _, n := range []*G.Node{first, second, ours} {
		equal(t, n.Value(), 3, 3)
	}
}

func TestWhatIsLeftHasAReason(t *testing.T) {
	g := G.NewGraph()
	w, other := f64(1, 2), variable(g, f64(5, 5))
	x := variable(g, w)
	must(G.Add(variable(g, dense([]uint16{1, 2})), variable(g, dense([]uint16{1, 2}))))
	must(G.Exp(variable(g, masked())))
	G.Set(x, must(G.Add(x, other)))
	skipped := must(G.HadamardDiv(must(G.Square(other)), other))
	must(G.ApplyOp(doubling{must(G.Neg(other)).Op()}, other))
	text := get(ops.Replace(g, ops.Skip("div"))).String()
	for _, want := range []string{"add: dtype uint16 is not supported", "exp: masked", "add: it feeds G.Set", "div: skipped", "no rule"} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q:\n%s", want, text)
		}
	}
	run(t, g)
	equal(t, skipped.Value(), 5, 5)
	equal(t, w, 6, 7)
}

func TestAReaderStaysBeforeASet(t *testing.T) {
	g := G.NewGraph()
	x, step := variable(g, f64(1, 2)), variable(g, f64(5, 5))
	before := must(G.Neg(x))
	G.Set(x, must(G.Add(x, step)))
	n := must(G.Add(before, step))
	get(ops.Fuse(g))
	run(t, g)
	equal(t, n.Value(), 4, 3)
}

func TestStockBroadcastsAndLooseShapes(t *testing.T) {
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		x, bias, gain := variable(g, uniform(1, 1, 2, 2, 3, 4, 5)), variable(g, uniform(2, 1, 2, 1, 3, 1, 1)), variable(g, uniform(3, 1, 2, 2, 5))
		y := must(G.BroadcastHadamardDiv(must(G.BroadcastSub(x, bias, nil, []byte{0, 2, 3})), gain, nil, []byte{1, 2}))
		outer := must(G.BroadcastAdd(variable(g, uniform(4, 1, 2, 3, 1)), variable(g, uniform(5, 1, 2, 1, 4)), []byte{1}, []byte{0}))
		column := must(G.Add(variable(g, uniform(6, 1, 2, 3, 1)), must(G.Max(outer, 1)))) // (3, 1) with (3)
		cost := must(G.Mean(must(G.Rectify(must(G.Transpose(y, 3, 1, 0, 2))))))
		_, err := G.Grad(cost, x)
		return G.Nodes{cost, outer, column}, err
	}, opstest.Strict())
}

// Stock Sum is wrong along axis 2 of four, and so are the gradients of such broadcasts. Differences are the reference.
func TestGradientsOfBroadcastsOverSeveralAxes(t *testing.T) {
	for _, rewrite := range rewriters {
		for _, axes := range [][]byte{{1, 2}, {0, 2}} {
			shape := []int{2, 3, 2, 4}
			shape[axes[0]], shape[axes[1]] = 1, 1
			divide := func(a, b *G.Node) (*G.Node, error) { return G.BroadcastHadamardDiv(a, b, nil, axes) }
			checkGradients(t, divide, rewrite, uniform(1, 1, 2, 2, 3, 2, 4), uniform(2, 1, 2, shape...))
		}
	}
}

func TestSumAlongEachOfFourAxes(t *testing.T) {
	shape := []int{2, 3, 4, 5}
	x := get(ops.Convert(whole(1, tensor.Uint8, shape...), tensor.Float64))
	for axis, size := range shape {
		g, inner, want := G.NewGraph(), array.Count(shape[axis+1:]), make([]float64, x.Size()/size)
		n := must(G.Sum(variable(g, x), axis))
		get(ops.Replace(g))
		run(t, g)
		for i, v := range x.Float64s() {
			want[i/(inner*size)*inner+i%inner] += v
		}
		equal(t, n.Value(), want...)
	}
}

func TestRepeatOfALongerAxisIsNoBroadcast(t *testing.T) {
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		repeated, _, err := G.Broadcast(variable(g, uniform(1, 1, 2, 2, 3)), variable(g, uniform(2, 1, 2, 2, 3)), G.NewBroadcastPattern([]byte{0}, nil))
		return G.Nodes{must(G.Add(repeated, variable(g, uniform(3, 1, 2, 4, 3))))}, err
	}, opstest.Strict())
}

func TestProducts(t *testing.T) {
	for name, c := range map[string]struct {
		f    nodeFunc
		a, b []int
	}{
		"matrices": {G.Mul, []int{5, 3}, []int{3, 4}}, "matrix, vector": {G.Mul, []int{5, 3}, []int{3}},
		"vector, matrix": {G.Mul, []int{5}, []int{5, 3}}, "inner": {G.Mul, []int{5}, []int{5}},
		"batched": {func(a, b *G.Node) (*G.Node, error) { return G.BatchedMatMul(a, b) }, []int{2, 5, 3}, []int{2, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
				a, b := variable(g, uniform(1, -1, 1, c.a...)), variable(g, uniform(2, -1, 1, c.b...))
				y := must(G.Tanh(must(c.f(a, b))))
				_, err := G.Grad(must(G.Sum(y)), a, b)
				return G.Nodes{y}, err
			}, opstest.Strict())
		})
	}
}

func TestSums(t *testing.T) {
	for _, c := range []struct{ shape, along []int }{
		{[]int{300001}, nil}, {[]int{70000, 3}, []int{0}}, {[]int{3, 70000}, []int{1}}, {[]int{5000, 3}, []int{1}},
		{[]int{40, 1030}, []int{0}}, {[]int{7, 5, 9}, []int{0, 2}}, {[]int{7, 50, 9}, []int{1}}, {[]int{1, 4}, []int{0}},
	} {
		opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
			return G.Nodes{must(G.Sum(variable(g, uniform(1, 0, 1, c.shape...)), c.along...))}, nil
		}, opstest.Strict())
	}
}

func TestSlices(t *testing.T) {
	for _, slices := range [][]tensor.Slice{{G.S(1, 3)}, {nil, G.S(2, 5)}, {G.S(0, 2), nil, G.S(3, 7)}, {G.S(1)}, {nil, G.S(0, 4, 2)}} {
		for _, gradFirst := range []bool{true, false} {
			want := []float64(nil)
			for _, rewrite := range []rewriter{nil, ops.Replace, ops.Fuse} {
				g := G.NewGraph()
				x := variable(g, uniform(1, -1, 1, 4, 5, 7))
				cost := must(G.Sum(must(G.Square(must(G.Slice(must(ops.Div(x, ops.Scalar(g, 2))), slices...))))))
				if rewrite != nil && !gradFirst {
					get(rewrite(g))
				}
				if get(G.Grad(cost, x)); rewrite != nil && gradFirst {
					get(rewrite(g))
				}
				if run(t, g); want == nil {
					want = floats(get(x.Grad()))
				}
				near(t, get(x.Grad()), want, 0)
			}
		}
	}
}

func TestASliceOfAVariableCanStillBeMoved(t *testing.T) {
	g := G.NewGraph()
	part := must(G.Slice(variable(g, f64(1, 2, 3, 4)), G.S(0, 2)))
	n := must(G.Neg(part))
	get(ops.Fuse(g))
	ok(t, G.UnsafeLet(part, G.S(2, 4)))
	run(t, g)
	equal(t, n.Value(), -3, -4)
}

func TestAnIndexOrASteppedSliceOfAComputedTensorCanBeMoved(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		computed := must(G.Neg(variable(g, dense([]float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 5, 2))))
		index, stepped := must(G.Slice(computed, G.S(0))), must(G.Slice(computed, G.S(0, 4, 2)))
		row, rows := must(G.Neg(index)), must(G.Neg(stepped))
		rewrite(g)
		rerun := machine(t, g)
		ok(t, errors.Join(rerun(), G.UnsafeLet(index, G.S(3)), G.UnsafeLet(stepped, G.S(1, 5, 2)), rerun()))
		equal(t, row.Value(), 7, 8)
		equal(t, rows.Value(), 3, 4, 7, 8)
	})
}

func TestHalfFanOutAfterReplace(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, get(ops.Convert(f64(3, 4), ops.Float16)))
	y := must(ops.Div(must(G.Add(x, x)), variable(g, dense([]float32{2, 4}))))
	get(G.Grad(must(G.Sum(y)), x))
	get(ops.Replace(g))
	run(t, g)
	equal(t, get(x.Grad()), 1, 0.5)
}

func TestNoTwoNodesShareAHash(t *testing.T) {
	g := G.NewGraph()
	// These two names give their variables the same 32-bit hash, so the compiler would take one for the other.
	seen, names := map[uint32]string{}, []string(nil)
	for i := 0; names == nil; i++ {
		name := fmt.Sprintf("%x", uint64(i)*0x9e3779b97f4a7c15)
		hash := G.NewScalar(G.NewGraph(), tensor.Float64, G.WithName(name)).Hashcode()
		if other, clash := seen[hash]; clash {
			names = []string{name, other}
		}
		seen[hash] = name
	}
	a, b := G.NodeFromAny(g, 6.0, G.WithName(names[0])), G.NodeFromAny(g, 2.0, G.WithName(names[1]))
	n := must(G.Sub(a, b))
	get(ops.Replace(g))
	run(t, g)
	equal(t, n.Value(), 4)
}

func TestAMachineFromBeforeStillRuns(t *testing.T) {
	g := G.NewGraph()
	n := must(G.Neg(must(ops.Hypot(must(ops.Div(variable(g, f64(6)), ops.Scalar(g, 2))), ops.Scalar(g, 4)))))
	rerun := machine(t, g)
	ok(t, rerun())
	get(ops.Fuse(g))
	ok(t, rerun())
	equal(t, n.Value(), -5)
}

func TestSubgraphsClonesAndWatches(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, f64(3, 5))
	h, _ := magnitude(x, variable(g, f64(4, 12)))
	G.WithName("h")(h)
	must(G.Log(must(G.Neg(must(G.Exp(x))))))
	get(ops.Fuse(g))
	rerun := machine(t, g.SubgraphRoots(h), G.WithNaNWatch(), G.TraceExec())
	for range 2 {
		ok(t, rerun())
		equal(t, h.Value(), 5, 13)
	}
	clone := g.Clone().(*G.ExprGraph)
	clone.UnbindAllNonInputs()
	run(t, clone)
	equal(t, clone.ByName("h")[0].Value(), 5, 13)
	if err := tryRun(g, G.WithNaNWatch()); err == nil || !strings.Contains(err.Error(), "NaN found") {
		t.Errorf("the NaN watch gave %v", err)
	}
}

func TestRegisteredRule(t *testing.T) {
	x := ops.Arg(0)
	// The result differs from the pattern, so that the test can tell which one ran. No other test has the pattern.
	ok(t, ops.Register(ops.Call("cos", x).Mul(ops.Const(7.25)), get(ops.Define("marker \"\n*/ }", x.Add(ops.Const(1))))))
	for _, skip := range [][]string{nil, {"cos"}, {"marker \"\n*/ }"}} {
		g := G.NewGraph()
		n := must(G.HadamardProd(G.NewConstant(7.25), must(G.Cos(variable(g, f64(0, 0))))))
		get(ops.Replace(g, ops.Skip(skip...)))
		run(t, g)
		want := map[bool]float64{true: 1, false: 7.25}[skip == nil]
		equal(t, n.Value(), want, want)
	}
}

func halving(t *testing.T, opts ...ops.Option) (g *G.ExprGraph, x, y *G.Node) {
	g = G.NewGraph()
	x = variable(g, f64(8, 16))
	y = must(G.Sub(must(G.HadamardDiv(x, G.NewConstant(-2.0))), must(G.Neg(x))))
	G.WithName("y")(y)
	_, err := ops.Replace(g, opts...)
	ok(t, err)
	return g, x, y
}

func TestByDefaultAValueOutlivesLaterRuns(t *testing.T) {
	g, x, y := halving(t)
	rerun := machine(t, g)
	ok(t, rerun())
	earlier := y.Value()
	ok(t, G.Let(x, f64(2, 2)))
	ok(t, rerun())
	equal(t, earlier, 4, 8)
	equal(t, y.Value(), 1, 1)
}

func TestReuseBuffers(t *testing.T) {
	g, x, y := halving(t, ops.ReuseBuffers())
	rerun := machine(t, g)
	ok(t, rerun())
	memory := get(array.From(y.Value()))
	g.UnbindAll()
	ok(t, G.Let(x, f64(32, 64)))
	ok(t, rerun())
	equal(t, y.Value(), 16, 32)
	if now := get(array.From(y.Value())); now.Overlaps(&memory) == G.CUDA {
		t.Error("the memory must be reused on the CPU, and only there")
	}
	fed := y.Value()
	ok(t, G.Let(x, fed))
	ok(t, rerun())
	equal(t, fed, 16, 32)
	equal(t, y.Value(), 8, 16)
}

func TestClonesRunSideBySide(t *testing.T) {
	for _, opts := range [][]ops.Option{nil, {ops.ReuseBuffers()}} {
		g, _, _ := halving(t, opts...)
		var wg sync.WaitGroup
		for i, g := range []*G.ExprGraph{g, g.Clone().(*G.ExprGraph), g.Clone().(*G.ExprGraph), g.Clone().(*G.ExprGraph)} {
			ok(t, G.Let(g.Inputs()[0], f64(float64(2*i), 2)))
			rerun, y := machine(t, g), g.ByName("y")[0]
			wg.Go(func() {
				for range 200 {
					if err := rerun(); err != nil || !slices.Equal(floats(y.Value()), []float64{float64(i), 1}) {
						t.Errorf("clone %d got %v, %v", i, y.Value(), err)
						return
					}
				}
			})
		}
		wg.Wait()
	}
}

// Only some forms of a gradient's terms can be stacked into one product, which square operands do not show by their shapes.
func TestGradientsOfANodeThatManySquareProductsRead(t *testing.T) {
	for form := range 4 {
		opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
			x, cost := variable(g, uniform(1, -1, 1, 4, 4)), G.NewConstant(0.0)
			for i := range uint64(6) {
				a, b := x, variable(g, uniform(2+i, -1, 1, 4, 4))
				if form%2 == 1 {
					b = must(G.Transpose(b))
				}
				if form/2 == 1 {
					a, b = b, a
				}
				cost = must(G.Add(must(G.Sum(must(G.Tanh(must(G.Mul(a, b)))))), cost))
			}
			_, err := G.Grad(cost, x)
			return G.Nodes{cost}, err
		}, opstest.Strict())
	}
}
