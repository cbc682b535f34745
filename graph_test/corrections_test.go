package graph

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

func counting(shape ...int) *tensor.Dense {
	values := make([]float64, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = float64(i + 1)
	}
	return dense(values, shape...)
}

// slope returns the gradient of x for an incoming gradient of 1, 2, 3 and so on.
func slope(y, x *G.Node) *G.Node {
	return get(G.Grad(must(G.Sum(must(G.HadamardProd(y, variable(x.Graph(), counting(y.Shape()...)))))), x))[0]
}

func TestRightWhereStockIsWrong(t *testing.T) {
	low := 1 / (1 + math.E)
	for name, c := range map[string]struct {
		x     *tensor.Dense
		build func(x *G.Node) *G.Node
		want  []float64
	}{
		"softmax of rows far apart": {dense([]float64{1000, 1001, 0, 1}, 2, 2), func(x *G.Node) *G.Node { return must(G.SoftMax(x)) }, []float64{low, 1 - low, low, 1 - low}},
		"log-softmax of the same":   {dense([]float64{1000, 1001, -1e30, 1}, 2, 2), func(x *G.Node) *G.Node { return must(G.LogSoftMax(x)) }, []float64{math.Log(low), math.Log(1 - low), -1e30, 0}},
		"max along two axes":        {counting(2, 2, 3, 2), func(x *G.Node) *G.Node { return must(G.Max(x, 2, 3)) }, []float64{6, 12, 18, 24}},
		"the gradient of ByIndices": {counting(2, 3), func(x *G.Node) *G.Node {
			return slope(must(G.ByIndices(x, variable(x.Graph(), dense([]int{2, 0})), 1)), x)
		}, []float64{2, 0, 1, 4, 0, 3}},
		"one element":               {counting(1, 3, 1), func(x *G.Node) *G.Node { return must(G.Slice(x, G.S(0), G.S(1), G.S(0))) }, []float64{2}},
		"the gradient of Log2":      {f64(1, 4), func(x *G.Node) *G.Node { return slope(must(G.Log2(x)), x) }, []float64{1 / math.Ln2, 0.5 / math.Ln2}},
		"the gradient of OuterProd": {f64(1, 2), func(x *G.Node) *G.Node { return slope(must(G.OuterProd(x, x)), x) }, []float64{12, 21}},
		"the gradient of AveragePool2D": {counting(1, 1, 2, 4), func(x *G.Node) *G.Node {
			return slope(must(G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})), x)
		}, []float64{0.25, 0.25, 0.5, 0.5, 0.25, 0.25, 0.5, 0.5}},
		"the sum of a stepped slice": {counting(2, 5), func(x *G.Node) *G.Node { return must(G.Sum(must(ops.Slice(x, nil, G.S(0, 5, 2))))) }, []float64{33}},
		"LogSumExp":                  {f64(1, 2, 3), func(x *G.Node) *G.Node { return must(ops.LogSumExp(x, 0)) }, []float64{3.40760596444438}},
		"ties of Max":                {dense([]float64{5, 5, 1, 2}, 2, 2), func(x *G.Node) *G.Node { return slope(must(G.Max(x, 1)), x) }, []float64{1, 1, 0, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, d device) {
				for _, rewrite := range rewriters {
					g := G.NewGraph()
					y := c.build(variable(g, c.x.Clone().(*tensor.Dense)))
					get(rewrite(g, d.on()))
					run(t, g)
					near(t, y.Value(), c.want, 1e-12)
				}
			})
		})
	}
}

func TestAnIndexOutOfRangeIsAnError(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g, picks := G.NewGraph(), []int{1, 0}
		y := must(G.ByIndices(variable(g, counting(2, 2)), variable(g, dense(picks)), 0))
		get(ops.Fuse(g, d.on()))
		rerun := machine(t, g)
		for _, picks[1] = range []int{2, -1, 1 << 40, 2, 2} {
			fails(t, rerun(), ops.ErrRange)
		}
		picks[1] = 0
		ok(t, rerun())
		equal(t, y.Value(), 3, 4, 1, 2)
	})
}

func TestMovesAndSumsOfOtherDtypes(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, dt := range []tensor.Dtype{tensor.Int, tensor.Int32, tensor.Uint8, ops.Float16, tensor.Float32} {
			g := G.NewGraph()
			x := variable(g, get(ops.Convert(dense([]uint8{1, 2, 3, 4, 5, 6}, 2, 3), dt)))
			moved := must(G.Concat(0, must(G.Transpose(x)), must(G.Reshape(x, tensor.Shape{3, 2}))))
			picked := must(G.ByIndices(must(G.Slice(moved, G.S(1, 5))), variable(g, dense([]int{3, 0})), 0))
			sums, largest := must(G.Sum(picked, 0)), must(G.Max(x, 1))
			if report := get(ops.Fuse(g, d.on())); len(report.Left) > 0 && dt != ops.Float16 {
				t.Errorf("%v: %v", dt, report)
			}
			run(t, g)
			equal(t, sums.Value(), 5, 9)
			equal(t, largest.Value(), 3, 6)
		}
	})
}

func TestConvType(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, f64(1.5, -2.75))
		narrow, whole := must(G.ConvType(x, tensor.Float64, tensor.Float32)), must(G.ConvType(x, tensor.Float64, tensor.Int))
		gradient := get(ops.Grad(must(G.Sum(must(G.Square(narrow)))), x))[0]
		get(ops.Fuse(g, d.on()))
		run(t, g)
		same(t, whole.Value(), dense([]int{1, -2}))
		same(t, gradient.Value(), f64(3, -5.5))
	})
}

// TestAnEmptyBatch gives each op's first operand no rows. Whatever Gorgonia can build then must run, and give no gradient.
func TestAnEmptyBatch(t *testing.T) {
	ones := []int{1, 1}
	for name, build := range map[string]func(x, w *G.Node) (*G.Node, error){
		"Conv2d":    func(x, w *G.Node) (*G.Node, error) { return G.Conv2d(x, w, tensor.Shape{2, 2}, ones, ones, ones) },
		"MaxPool2D": func(x, _ *G.Node) (*G.Node, error) { return G.MaxPool2D(x, tensor.Shape{2, 2}, ones, ones) },
		"Average":   func(x, _ *G.Node) (*G.Node, error) { return G.AveragePool2D(x, tensor.Shape{2, 2}, ones, ones) },
		"Global":    func(x, _ *G.Node) (*G.Node, error) { return G.GlobalAveragePool2D(x) },
		"SoftMax":   func(x, _ *G.Node) (*G.Node, error) { return G.SoftMax(x) },
		"Sparsemax": func(x, _ *G.Node) (*G.Node, error) { return G.Sparsemax(x) },
		"Sum":       func(x, _ *G.Node) (*G.Node, error) { return G.Sum(x, 0) },
		"Dropout":   func(x, _ *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) },
		"Transpose": func(x, _ *G.Node) (*G.Node, error) { return G.Transpose(x, 1, 0, 3, 2) },
		"Slice":     func(x, _ *G.Node) (*G.Node, error) { return ops.Slice(x, nil, G.S(1)) },
		"Concat":    func(x, _ *G.Node) (*G.Node, error) { return G.Concat(1, x, x) },
		"Upsample":  func(x, _ *G.Node) (*G.Node, error) { return G.Upsample2D(x, 2) },
		"ByIndices": func(x, _ *G.Node) (*G.Node, error) { return G.ByIndices(x, variable(x.Graph(), dense([]int{1})), 1) },
		"Mul": func(x, w *G.Node) (*G.Node, error) {
			return G.Mul(must(ops.UnsafeView(x, 0, 4)), must(ops.UnsafeView(w, 4, -1)))
		},
		"BatchNorm": func(x, _ *G.Node) (*G.Node, error) {
			y, _, _, _, err := G.BatchNorm(x, x, x, 0.1, 1e-5)
			return y, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, d device) {
				g := G.NewGraph()
				x, w := variable(g, uniform(1, 0, 1, 0, 3, 4, 5)), variable(g, counting(2, 3, 2, 2))
				cost := must(G.Add(must(G.Sum(must(ops.UnsafeView(must(build(x, w)), -1)))), must(G.Sum(must(G.Ravel(w))))))
				gradient := get(ops.Grad(cost, w))[0]
				if report := get(ops.Fuse(g, d.on())); len(report.Left) > 0 {
					t.Error(report)
				}
				run(t, g)
				equal(t, cost.Value(), 300)
				equal(t, gradient.Value(), slices.Repeat([]float64{1}, 24)...)
			})
		})
	}
}

func TestAnAtOutsideItsTensorIsNotTakenForAnotherElement(t *testing.T) {
	for _, at := range [][]int{{0, 3}, {1, -1}} {
		x := variable(G.NewGraph(), counting(2, 3))
		must(G.At(x, at...))
		if report := get(ops.Fuse(x.Graph())); len(report.Left) != 1 || !strings.Contains(report.Left[0].Reason, "is not in a tensor") {
			t.Errorf("at %v: %v", at, report)
		}
	}
}
