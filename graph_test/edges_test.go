package graph

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/ops"
)

//go:embed testdata/edges.json.gz
var edges []byte

// edgeCase is one of testdata/edges.py's.
type edgeCase struct {
	Name                string
	Operands, Gradients []spelt
	Result              spelt
}

type spelt struct {
	Shape  []int
	Values []string
}

func (s spelt) floats() (values []float64) {
	for _, text := range s.Values {
		values = append(values, get(strconv.ParseFloat(text, 64)))
	}
	return values
}

func narrowed(shape []int, value func(i int) float64) *tensor.Dense {
	a := get(array.New(array.Spec{Type: dtype.Float32, Shape: shape}))
	for i := range a.Count() {
		array.Elements[float32](&a)[i] = float32(value(i))
	}
	return a.Dense(0)
}

type unaryFunc = func(*G.Node) (*G.Node, error)

func of(outer, inner unaryFunc) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return outer(must(inner(x))) }
}

func alongRows(f func(*G.Node, ...int) (*G.Node, error)) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return f(x, 1) }
}

func asImages(x *G.Node) (*G.Node, error) { return G.Reshape(x, tensor.Shape{x.Shape()[0], 1, 2, 2}) }

func filledLike(x *G.Node, value float64, shape ...int) *G.Node {
	return variable(x.Graph(), narrowed(shape, func(int) float64 { return value }))
}

func unaryEdges() map[string]unaryFunc {
	window, none, twos := tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}
	all := map[string]unaryFunc{
		"Abs": G.Abs, "Sign": G.Sign, "Ceil": G.Ceil, "Floor": G.Floor, "Sin": G.Sin, "Cos": G.Cos, "Exp": G.Exp, "Log": G.Log,
		"Log2": G.Log2, "Neg": G.Neg, "Square": G.Square, "Sqrt": G.Sqrt, "Inverse": G.Inverse, "InverseSqrt": G.InverseSqrt,
		"Cube": G.Cube, "Tanh": G.Tanh, "Sigmoid": G.Sigmoid, "Log1p": G.Log1p, "Expm1": G.Expm1, "Softplus": G.Softplus,
		"Mish": G.Mish, "Rectify": G.Rectify, "Log of Sigmoid": of(G.Log, G.Sigmoid), "Sqrt of Rectify": of(G.Sqrt, G.Rectify),
		"Sum": alongRows(G.Sum), "Mean": alongRows(G.Mean), "Max": alongRows(G.Max),
		"SoftMax": alongRows(G.SoftMax), "LogSoftMax": alongRows(G.LogSoftMax), "Sparsemax": alongRows(G.Sparsemax),
		"Log of SoftMax": of(G.Log, alongRows(G.SoftMax)), "Log of ops.SoftMax": of(G.Log, alongRows(ops.SoftMax)),
		"GlobalAveragePool2D": of(G.GlobalAveragePool2D, asImages),

		"LeakyRelu":            func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.125) },
		"Dropout of none":      func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0) },
		"LogSumExp":            func(x *G.Node) (*G.Node, error) { return G.LogSumExp(x, 0) },
		"ops.LogSumExp":        func(x *G.Node) (*G.Node, error) { return ops.LogSumExp(x, 1) },
		"ops.Slice of nothing": func(x *G.Node) (*G.Node, error) { return ops.Slice(x, nil, G.S(1, 1)) },
		"Transpose":            func(x *G.Node) (*G.Node, error) { return G.Transpose(x) },
		"ByIndices": func(x *G.Node) (*G.Node, error) {
			return G.ByIndices(x, variable(x.Graph(), dense([]int{6, 0, 6, 8})), 0)
		},
		"MaxPool2D":     of(func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, window, none, twos) }, asImages),
		"MaxPool1D":     of(func(x *G.Node) (*G.Node, error) { return G.MaxPool1D(x, 2, 0, 2) }, asImages),
		"Im2Col":        of(func(x *G.Node) (*G.Node, error) { return G.Im2Col(x, window, none, twos, []int{1, 1}) }, asImages),
		"AveragePool2D": of(func(x *G.Node) (*G.Node, error) { return G.AveragePool2D(x, window, none, twos) }, asImages),
		"Upsample2D":    of(func(x *G.Node) (*G.Node, error) { return G.Upsample2D(x, 2) }, asImages),
		"GroupNorm": of(func(x *G.Node) (*G.Node, error) {
			return G.GroupNorm(x, filledLike(x, 1, 1, 1, 1, 1), filledLike(x, 0, 1, 1, 1, 1), 1, 1, 1e-5)
		}, asImages),
		"BatchNorm": func(x *G.Node) (*G.Node, error) {
			shape := []int{1, x.Shape()[0], 2, 2}
			y, _, _, _, err := G.BatchNorm(must(G.Reshape(x, shape)), filledLike(x, 1, shape...), filledLike(x, 0, shape...), 0.1, 1e-5)
			return y, err
		},
	}
	for p := 1; p <= 4; p++ {
		all[fmt.Sprint("Norm ", p)] = func(x *G.Node) (*G.Node, error) { return G.Norm(x, 1, p) }
		all[fmt.Sprint("ops.Norm ", p)] = func(x *G.Node) (*G.Node, error) { return ops.Norm(x, 1, p) }
	}
	return all
}

func binaryEdges() map[string]nodeFunc {
	same := func(f func(a, b *G.Node, retSame bool) (*G.Node, error)) nodeFunc {
		return func(a, b *G.Node) (*G.Node, error) { return f(a, b, true) }
	}
	overRows := func(f func(a, b *G.Node, left, right []byte) (*G.Node, error)) nodeFunc {
		return func(a, b *G.Node) (*G.Node, error) { return f(a, b, nil, []byte{0}) }
	}
	asLines := func(x *G.Node) *G.Node { return must(G.Reshape(x, tensor.Shape{x.Shape()[0], 1, 1, x.Shape()[1]})) }
	ofSigmoid := func(f nodeFunc) nodeFunc {
		return func(x, target *G.Node) (*G.Node, error) { return f(must(G.Sigmoid(x)), target) }
	}
	return map[string]nodeFunc{
		"Add": G.Add, "Sub": G.Sub, "HadamardProd": G.HadamardProd, "HadamardDiv": G.HadamardDiv, "Pow": G.Pow, "Mul": G.Mul,
		"MinBetween": G.MinBetween, "MaxBetween": G.MaxBetween, "Lt": same(G.Lt), "Gte": same(G.Gte), "Ne": same(G.Ne),
		"Gt": same(G.Gt), "Lte": same(G.Lte), "Eq": same(G.Eq), "OuterProd": G.OuterProd,
		"ops.Hypot": ops.Hypot, "ops.Div": ops.Div, "ops.Remainder": ops.Remainder, "ops.FloorDiv": ops.FloorDiv, "ops.TruncDiv": ops.TruncDiv,
		"BinaryXent": G.BinaryXent, "BinaryXent of Sigmoid": ofSigmoid(G.BinaryXent),
		"ops.BinaryXent": ops.BinaryXent, "ops.BinaryXent of Sigmoid": ofSigmoid(ops.BinaryXent),
		"Sqrt of MaxBetween": func(a, b *G.Node) (*G.Node, error) { return G.Sqrt(must(G.MaxBetween(a, b))) },
		"BatchedMatMul":      func(a, b *G.Node) (*G.Node, error) { return G.BatchedMatMul(a, b) },
		"Tensordot":          func(a, b *G.Node) (*G.Node, error) { return G.Tensordot([]int{1}, []int{1}, a, b) },
		"BroadcastAdd":       overRows(G.BroadcastAdd), "BroadcastHadamardProd": overRows(G.BroadcastHadamardProd),
		"Conv1d":     func(x, w *G.Node) (*G.Node, error) { return G.Conv1d(asLines(x), asLines(w), 3, 0, 1, 1) },
		"Concat":     func(a, b *G.Node) (*G.Node, error) { return G.Concat(1, a, b) },
		"ops.Concat": func(a, b *G.Node) (*G.Node, error) { return ops.Concat(1, a, b) },
		"Conv2d": func(x, w *G.Node) (*G.Node, error) {
			return G.Conv2d(must(asImages(x)), must(asImages(w)), tensor.Shape{2, 2}, nil, []int{1, 1}, nil)
		},
	}
}

// differentiators are the ways to a gradient.
var differentiators = map[string]func(*G.Node, ...*G.Node) (G.Nodes, error){
	"G.Grad": G.Grad, "ops.Grad": ops.Grad,
	"G.Grad after Replace": func(cost *G.Node, wrt ...*G.Node) (G.Nodes, error) {
		get(ops.Replace(cost.Graph()))
		return G.Grad(cost, wrt...)
	},
}

func (c *edgeCase) build(g *G.ExprGraph) (y *G.Node, operands G.Nodes) {
	for _, o := range c.Operands {
		values := o.floats()
		operands = append(operands, variable(g, narrowed(o.Shape, func(i int) float64 { return values[i] })))
	}
	if len(operands) == 1 {
		return must(unaryEdges()[c.Name](operands[0])), operands
	}
	return must(binaryEdges()[c.Name](operands[0], operands[1])), operands
}

func (c *edgeCase) check(t *testing.T, d device, way string) {
	g := G.NewGraph()
	y, operands := c.build(g)
	incoming := variable(g, narrowed(y.Shape(), func(i int) float64 { return float64(i%3 + 1) }))
	cost := must(G.Sum(must(G.HadamardProd(y, incoming))))
	gradients, err := differentiators[way](cost, operands...)
	if errors.As(err, new(G.SymDiffError)) { // G.Grad gives no zeros
		gradients, err = ops.Grad(cost, operands...)
	}
	ok(t, err)
	if report := get(ops.Fuse(g, d.on(), ops.Keep(y))); len(report.Left)+len(report.Warnings()) > 0 {
		t.Error(report)
	}
	run(t, g)
	c.Result.compare(t, "value", y.Value())
	for i, n := range gradients {
		c.Gradients[i].compare(t, fmt.Sprint("gradient ", i), n.Value())
	}
}

func (s spelt) compare(t *testing.T, what string, v G.Value) {
	got, want := floats(v), s.floats()
	if len(got) != len(want) {
		t.Fatalf("the %s has %d elements, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		if got[i] != w && !(math.IsNaN(got[i]) && math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(got[i]-w) <= 1e-4*math.Abs(w)+1e-6)) {
			t.Errorf("element %d of the %s is %.6g, want %.6g", i, what, got[i], w)
		}
	}
}

func TestEdgesAgreeWithPyTorch(t *testing.T) {
	var cases []edgeCase
	ok(t, json.NewDecoder(get(gzip.NewReader(bytes.NewReader(edges)))).Decode(&cases))
	everywhere(t, func(t *testing.T, d device) {
		for _, c := range cases {
			for way := range differentiators {
				if way == "G.Grad" && c.Name == "GlobalAveragePool2D" { // on which it panics
					continue
				}
				if way == "G.Grad" && c.Name == "OuterProd" && len(c.Operands[0].Values) != len(c.Operands[1].Values) { // its graph cannot run
					continue
				}
				t.Run(fmt.Sprint(c.Name, c.Operands[0].Shape, way), func(t *testing.T) {
					parallel(t)
					c.check(t, d, way)
				})
			}
		}
	})
}

func TestNumbersAtTheEdges(t *testing.T) {
	f32 := func(values ...float32) *tensor.Dense { return dense(values) }
	for name, c := range map[string]struct {
		x     *tensor.Dense
		build func(x *G.Node) *G.Node
		want  []float64
	}{
		"BinaryXent of a saturated sigmoid": {f32(50, 50, -120, -120), func(x *G.Node) *G.Node {
			return must(ops.BinaryXent(must(G.Sigmoid(x)), variable(x.Graph(), f32(0, 1, 0, 1))))
		}, []float64{50, 0, 0, 120}},
		"cross-entropy where a probability underflows": {f32(-40, 95, 94), func(x *G.Node) *G.Node {
			return must(G.Neg(must(G.Sum(must(G.HadamardProd(must(G.Log(must(ops.SoftMax(x)))), variable(x.Graph(), f32(0, 1, 0))))))))
		}, []float64{0.3132617}},
		"GroupNorm of equal values": {narrowed([]int{1, 3, 16, 16}, func(int) float64 { return 1234.567 }), func(x *G.Node) *G.Node {
			return must(G.GroupNorm(x, filledLike(x, 1, 1, 3, 1, 1), filledLike(x, 0, 1, 3, 1, 1), 1, 3, 1e-5))
		}, make([]float64, 768)},
		"BatchNorm of equal values": {narrowed([]int{7, 2, 33, 31}, func(int) float64 { return 1234.567 }), func(x *G.Node) *G.Node {
			y, _, _, _, err := G.BatchNorm(x, filledLike(x, 1, 1, 2, 1, 1), filledLike(x, 0, 1, 2, 1, 1), 0.1, 1e-5)
			return must(y, err)
		}, make([]float64, 7*2*33*31)},
		"the gradient of a weight that the cost does not use": {f32(1, 2), func(x *G.Node) *G.Node {
			used := variable(x.Graph(), f32(3, 4))
			return get(ops.Grad(must(G.Sum(used)), used, x))[1]
		}, []float64{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
				g := G.NewGraph()
				y := c.build(variable(g, c.x))
				rewrite(g)
				run(t, g)
				near(t, y.Value(), c.want, 1e-6)
			})
		})
	}
}
