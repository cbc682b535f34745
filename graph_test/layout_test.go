package graph

import (
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

func slice(t tensor.Tensor, slices ...tensor.Slice) *tensor.Dense {
	return get(t.Slice(slices...)).(*tensor.Dense)
}

func transposed(t *tensor.Dense) *tensor.Dense {
	if err := t.T(); err != nil {
		panic(err)
	}
	return t
}

func colMajor(values []float64, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.AsFortran(values))
}

// packed copies a matrix element by element, with no help from the code under test.
func packed(t *tensor.Dense) *tensor.Dense {
	var values []float64
	it := t.Iterator()
	for i, err := it.Next(); err == nil; i, err = it.Next() {
		values = append(values, t.Float64s()[i])
	}
	return dense(values, t.Shape()...)
}

func views(rows, cols int) map[string]*tensor.Dense {
	return map[string]*tensor.Dense{
		"slice":              slice(uniform(1, 1, 9, rows+2, cols+3), G.S(1, rows+1), G.S(2, cols+2)),
		"stepped":            slice(uniform(2, 1, 9, rows, 2*cols), nil, G.S(0, 2*cols, 2)),
		"transpose":          transposed(uniform(3, 1, 9, cols, rows)),
		"slice of transpose": slice(transposed(uniform(4, 1, 9, cols, rows+2)), G.S(1, rows+1)),
		"column-major":       colMajor(floats(uniform(5, 1, 9, rows*cols)), rows, cols),
	}
}

func TestViewsGiveWhatPackedCopiesGive(t *testing.T) {
	for _, size := range [][2]int{{3, 5}, {131, 259}} {
		for name, view := range views(size[0], size[1]) {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				other, g := uniform(6, -3, 3, size[:]...), G.NewGraph()
				x, y := variable(g, view), variable(g, other)
				want := map[*G.Node]tensor.Tensor{must(ops.UnsafeView(x, -1)): f64(floats(packed(view))...)}
				for _, op := range binaryOps {
					left, right := get(op.eager(packed(view), other)), get(op.eager(other, packed(view)))
					same(t, get(op.eager(view, other)), left)
					same(t, get(op.eager(other, view)), right)
					want[must(op.node(x, y))], want[must(op.node(y, x))] = left, right
				}
				run(t, g)
				for n, w := range want {
					same(t, n.Value(), w)
				}
			})
		}
	}
}

func TestColumnMajorVector(t *testing.T) {
	equal(t, get(eager.Div(colMajor([]float64{2, 4, 6}, 3, 1), f64(1, 2))), 2, 1, 4, 2, 6, 3)
}

// plainOps are binaryOps for small positive numbers.
var plainOps = map[string]func(x, y float64) float64{
	"hypot": math.Hypot, "remainder": math.Mod,
	"div":       func(x, y float64) float64 { return x / y },
	"trunc_div": func(x, y float64) float64 { return math.Trunc(x / y) },
	"floor_div": func(x, y float64) float64 { return math.Floor(x / y) },
	"lt":        func(x, y float64) float64 { return min(max(y-x, 0), 1) },
}

// byLoops applies one of them, and gives the result in a dtype.
func byLoops(name string, a, b *tensor.Dense, dt tensor.Dtype) tensor.Tensor {
	shape := get(array.Broadcast(a.Shape(), b.Shape()))
	spread := func(t *tensor.Dense) []float64 {
		all, values, own := make([]float64, array.Count(shape)), floats(t), t.Shape()
		for i := range all {
			at, stride := 0, 1
			for axis, rest := 1, i; axis <= len(own); axis++ {
				size, index := own[len(own)-axis], rest%shape[len(shape)-axis]
				at, stride, rest = at+index%size*stride, stride*size, rest/shape[len(shape)-axis]
			}
			all[i] = values[at]
		}
		return all
	}
	results, ys := spread(a), spread(b)
	for i, x := range results {
		results[i] = plainOps[name](x, ys[i])
	}
	if !get(dtype.Of(dt)).IsFloat() {
		dt = tensor.Float64
	}
	return get(ops.Convert(dense(results, shape...), dt))
}

func TestEveryOpAtEveryDtypeAndBroadcast(t *testing.T) {
	shapes := [][2][]int{{{5000}, {5000}}, {{70, 64}, {64}}, {{70, 64}, {70, 1}}, {{7, 1, 3}, {5, 3}}}
	for _, dt := range allDtypes {
		t.Run(dt.String(), func(t *testing.T) {
			parallel(t)
			g, want := G.NewGraph(), map[*G.Node]tensor.Tensor{}
			for _, s := range shapes {
				a, b := whole(1, dt, s[0]...), whole(2, dt, s[1]...)
				x, y := variable(g, a), variable(g, b)
				for name, op := range binaryOps {
					if dt != tensor.Bool || name == "hypot" || name == "div" || name == "lt" {
						w := get(op.eager(a, b))
						near(t, w, floats(byLoops(name, a, b, w.Dtype())), map[string]float64{"hypot": 1e-6}[name])
						want[must(op.node(x, y))] = w
					}
				}
				want[must(ops.UnsafeView(x, 1, -1))] = tensor.New(tensor.WithShape(1, a.Size()), tensor.WithBacking(a.Data()))
				want[must(ops.ZerosLike(x))] = tensor.New(tensor.Of(dt), tensor.WithShape(s[0]...))
			}
			run(t, g)
			for n, w := range want {
				same(t, n.Value(), w)
			}
		})
	}
}

func TestHighestRank(t *testing.T) {
	a, b := uniform(1, 1, 2, 2, 1, 2, 1, 2, 1, 2, 1), uniform(2, 1, 2, 1, 3, 1, 3, 1, 3, 1, 3)
	g := G.NewGraph()
	n := must(ops.Div(variable(g, a), variable(g, b)))
	run(t, g)
	for i, got := range floats(n.Value()) {
		var ai, bi int
		for scale := 6 * 6 * 6; scale > 0; scale /= 6 {
			ai, bi = ai*2+i/scale%6/3, bi*3+i/scale%3
		}
		if want := a.Float64s()[ai] / b.Float64s()[bi]; got != want {
			t.Fatalf("element %d is %v, want %v", i, got, want)
		}
	}
}

func TestTransposesBecomeStrides(t *testing.T) {
	for _, dt := range []tensor.Dtype{ops.Float16, tensor.Float32, tensor.Float64, tensor.Uint8} {
		for _, s := range [][3]int{{1, 128, 192}, {3, 65, 33}, {2, 72, 40}, {2, 3, 100}} {
			a, b, g := whole(1, dt, s[0], s[1], s[2]), whole(2, dt, s[0], s[2], s[1]), G.NewGraph()
			n := must(ops.Div(variable(g, a), must(G.Transpose(variable(g, b), 0, 2, 1))))
			if report := get(ops.Fuse(g)); len(report.Dropped) != 1 {
				t.Fatal(report)
			}
			run(t, g)
			ok(t, b.T(0, 2, 1))
			same(t, n.Value(), get(eager.Div(a, b)))
		}
	}
}

func TestEmptyTensorsRunTwice(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, uniform(1, 0, 1, 0, 3))
	quotient, view := must(ops.Div(x, variable(g, f64(1, 2, 3)))), must(ops.UnsafeView(x, 5, -1))
	zeros := must(ops.ZerosLike(must(ops.Hypot(x, x))))
	rerun := machine(t, g)
	for range 2 {
		ok(t, rerun())
		same(t, quotient.Value(), uniform(1, 0, 1, 0, 3))
		same(t, zeros.Value(), uniform(1, 0, 1, 0, 3))
		same(t, view.Value(), uniform(1, 0, 1, 5, 0))
	}
}

func TestDeclaredShapesDecideTheBroadcast(t *testing.T) {
	g := G.NewGraph()
	column := G.NewMatrix(g, tensor.Float64, G.WithShape(3, 1), G.WithName("column"))
	ok(t, G.Let(column, f64(2, 4, 6))) // Gorgonia takes (3) for (3, 1)
	n := must(ops.Div(column, variable(g, f64(1, 2))))
	run(t, g)
	same(t, n.Value(), dense([]float64{2, 1, 4, 2, 6, 3}, 3, 2))
}

func TestScalars(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, dense([]float32{1, 3}))
	wide := must(ops.Div(variable(g, G.NewF64(1)), ops.Scalar(g, 2.0)))
	// These constants all print as 2.
	narrow := must(ops.Div(ops.Scalar(g, int8(2)), G.NewConstant(float32(2))))
	weak, sum := must(ops.Div(x, ops.Scalar(g, 2.0))), must(G.Add(wide, wide))
	mask := must(ops.Lt(ops.Scalar(g, 2), x, true))
	run(t, g, G.TraceExec())
	same(t, weak.Value(), dense([]float32{0.5, 1.5}))
	same(t, mask.Value(), dense([]float32{0, 1}))
	same(t, sum.Value(), 1.0)
	if _, isScalar := narrow.Value().(*G.F32); !isScalar {
		t.Errorf("a float32 scalar node holds a %T", narrow.Value())
	}
}

func TestScalarsThatDifferInTheLastBitStayApart(t *testing.T) {
	g := G.NewGraph()
	values := []any{0.1, math.Nextafter(0.1, 1), 0.0, math.Copysign(0, -1), ops.NewBF16(1), ops.NewBF16(1.01), int8(1), 1, true}
	seen := map[*G.Node]bool{}
	for _, v := range values {
		if seen[ops.Scalar(g, v)] = true; !seen[ops.Scalar(g, v)] {
			t.Errorf("%v makes a new node each time", v)
		}
	}
	if len(seen) != len(values) {
		t.Errorf("%d values became %d nodes", len(values), len(seen))
	}
}

func TestZerosLike(t *testing.T) {
	x, g := colMajor([]float64{1, 2, 3, 4, 5, 6}, 2, 3), G.NewGraph()
	for _, c := range []struct {
		opts     []ops.ZerosOption
		dtype    tensor.Dtype
		colMajor bool
	}{
		{nil, tensor.Float64, true},
		{[]ops.ZerosOption{ops.ZerosRowMajor()}, tensor.Float64, false},
		{[]ops.ZerosOption{ops.ZerosDtype(ops.Float16), ops.ZerosPinned()}, ops.Float16, true},
	} {
		n := must(ops.ZerosLike(variable(g, x), c.opts...))
		run(t, g)
		for _, z := range []tensor.Tensor{n.Value().(tensor.Tensor), get(eager.ZerosLike(x, c.opts...))} {
			same(t, z, tensor.New(tensor.Of(c.dtype), tensor.WithShape(2, 3)))
			if z.DataOrder().IsColMajor() != c.colMajor || (z.Strides()[0] == 1) != c.colMajor {
				t.Errorf("the order is %v and the strides are %v", z.DataOrder(), z.Strides())
			}
		}
	}
	all := dense([]float64{1, 2, 3, 4, 5, 6, 7, 8}, 2, 4)
	out := eager.ZerosInto(slice(all, nil, G.S(1, 4)))
	_, err := eager.ZerosLike(x, out, ops.ZerosDtype(tensor.Float32))
	fails(t, err, ops.ErrDtype)
	equal(t, all, 1, 2, 3, 4, 5, 6, 7, 8)
	get(eager.ZerosLike(x, out))
	equal(t, all, 1, 0, 0, 0, 5, 0, 0, 0)
}

func TestUnsafeView(t *testing.T) {
	x := dense([]float64{1, 2, 3, 4, 5, 6}, 2, 3)
	view := get(eager.UnsafeView(x, []int{3, -1}))
	same(t, view, dense(floats(x), 3, 2))
	if a, b := get(array.From(x)), get(array.From(view)); a.Overlaps(&b) {
		t.Error("the view shares its input's memory")
	}
	for _, out := range []*tensor.Dense{f64(9), f64(0, 0, 0, 0, 0, 0), transposed(uniform(1, 0, 1, 2, 3))} {
		get(eager.UnsafeView(x, []int{3, 2}, tensor.WithReuse(out)))
		same(t, out, view)
	}
	_, err := eager.UnsafeView(x, []int{6}, tensor.WithReuse(dense([]int32{1})))
	fails(t, err, ops.ErrDtype)
	for _, shape := range [][]int{{-1, -1}, {-2, -3}, {4}, {4, -1}, {0, -1}, {1 << 62, 4, -1}, {1, 1, 1, 1, 1, 1, 1, 1, 6}} {
		_, err := eager.UnsafeView(x, shape)
		fails(t, err, ops.ErrShape)
		_, err = ops.UnsafeView(variable(G.NewGraph(), x), shape...)
		fails(t, err, ops.ErrShape)
	}
}

func TestRoundingModes(t *testing.T) {
	for mode, want := range map[ops.Rounding]float64{ops.RoundNone: -3.5, ops.RoundTrunc: -3, ops.RoundFloor: -4} {
		g, x := G.NewGraph(), f64(-7)
		equal(t, get(eager.DivMode(x, 2, mode)), want)
		n := must(ops.DivMode(variable(g, f64(-7)), ops.Scalar(g, 2), mode))
		must(ops.DivModeInPlace(variable(g, x), ops.Scalar(g, 2), mode))
		run(t, g)
		equal(t, n.Value(), want)
		equal(t, x, want)
	}
}

func TestAStrideOfZeroCanBeReadButNotWritten(t *testing.T) {
	repeated := f64(2, 4, 8)
	repeated.AP = tensor.MakeAP(tensor.Shape{2, 3}, []int{0, 1}, 0, tensor.NotTriangle)
	same(t, get(eager.ZerosLike(repeated)), dense(make([]float64, 6), 2, 3))
	equal(t, get(eager.Div(repeated, 2)), 1, 2, 4, 1, 2, 4)
	equal(t, get(eager.UnsafeView(repeated, []int{6})), 2, 4, 8, 2, 4, 8)
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, repeated)
		product, sums := must(G.Mul(x, must(G.Transpose(x)))), must(G.Sum(x, 0))
		get(G.Grad(must(G.Sum(product)), x))
		rewrite(g, ops.Keep(product))
		run(t, g)
		equal(t, product.Value(), 84, 84, 84, 84)
		equal(t, sums.Value(), 4, 8, 16)
		says(t, ops.FuseSolver(G.NewVanillaSolver()).Step([]G.ValueGrad{x}), ops.ErrArgument, "stride of 0")
	})
	_, inPlace := eager.Div(repeated, 2, tensor.UseUnsafe())
	_, out := eager.Div(uniform(1, 1, 2, 2, 3), 2, tensor.WithReuse(repeated))
	says(t, inPlace, ops.ErrArgument, "stride of 0")
	says(t, out, ops.ErrArgument, "stride of 0")
	equal(t, repeated, 2, 4, 8, 2, 4, 8)
}

func TestAProductWithAVectorHasTheSameBitsInEveryLayout(t *testing.T) {
	for name, view := range views(37, 300) {
		g, row, column := G.NewGraph(), uniform(8, -1, 1, 37), uniform(9, -1, 1, 300)
		var products [2]G.Nodes
		for i, matrix := range []*G.Node{variable(g, view), variable(g, packed(view))} {
			products[i] = G.Nodes{must(G.Mul(matrix, variable(g, column))), must(G.Mul(variable(g, row), matrix))}
		}
		get(ops.Fuse(g))
		t.Run(name, func(t *testing.T) {
			run(t, g)
			same(t, products[0][0].Value(), products[1][0].Value())
			same(t, products[0][1].Value(), products[1][1].Value())
		})
	}
}
