package graph

import (
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

func TestDestinationsAreWrittenThroughTheirStrides(t *testing.T) {
	other := uniform(7, 1, 3, 259)
	for name, op := range binaryOps {
		if op.inPlace == nil {
			continue
		}
		inGraph, asOut := views(131, 259), views(131, 259)
		for layout, view := range views(131, 259) {
			t.Run(name+" "+layout, func(t *testing.T) {
				before, want := packed(view), get(op.eager(view, other))
				same(t, get(op.eager(before, other, tensor.WithReuse(asOut[layout]))), want)
				same(t, get(op.eager(view, other, tensor.UseUnsafe())), want)
				g := G.NewGraph()
				must(op.inPlace(variable(g, inGraph[layout]), variable(g, other)))
				run(t, g)
				same(t, packed(inGraph[layout]), want)
			})
		}
	}
}

func TestNothingBesideAStridedDestinationChanges(t *testing.T) {
	all := dense([]float64{2, 4, 6, 8, 10, 12, 14, 16}, 2, 4)
	get(eager.Div(slice(all, nil, G.S(0, 4, 2)), 2, tensor.UseUnsafe()))
	equal(t, all, 1, 4, 3, 8, 5, 12, 7, 16)
}

func TestOverlapBehavesAsIfCopiedFirst(t *testing.T) {
	x := dense([]float64{2, 4, 6, 3, 6, 9}, 2, 3)
	first := slice(x, nil, G.S(0, 1))
	first.AP = tensor.MakeAP(tensor.Shape{2, 1}, []int{3, 1}, tensor.NonContiguous, tensor.NotTriangle)
	equal(t, get(eager.Div(x, first, tensor.UseUnsafe())), 1, 2, 3, 1, 2, 3)

	long := uniform(1, 1, 2, 100001)
	head, tail := slice(long, G.S(0, 100000)), slice(long, G.S(1, 100001))
	want := get(eager.Div(tail, head))
	same(t, get(eager.Div(tail, head, tensor.UseUnsafe())), want)

	square := uniform(2, 1, 2, 200, 200)
	flipped := transposed(square.ShallowClone())
	want = get(eager.Remainder(square, flipped))
	same(t, get(eager.Remainder(square, flipped, tensor.UseUnsafe())), want)
}

func TestInPlaceComputesWideAndThenNarrows(t *testing.T) {
	x, g := dense([]int8{100, -100}), G.NewGraph()
	must(ops.RemainderInPlace(variable(g, x), variable(g, dense([]int32{300, 300}))))
	run(t, g)
	same(t, x, dense([]int8{100, -56})) // 200 wraps
	same(t, get(eager.Lt(f64(1, 3), 2, tensor.UseUnsafe())), f64(1, 0))
	same(t, get(eager.Lt(dense([]int16{1, 3}), 2, tensor.AsSameType())), dense([]int16{1, 0}))
}

func TestAnErrorLeavesTheDestinationUntouched(t *testing.T) {
	x := dense([]int32{10, 20, 30})
	for _, c := range []struct {
		op    string
		other G.Value
		kind  error
	}{
		{"floor_div", dense([]int32{2, 2, 0}), ops.ErrZeroDivisor},
		{"remainder", G.NewI64(1 << 40), ops.ErrRange},
		{"div", dense([]int32{2}), ops.ErrDtype},
		{"hypot", dense([]int32{2}), ops.ErrDtype},
		{"trunc_div", f64(2), ops.ErrDtype},
		{"trunc_div", dense([]int32{1, 2}, 2, 1), ops.ErrShape},
	} {
		_, err := binaryOps[c.op].eager(x, c.other, tensor.UseUnsafe())
		fails(t, err, c.kind)
		g := G.NewGraph()
		if _, err = binaryOps[c.op].inPlace(variable(g, x), variable(g, c.other)); err == nil {
			err = tryRun(g)
		}
		fails(t, err, c.kind)
		equal(t, x, 10, 20, 30)
	}
}

func TestNoOtherNodeSeesTheNewValue(t *testing.T) {
	for _, rewrite := range []rewriter{nil, ops.Replace, ops.Fuse} {
		bound, g := f64(8, 16), G.NewGraph()
		x, two := variable(g, bound), ops.Scalar(g, 2)
		earlier := must(ops.Div(x, ops.Scalar(g, 1)))
		half := must(ops.DivInPlace(x, two))
		later := must(ops.Div(x, half))
		quarter := must(ops.DivInPlace(half, two))
		if rewrite != nil {
			get(rewrite(g))
		}
		rerun := machine(t, g)
		ok(t, rerun())
		equal(t, earlier.Value(), 8, 16)
		equal(t, later.Value(), 2, 2)
		equal(t, quarter.Value(), 2, 4)
		equal(t, bound, 2, 4)
		ok(t, rerun())
		equal(t, bound, 0.5, 1)
	}
}

func TestInPlaceSparesAliasesAndLiveValues(t *testing.T) {
	bound, g := f64(8, 16), G.NewGraph()
	x, two := variable(g, bound), ops.Scalar(g, 2)
	ofReshape := must(ops.DivInPlace(must(G.Reshape(x, tensor.Shape{2, 1})), two))
	temporary := must(ops.Div(x, two))
	alias := must(G.Reshape(temporary, tensor.Shape{1, 2}))
	result := must(ops.Div(alias, must(ops.DivInPlace(temporary, two))))
	chain := must(ops.DivInPlace(must(ops.DivInPlace(must(ops.Hypot(x, ops.Scalar(g, 0))), two)), two))
	run(t, g)
	equal(t, bound, 8, 16)
	equal(t, ofReshape.Value(), 4, 8)
	equal(t, result.Value(), 2, 2)
	equal(t, chain.Value(), 2, 4)
}

func TestInPlaceReusesADeadOperand(t *testing.T) {
	g := G.NewGraph()
	temporary := must(ops.Div(variable(g, f64(8, 16)), ops.Scalar(g, 2)))
	n := must(ops.DivInPlace(temporary, ops.Scalar(g, 4)))
	ok(t, machine(t, g)())
	equal(t, n.Value(), 1, 2)
	if G.CUDA {
		fails(t, temporary.Value().Data().(error), ops.ErrReleased)
	} else if n.Value().Uintptr() != temporary.Value().Uintptr() {
		t.Error("the result has memory of its own")
	}
}

func TestInPlaceHasThePlainGradients(t *testing.T) {
	for _, lisp := range []bool{false, true} {
		if lisp && G.CUDA {
			continue
		}
		bound, g := f64(3, 5), G.NewGraph()
		x, y := variable(g, bound), variable(g, f64(4, 12))
		cost := must(G.Sum(must(ops.HypotInPlace(x, y))))
		if lisp {
			ok(t, G.NewLispMachine(g).RunAll())
		} else {
			get(G.Grad(cost, x, y))
			run(t, g)
		}
		equal(t, bound, 5, 13)
		near(t, get(x.Grad()), []float64{3.0 / 5, 5.0 / 13}, 1e-15)
		near(t, get(y.Grad()), []float64{4.0 / 5, 12.0 / 13}, 1e-15)
	}
}
