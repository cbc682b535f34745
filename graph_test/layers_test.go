package graph

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/ops"
)

//go:embed testdata/layers.json.gz
var layerVectors []byte

// layerCase is one of testdata/layers.py. An operand whose gradient is not wanted has nil for that.
type layerCase struct {
	Name                string
	Operands, Gradients []*recorded
	Result, Incoming    *recorded
}

type recorded struct {
	Dtype  string
	Shape  []int
	Values string
}

var layerCases = sync.OnceValue(func() map[string]layerCase {
	var all []layerCase
	get(0, json.NewDecoder(get(gzip.NewReader(bytes.NewReader(layerVectors)))).Decode(&all))
	byName := map[string]layerCase{}
	for _, c := range all {
		byName[c.Name] = c
	}
	return byName
})

func (s *recorded) floats() (values []float64) {
	for word := range strings.FieldsSeq(s.Values) {
		values = append(values, get(strconv.ParseFloat(word, 64)))
	}
	return values
}

// tensor gives floats the dtype that is asked for.
func (s *recorded) tensor(floatType tensor.Dtype) *tensor.Dense {
	values := s.floats()
	if s.Dtype == "float64" {
		return get(ops.Convert(shaped(values, s.Shape), floatType))
	}
	integers, truths := make([]int64, len(values)), make([]bool, len(values))
	for i, v := range values {
		integers[i], truths[i] = int64(v), v != 0
	}
	if s.Dtype == "bool" {
		return shaped(truths, s.Shape)
	}
	return get(ops.Convert(shaped(integers, s.Shape), allDtypes[slices.IndexFunc(allDtypes, func(dt tensor.Dtype) bool { return dt.Name() == s.Dtype })]))
}

// shaped is dense for any rank.
func shaped[T any](values []T, shape []int) *tensor.Dense {
	a := get(array.From(dense(values)))
	return new(array.Over(array.Spec{Type: a.Type, Shape: shape}, a.Data)).Dense(0)
}

type layer = func(x ...*G.Node) (*G.Node, error)

func binaryLayer(f nodeFunc) layer {
	return func(x ...*G.Node) (*G.Node, error) { return f(x[0], x[1]) }
}

func unaryLayer(f func(*G.Node) (*G.Node, error)) layer {
	return func(x ...*G.Node) (*G.Node, error) { return f(x[0]) }
}

// optional returns an operand that a case may lack.
func optional(x []*G.Node, i int) *G.Node { return append(slices.Clone(x), nil, nil)[i] }

func attention(opts ...ops.AttentionOption) layer {
	return func(x ...*G.Node) (*G.Node, error) {
		all := slices.Clone(opts)
		for _, extra := range x[3:] {
			if get(dtype.Of(extra.Dtype())).IsInt() {
				all = append(all, ops.Lengths(extra))
			} else {
				all = append(all, ops.Mask(extra))
			}
		}
		return ops.Attention(x[0], x[1], x[2], all...)
	}
}

func crossEntropy(opts ...ops.LossOption) layer {
	return func(x ...*G.Node) (*G.Node, error) {
		if len(x) > 2 {
			return ops.CrossEntropy(x[0], x[1], append(slices.Clone(opts), ops.ClassWeights(x[2]))...)
		}
		return ops.CrossEntropy(x[0], x[1], opts...)
	}
}

func convolution(opts ...ops.WindowOption) layer {
	return func(x ...*G.Node) (*G.Node, error) { return ops.Conv(x[0], x[1], optional(x, 2), opts...) }
}

func maxPool(window []int, opts ...ops.WindowOption) layer {
	return func(x ...*G.Node) (*G.Node, error) { return ops.MaxPool(x[0], window, opts...) }
}

func adaptivePool(sizes ...int) layer {
	return func(x ...*G.Node) (*G.Node, error) { return ops.AdaptiveAvgPool(x[0], sizes...) }
}

func gelu(opts ...ops.GELUOption) layer {
	return func(x ...*G.Node) (*G.Node, error) { return ops.GELU(x[0], opts...) }
}

func rotary(opts ...ops.RotaryOption) layer {
	return func(x ...*G.Node) (*G.Node, error) { return ops.Rotary(x[0], opts...) }
}

func layerNorm(opts ...ops.NormOption) layer {
	return func(x ...*G.Node) (*G.Node, error) {
		return ops.LayerNorm(x[0], optional(x, 1), optional(x, 2), opts...)
	}
}

func batchNorm(opts ...ops.NormOption) layer {
	return func(x ...*G.Node) (*G.Node, error) {
		return ops.BatchNorm(x[0], nil, nil, optional(x, 1), optional(x, 2), opts...)
	}
}

func linear(x ...*G.Node) (*G.Node, error) { return ops.Linear(x[0], x[1], optional(x, 2)) }

// afterConv gives a layer images whose channels a GPU may have put last.
func afterConv(next layer, opts ...ops.WindowOption) layer {
	return func(x ...*G.Node) (*G.Node, error) {
		return next(append(G.Nodes{must(ops.Conv(x[0], x[1], nil, opts...))}, x[2:]...)...)
	}
}

var layersByName = map[string]layer{
	"Add": binaryLayer(ops.Add), "Sub": binaryLayer(ops.Sub), "Mul": binaryLayer(ops.Mul),
	"Cast":    func(x ...*G.Node) (*G.Node, error) { return ops.Mul(x[0], must(ops.Cast(x[0], tensor.Int8))) },
	"Reshape": func(x ...*G.Node) (*G.Node, error) { return ops.Reshape(x[0], 4, -1) },
	"Permute": func(x ...*G.Node) (*G.Node, error) { return ops.Permute(x[0], -1, 0, 3, 2, 1) },
	"Narrow":  func(x ...*G.Node) (*G.Node, error) { return ops.Narrow(x[0], -2, -2, 1) },
	"Split evenly": func(x ...*G.Node) (*G.Node, error) {
		parts := get(ops.Split(x[0], -1, 2))
		return ops.Mul(must(ops.Mul(parts[0], parts[1])), parts[2])
	},
	"Split by sizes": func(x ...*G.Node) (*G.Node, error) {
		parts := get(ops.Split(x[0], 0, 1, -1, 4))
		return ops.Mul(must(ops.Mul(parts[0], parts[1])), parts[2])
	},
	"MatMul": binaryLayer(ops.MatMul), "Linear": linear, "Embedding": binaryLayer(ops.Embedding),
	"Erf": unaryLayer(ops.Erf), "ReLU": unaryLayer(ops.ReLU), "SiLU": unaryLayer(ops.SiLU), "GELU": gelu(), "GELU by tanh": gelu(ops.ByTanh()),

	"LayerNorm": layerNorm(), "LayerNorm of two axes": layerNorm(ops.Epsilon(0.5)),
	"RMSNorm":                  func(x ...*G.Node) (*G.Node, error) { return ops.RMSNorm(x[0], x[1], ops.Epsilon(1e-5)) },
	"RMSNorm without a weight": func(x ...*G.Node) (*G.Node, error) { return ops.RMSNorm(x[0], nil) },
	"BatchNorm":                batchNorm(), "BatchNorm of rows": batchNorm(ops.Epsilon(0.25)), "BatchNorm after Conv": afterConv(batchNorm()),

	"Attention": attention(), "Attention of matrices": attention(ops.Scale(-0.25)),
	"causal Attention": attention(ops.Causal()), "grouped Attention": attention(ops.Causal()),
	"Rotary": rotary(), "interleaved Rotary": rotary(ops.Interleaved(), ops.Frequencies(1, 0.25, 0.125)),
	"Rotary at positions": func(x ...*G.Node) (*G.Node, error) { return ops.Rotary(x[0], ops.Positions(x[1]), ops.Base(500)) },

	"CrossEntropy": crossEntropy(), "CrossEntropy of pixels": crossEntropy(ops.IgnoreLabel(1), ops.Smoothing(0.25)),
	"summed CrossEntropy": crossEntropy(ops.Summed()), "unreduced CrossEntropy": crossEntropy(ops.Unreduced(), ops.Smoothing(0.125)),
	"smooth CrossEntropy": crossEntropy(ops.Smoothing(0.25)),

	"Conv of lines":  convolution(ops.Stride(2), ops.Padding(1)),
	"Conv":           convolution(ops.Stride(2, 1), ops.Padding(1, 2), ops.Dilation(1, 2)),
	"Conv in groups": convolution(ops.Stride(2), ops.Groups(2)), "depthwise Conv": convolution(ops.Padding(1), ops.Groups(8)),
	"Conv of volumes":  convolution(ops.Stride(2, 1, 1), ops.Padding(1, 0, 1), ops.Dilation(1, 2, 1), ops.Groups(2)),
	"MaxPool of lines": maxPool([]int{2}, ops.CeilMode()), "MaxPool": maxPool([]int{3}, ops.Stride(2), ops.Padding(1)),
	"MaxPool with ties":      maxPool([]int{2, 3}, ops.Stride(1)),
	"MaxPool in ceil mode":   maxPool([]int{3, 2}, ops.Stride(2, 3), ops.Padding(1, 0), ops.CeilMode()),
	"dilated MaxPool":        maxPool([]int{2}, ops.Stride(1, 2), ops.Padding(1), ops.Dilation(3, 2)),
	"MaxPool of volumes":     maxPool([]int{3, 2, 2}, ops.Stride(2, 1, 2), ops.Padding(1, 0, 1), ops.CeilMode()),
	"MaxPool after Conv":     afterConv(maxPool([]int{3}, ops.Stride(2), ops.Padding(1))),
	"global AdaptiveAvgPool": adaptivePool(1), "AdaptiveAvgPool": adaptivePool(3, 2), "AdaptiveAvgPool up": adaptivePool(7),
	"AdaptiveAvgPool of volumes": adaptivePool(2, 1, 4),
}

// layerOf returns the one with the longest name that a case's starts with, or nil.
func layerOf(name string) layer {
	for layersByName[name] == nil && strings.Contains(name, " ") {
		name = name[:strings.LastIndex(name, " ")]
	}
	return layersByName[name]
}

// floatTolerances are shares of the largest element of a result.
var floatTolerances = map[tensor.Dtype]float64{tensor.Float64: 1e-12, tensor.Float32: 1e-5, ops.Float16: 3e-3, ops.BFloat16: 2e-2}

// mismatch compares special values exactly.
func mismatch(got, want []float64, tolerance float64) error {
	scale := math.SmallestNonzeroFloat32
	for _, w := range want {
		if !math.IsNaN(w - w) {
			scale = max(scale, math.Abs(w))
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	for i, w := range want {
		if g := got[i]; g != w && !(math.Abs(g-w) <= tolerance*scale) && !(math.IsNaN(g) && math.IsNaN(w)) {
			return fmt.Errorf("from element %d of %d on, got %.6g, want %.6g", i, len(want), got[i:min(i+6, len(got))], want[i:min(i+6, len(got))])
		}
	}
	return nil
}

// probe is a graph of several layers, whose cost gives each one's result a gradient of its own.
type probe struct {
	graph  *G.ExprGraph
	cost   *G.Node
	wanted G.Nodes
}

func newProbe() *probe { return &probe{graph: G.NewGraph()} }

func (p *probe) variable(t *tensor.Dense, wanted bool) *G.Node {
	n := must(ops.Variable(p.graph, t, fmt.Sprint("v", len(p.graph.AllNodes()))))
	if wanted {
		p.wanted = append(p.wanted, n)
	}
	return n
}

func (p *probe) weigh(result *G.Node, incoming *tensor.Dense) {
	p.weighBy(result, p.variable(incoming, false))
}

func (p *probe) weighBy(result, incoming *G.Node) {
	term := must(ops.Sum(must(ops.Mul(must(ops.Cast(result, tensor.Float64)), incoming))))
	if p.cost != nil {
		term = must(ops.Add(p.cost, term))
	}
	p.cost = term
}

// add returns the result, and then the operands.
func (p *probe) add(c layerCase, build layer, dt tensor.Dtype) G.Nodes {
	var operands G.Nodes
	for i, o := range c.Operands {
		operands = append(operands, p.variable(o.tensor(dt), c.Gradients[i] != nil))
	}
	result := must(build(operands...))
	p.weigh(result, c.Incoming.tensor(tensor.Float64))
	return append(G.Nodes{result}, operands...)
}

func (c layerCase) check(t *testing.T, nodes G.Nodes, tolerance float64, gradientOf func(*G.Node) G.Value) {
	t.Helper()
	if !slices.Equal(nodes[0].Shape(), c.Result.Shape) {
		t.Errorf("%s: got the shape %v, want %v", c.Name, nodes[0].Shape(), c.Result.Shape)
	} else if err := mismatch(floats(nodes[0].Value()), c.Result.floats(), tolerance); err != nil {
		t.Errorf("%s: %v", c.Name, err)
	}
	for i, want := range c.Gradients {
		if want == nil {
			continue
		}
		if err := mismatch(floats(gradientOf(nodes[1+i])), want.floats(), tolerance); err != nil {
			t.Errorf("%s, the gradient of operand %d: %v", c.Name, i, err)
		}
	}
}

func derivative(n *G.Node) G.Value { return n.Deriv().Value() }

// probeLayers builds every case, and returns its nodes and all results.
func probeLayers(dt tensor.Dtype) (p *probe, nodes map[string]G.Nodes, results G.Nodes) {
	p, nodes = newProbe(), map[string]G.Nodes{}
	for _, name := range slices.Sorted(maps.Keys(layerCases())) {
		if !slices.Contains([]string{"GPT-2", "Llama", "running statistics"}, name) {
			nodes[name] = p.add(layerCases()[name], layerOf(name), dt)
			results = append(results, nodes[name][0])
		}
	}
	return p, nodes, results
}

func checkLayers(t *testing.T, nodes map[string]G.Nodes, dt tensor.Dtype, gradientOf func(*G.Node) G.Value) {
	t.Helper()
	for name, all := range nodes {
		if got := all[0].Dtype(); got != dt && (got != tensor.Float32 || !strings.Contains(name, "CrossEntropy")) {
			t.Errorf("%s gives %v", name, got)
		}
		layerCases()[name].check(t, all, floatTolerances[dt], gradientOf)
	}
}

// withAndWithoutRoutines also runs a test on a device that has only the fallbacks.
func withAndWithoutRoutines(t *testing.T, test func(*testing.T, device)) {
	everywhere(t, test)
	t.Run("fallbacks", func(t *testing.T) {
		d := fakeDevice(t, 1<<30)
		d.fake.NoRoutines = true
		test(t, d)
	})
}

func TestLayersGiveWhatPyTorchGives(t *testing.T) {
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		for dt := range floatTolerances {
			t.Run(dt.Name(), func(t *testing.T) {
				p, nodes, results := probeLayers(dt)
				get(ops.Grad(p.cost, p.wanted...))
				get(ops.Fuse(p.graph, d.on(), ops.Keep(results...)))
				run(t, p.graph)
				checkLayers(t, nodes, dt, derivative)
			})
		}
	})
}

func TestLayersRunNodeByNodeWithStockGradients(t *testing.T) {
	needLisp(t)
	p, nodes, _ := probeLayers(tensor.Float64)
	get(G.Grad(p.cost, p.wanted...))
	run(t, p.graph, G.TraceExec())
	checkLayers(t, nodes, tensor.Float64, derivative)

	p, nodes, _ = probeLayers(tensor.Float64)
	ok(t, G.NewLispMachine(p.graph).RunAll())
	checkLayers(t, nodes, tensor.Float64, func(n *G.Node) G.Value { return get(n.Grad()) })
}

// TestModelsGiveWhatHuggingFacesGive has a tolerance for float32, in which its Llama computes the norms and the angles.
func TestModelsGiveWhatHuggingFacesGive(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for name, config := range map[string]workloads.Config{
			"GPT-2": workloads.GPT2{Batch: 2, Tokens: 7, Width: 16, Heads: 2, Layers: 2, Vocabulary: 23},
			"Llama": workloads.Llama{Batch: 2, Tokens: 7, Width: 16, Heads: 4, KeyHeads: 2, Hidden: 24, Layers: 2, Vocabulary: 23},
		} {
			c, w := layerCases()[name], get(workloads.New(config))
			variables := slices.Concat(w.Inputs, w.Weights)
			for i, n := range variables {
				ok(t, G.Let(n, c.Operands[i].tensor(tensor.Float32)))
			}
			get(ops.Fuse(w.Graph, d.on(), ops.Keep(w.Logits)))
			run(t, w.Graph)
			c.check(t, append(G.Nodes{w.Logits}, variables...), 2e-5, derivative)
			near(t, w.Cost.Value(), c.Incoming.floats(), 1e-6)
		}
	})
}
