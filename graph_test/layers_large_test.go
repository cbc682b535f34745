package graph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/ops"
)

// sized is a layer with operands large enough for several blocks of its kernels, and with ragged edges.
type sized struct {
	name     string
	build    layer
	operands []operand
}

// operand has integers below a count, or floats if that is 0.
type operand struct {
	count int
	shape []int
}

func floatsOf(shape ...int) operand { return operand{shape: shape} }

// draw gives multiples of 1/16, which every float type holds. Half of the integers are one and the same.
func (o operand) draw(r *rand.Rand, dt tensor.Dtype) *tensor.Dense {
	values, integers := make([]float32, array.Count(o.shape)), make([]int32, array.Count(o.shape))
	for i := range values {
		if o.count == 0 {
			values[i] = float32(r.IntN(48)-24) / 16
		} else {
			integers[i] = int32(max(r.IntN(2*o.count)-o.count, 0)+o.count-1) % int32(o.count)
		}
	}
	if o.count > 0 {
		return shaped(integers, o.shape)
	}
	return get(ops.Convert(shaped(values, o.shape), dt))
}

func attentionCases() (all []sized) {
	heads := func(name string, build layer, keyHeads, queries, keys, size int, extras ...operand) {
		all = append(all, sized{fmt.Sprint(name, " of size ", size), build,
			append([]operand{floatsOf(2, 4, queries, size), floatsOf(2, keyHeads, keys, size), floatsOf(2, keyHeads, keys, size)}, extras...)})
	}
	for _, size := range []int{8, 24, 64, 128, 256, 264} {
		heads("causal", attention(ops.Causal()), 2, 203, 203, size)
	}
	heads("whole tiles", attention(ops.Causal()), 4, 256, 256, 64)
	heads("fewer queries", attention(), 1, 70, 201, 64)
	heads("fewer keys", attention(ops.Causal()), 4, 250, 137, 80)
	heads("a mask and lengths", attention(), 2, 131, 150, 64, floatsOf(4, 131, 150), operand{140, []int{2}})
	heads("dropout", attention(ops.Causal(), ops.DropoutRate(0.25)), 2, 140, 140, 64)
	return all
}

func otherSizedCases() []sized {
	pooled := func(x ...*G.Node) (*G.Node, error) {
		return ops.MaxPool(must(ops.Conv(x[0], x[1], nil, ops.Groups(24))), []int{3}, ops.Stride(2), ops.Padding(1))
	}
	return []sized{
		{"long rows of logits", crossEntropy(ops.Summed()), []operand{floatsOf(33, 8200), {8200, []int{33}}}},
		{"odd rows of logits", crossEntropy(ops.Summed(), ops.Smoothing(0.25)), []operand{floatsOf(33, 4099), {4099, []int{33}}}},
		{"long rows of a norm", layerNorm(), []operand{floatsOf(210, 5004), floatsOf(5004), floatsOf(5004)}},
		{"a tall norm", layerNorm(), []operand{floatsOf(4100, 264), floatsOf(264), floatsOf(264)}},
		{"a bias", linear, []operand{floatsOf(10500, 8), floatsOf(101, 8), floatsOf(101)}},
		{"many ids", binaryLayer(ops.Embedding), []operand{{3000, []int{7, 300}}, floatsOf(3000, 20)}},
		{"odd ids", binaryLayer(ops.Embedding), []operand{{40000, []int{255}}, floatsOf(40000, 3)}},
		{"a batch norm", afterConv(batchNorm(), ops.Padding(1)), []operand{floatsOf(5, 3, 95, 95), floatsOf(24, 3, 3, 3), floatsOf(24), floatsOf(24)}},
		{"a pool", pooled, []operand{floatsOf(3, 24, 21, 20), floatsOf(24, 1, 1, 1)}},
		{"a strided convolution", convolution(ops.Stride(2), ops.Padding(3)), []operand{floatsOf(3, 3, 38, 37), floatsOf(16, 3, 7, 7), floatsOf(16)}},
		{"a pointwise convolution", convolution(ops.Stride(2)), []operand{floatsOf(3, 24, 21, 20), floatsOf(40, 24, 1, 1)}},
		{"a small pointwise one", convolution(), []operand{floatsOf(3, 24, 2, 2), floatsOf(40, 24, 1, 1)}},
		{"a wide convolution", convolution(ops.Padding(1)), []operand{floatsOf(5, 64, 13, 14), floatsOf(72, 64, 3, 3)}},
		{"a wide dilated one", convolution(ops.Padding(1), ops.Dilation(2)), []operand{floatsOf(5, 32, 13, 14), floatsOf(40, 32, 3, 3)}},
		{"windows that leave a row out", convolution(ops.Stride(2)), []operand{floatsOf(2, 5, 13, 14), floatsOf(8, 5, 2, 2)}},
		{"windows that leave a column out", convolution(ops.Stride(2)), []operand{floatsOf(2, 5, 14, 13), floatsOf(8, 5, 2, 2)}},
		{"a convolution in tiles", convolution(ops.Padding(1)), []operand{floatsOf(9, 136, 27, 28), floatsOf(132, 136, 3, 3)}},
		{"tiles without padding", convolution(), []operand{floatsOf(7, 65, 33, 29), floatsOf(330, 65, 3, 3)}},
	}
}

// resultsOf returns, for each case, the result and the gradients of the floats.
func resultsOf(t *testing.T, cases []sized, dt tensor.Dtype, opts ...ops.Option) (all [][][]float64) {
	p, r := newProbe(), rand.New(rand.NewPCG(1, 2))
	var results G.Nodes
	var ends []int
	for _, c := range cases {
		var operands G.Nodes
		for _, o := range c.operands {
			operands = append(operands, p.variable(o.draw(r, dt), o.count == 0))
		}
		result := must(c.build(operands...))
		p.weigh(result, operand{shape: result.Shape()}.draw(r, tensor.Float64))
		results, ends = append(results, result), append(ends, len(p.wanted))
	}
	gradients := get(ops.Grad(p.cost, p.wanted...))
	get(ops.Fuse(p.graph, append(opts, ops.Keep(results...), ops.Seed(3))...))
	run(t, p.graph)
	for i, first := 0, 0; i < len(cases); i, first = i+1, ends[i] {
		values := [][]float64{floats(results[i].Value())}
		for _, g := range gradients[first:ends[i]] {
			values = append(values, floats(g.Value()))
		}
		all = append(all, values)
	}
	return all
}

// TestLargeLayersAgreeEverywhere compares with float64 on the CPU. Each device also gives the same bits twice.
func TestLargeLayersAgreeEverywhere(t *testing.T) {
	long(t)
	cases := append(attentionCases(), otherSizedCases()...)
	want := resultsOf(t, cases, tensor.Float64)
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		check := func(name string, dt tensor.Dtype, tolerance float64, mode ops.MathMode) {
			t.Run(name, func(t *testing.T) {
				got := resultsOf(t, cases, dt, d.on(), ops.Precision(mode))
				compareResults(t, cases, got, want, tolerance)
				if d.fake == nil && d.Device != nil {
					compareResults(t, cases, resultsOf(t, cases, dt, d.on(), ops.Precision(mode)), got, 0)
				}
			})
		}
		check("float32", tensor.Float32, floatTolerances[tensor.Float32], ops.Exact)
		check("bfloat16", ops.BFloat16, floatTolerances[ops.BFloat16], ops.Exact)
		if d.fake == nil && d.Device != nil {
			check("float64", tensor.Float64, floatTolerances[tensor.Float64], ops.Exact)
			check("float16", ops.Float16, floatTolerances[ops.Float16], ops.Exact)
			check("TF32", tensor.Float32, floatTolerances[ops.Float16], ops.TF32)
			check("mixed", tensor.Float32, floatTolerances[ops.BFloat16], ops.MixedBF16)
		}
	})
}

func TestAnInfinityStaysInItsWindows(t *testing.T) {
	long(t)
	outcome := func(dt tensor.Dtype, opts ...ops.Option) [][]float64 {
		s := &sheet{probe: newProbe(), dt: dt}
		images, incoming := uniform(1, -1, 1, 38, 64, 28, 27), uniform(2, -1, 1, 38, 72, 28, 27)
		images.Float64s()[100], incoming.Float64s()[70000] = math.Inf(1), math.Inf(-1)
		y := must(ops.Conv(s.variable(get(ops.Convert(images, dt)), true), s.weight(72, 64, 3, 3), nil, ops.Padding(1)))
		s.weigh(y, incoming)
		get(ops.Grad(s.cost, s.wanted...))
		get(ops.Fuse(s.graph, append(opts, ops.Keep(y))...))
		return s.outcome(t, y)
	}
	want := outcome(tensor.Float64)
	everywhere(t, func(t *testing.T, d device) {
		for i, got := range outcome(tensor.Float32, d.on()) {
			ok(t, mismatch(got, want[i], floatTolerances[tensor.Float32]))
		}
	})
}

func compareResults(t *testing.T, cases []sized, got, want [][][]float64, tolerance float64) {
	t.Helper()
	for i, c := range cases {
		for j := range want[i] {
			if err := mismatch(got[i][j], want[i][j], tolerance); err != nil || math.IsNaN(want[i][j][0]) {
				t.Errorf("%s, value %d: %v", c.name, j, err)
			}
		}
	}
}
