package opstest

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// formula is what a built-in op should give, in plain loops that share nothing with our kernels.
type formula struct {
	// name is the manual's.
	name string
	// of is the op that it is the gradient of, if any.
	of string
	// compute returns nil for a call that stock gets right.
	compute func(call) []float64
	// accepts reports whether stock's value is near enough.
	accepts func(c call, stock, right *array.Array) bool
}

// formulas go by the symbol of a pointwise op, the private.Kind of another, or the name of the op that a rewrite gives the node.
var formulas = map[string]formula{
	"÷":          {"a tensor divided by zero", "", elementwise(func(x ...float64) float64 { return x[0] / x[1] }), eachNear},
	"sigmoid":    {"Sigmoid far from 0", "", elementwise(func(x ...float64) float64 { return math.Exp(-softplus(-x[0])) }), eachNear},
	"softplus":   {"Softplus far from 0", "", elementwise(func(x ...float64) float64 { return softplus(x[0]) }), eachNear},
	"MinBetween": {"MinBetween of a NaN", "", elementwise(func(x ...float64) float64 { return min(x[0], x[1]) }), eachNear},
	"MaxBetween": {"MaxBetween of a NaN", "", elementwise(func(x ...float64) float64 { return max(x[0], x[1]) }), eachNear},

	"∂log2":         {"the gradient of Log2", "log2", elementwise(func(x ...float64) float64 { return x[0] / x[1] / (math.Ln2 * math.Ln2) }), eachNear},
	"∂inverse_sqrt": {"the gradient of InverseSqrt", "inverse_sqrt", inverseSqrtGradient, eachNear},

	private.Softmax:     {"SoftMax of rows that are far apart", "", softmax, near},
	private.Sum:         {"Sum along a middle axis", "", reduction(0, func(a, b float64) float64 { return a + b }), nearAsSum},
	private.Max:         {"Max along a middle axis", "", reduction(math.Inf(-1), math.Max), near},
	"avgPoolOp":         {"AveragePool2D", "", averagePool, near},
	"avgPoolDiffOp":     {"the gradient of AveragePool2D", "average_pool", averagePoolGradient, near},
	"byIndicesOpDiffOp": {"the gradient of ByIndices", "by_indices", scatter, near},
	"batchnormDiffOp":   {"the gradient of BatchNorm in evaluation mode", "batch_norm", batchNormGradient, near},
	"dropoutDiffOp":     {"the gradient of Dropout", "dropout", func(c call) []float64 { return c.dropped(c.operands[1], c.in[2]) }, near},
}

func near(_ call, stock, right *array.Array) bool {
	return gapOf(stock, right).within(precisions[right.Type].tolerance)
}

// nearAsSum allows for terms that cancel.
func nearAsSum(c call, stock, right *array.Array) bool {
	terms := sizeOf(floats(c.in[0])).rms * float64(c.in[0].Count()/max(right.Count(), 1))
	return gapOf(stock, right).largest <= precisions[right.Type].tolerance*terms
}

// eachNear takes each element by itself, since a small one matters to a logarithm. One below the normal range does not count.
func eachNear(_ call, stock, right *array.Array) bool {
	tolerance, least := precisions[right.Type].tolerance, map[dtype.Type]float64{dtype.Float32: 0x1p-126, dtype.Float64: 0x1p-1022}[right.Type]
	return slices.EqualFunc(floats(stock), floats(right), func(s, r float64) bool {
		return s == r || math.IsNaN(s) && math.IsNaN(r) || isFinite(r) && math.Abs(s-r) <= tolerance*math.Abs(r)+least
	})
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func elementwise(f func(x ...float64) float64) func(call) []float64 {
	return func(c call) []float64 { return apply(f, c.spec.Count(), c.in...) }
}

// apply repeats a scalar.
func apply(f func(x ...float64) float64, count int, operands ...*array.Array) []float64 {
	result, x, wide := make([]float64, count), make([]float64, len(operands)), [][]float64{}
	for _, a := range operands {
		wide = append(wide, floats(a))
	}
	for i := range result {
		for o := range x {
			x[o] = wide[o][i%len(wide[o])]
		}
		result[i] = f(x...)
	}
	return result
}

// inverseSqrtGradient is for the negation in −(g / (2 y³)).
func inverseSqrtGradient(c call) []float64 {
	quotient := c.nodes[c.operands[0]]
	return apply(func(x ...float64) float64 { return -x[0] * x[1] / 4 }, c.spec.Count(), c.valueAt(quotient.operands[0]), c.valueAt(quotient.operands[1]))
}

func softmax(c call) []float64 {
	d, err := private.Describe[private.SoftmaxOp](c.op)
	x, rank := floats(c.in[0]), len(c.spec.Shape)
	if err != nil || rank == 0 {
		return nil
	}
	e := prim.ExtentsAlong(c.spec.Shape, (d.Axis+rank)%rank)
	for row := range e.Outer * e.Inner {
		at := func(i int) *float64 { return &x[(row/e.Inner*e.Length+i)*e.Inner+row%e.Inner] }
		largest, sum := math.Inf(-1), 0.0
		for i := range e.Length {
			largest = max(largest, *at(i))
		}
		for i := range e.Length {
			sum += math.Exp(*at(i) - largest)
		}
		for i := range e.Length {
			if *at(i) = *at(i) - largest - math.Log(sum); !d.IsLog {
				*at(i) = math.Exp(*at(i))
			}
		}
	}
	return x
}

func reduction(start float64, combine func(a, b float64) float64) func(call) []float64 {
	return func(c call) []float64 {
		d, err := private.Describe[private.ReductionOp](c.op)
		shape := c.in[0].Shape
		if err != nil || len(shape) < 4 {
			return nil
		}
		result := slices.Repeat([]float64{start}, c.spec.Count())
		for i, e := range floats(c.in[0]) {
			to := 0
			for axis, at := range coordinates(i, shape) {
				if !slices.Contains(d.Along, axis) {
					to = to*shape[axis] + at
				}
			}
			result[to] = combine(result[to], e)
		}
		return result
	}
}

// eachInWindow calls f with the place of a pooled element, that of each pixel in its window, and the window's size.
func eachInWindow(c call, pooled []int, f func(to, from int, size float64)) {
	d, _ := private.Describe[private.PoolOp](c.op) // as the rewrite has
	images := c.in[0].Shape
	for to := range array.Count(pooled) {
		at := coordinates(to, pooled)
		for k := range d.H * d.W {
			y, x := at[2]*d.StrideH-d.South+k/d.W, at[3]*d.StrideW-d.East+k%d.W
			if y >= 0 && y < images[2] && x >= 0 && x < images[3] {
				f(to, ((at[0]*images[1]+at[1])*images[2]+y)*images[3]+x, float64(d.H*d.W))
			}
		}
	}
}

func averagePool(c call) []float64 {
	x, y := floats(c.in[0]), make([]float64, c.spec.Count())
	eachInWindow(c, c.spec.Shape, func(to, from int, size float64) { y[to] += x[from] / size })
	return y
}

func averagePoolGradient(c call) []float64 {
	g, dx := floats(c.in[2]), make([]float64, c.spec.Count())
	eachInWindow(c, c.in[1].Shape, func(to, from int, size float64) { dx[from] += g[to] / size })
	return dx
}

func scatter(c call) []float64 {
	d, err := private.Describe[private.AxisOp](c.op)
	if err != nil {
		return nil
	}
	indices, dx := floats(c.in[2]), make([]float64, c.spec.Count())
	e := prim.ExtentsAlong(c.spec.Shape, d.Axis)
	for i, g := range floats(c.in[1]) {
		picked := i / e.Inner
		dx[(picked/len(indices)*e.Length+int(indices[picked%len(indices)]))*e.Inner+i%e.Inner] += g
	}
	return dx
}

func batchNormGradient(c call) []float64 {
	d, err := private.Describe[private.BatchNormOp](c.op)
	if err != nil || c.mode == training {
		return nil
	}
	running, _ := array.From(d.Variance) // which Gorgonia has made
	dx, variances := floats(c.in[1]), floats(&running)
	e := prim.ExtentsAlong(c.spec.Shape, 1)
	for i := range dx {
		dx[i] /= math.Sqrt(variances[i/e.Inner%e.Length] + d.Epsilon)
	}
	return dx
}

// dropped applies a dropout node to a value or to its gradient. Only the mask is ours: what our op keeps of some ones.
func (c call) dropped(dropout int, x *array.Array) []float64 {
	if c.mode == evaluation {
		return floats(x)
	}
	d, _ := private.Describe[private.DropoutOp](c.nodes[dropout].op) // as the rewrite has
	draws := vm.DrawsOf(vm.Operands(c.replaced.nodes[dropout].Node)[1].Op())
	position := array.Over(draws.Spec(), make([]byte, draws.Spec().Bytes()))
	draws.Resume([2]uint64{c.replaced.keyOf(draws), uint64(c.from.step)})
	draws.Next(&position)
	op := &lower.Op{Rule: lower.Dropout{Probability: d.Probability, Training: true}, In: []array.Spec{x.Spec, position.Spec}, Out: x.Spec}
	mask, _ := vm.RunOpaque(vm.New(op), []array.Array{*rounded(slices.Repeat([]float64{1}, x.Count()), x.Spec), position}, x.Spec)
	return apply(func(v ...float64) float64 {
		if v[1] == 0 {
			return 0
		}
		return v[0] / (1 - d.Probability)
	}, x.Count(), x, &mask)
}
