package lower

import (
	"cmp"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Softmax is exp(x) / Σ exp(x) along one axis, or the logarithm of that.
type Softmax struct {
	Axis int
	Log  bool
}

// LogOfSoftmax returns the op that gives the logarithm of a softmax from the same operand, or nil for any other op.
func (op *Op) LogOfSoftmax() *Op {
	r, is := op.Rule.(Softmax)
	if !is || r.Log {
		return nil
	}
	return &Op{op.Name, Softmax{r.Axis, true}, op.In, op.Out}
}

// lower subtracts the maximum first, so that no exponential overflows and their sum is at least 1.
func (r Softmax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	x := b.Reshape(in[0], op.Out.Shape)
	largest := reduceAlong(b, prim.Max, x, r.Axis)
	powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, x, largest)
	total := reduceAlong(b, prim.Sum, powers, r.Axis)
	if !r.Log {
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]) }, powers, total)
	}
	logTotal := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("log") }, total)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]) }, x, largest, logTotal)
}

func (r Softmax) gradient(op *Op, _ int) *Chain {
	return op.from(SoftmaxGradient(r), 0, op.result(), op.resultGradient())
}

// SoftmaxGradient takes the result y of a softmax and the gradient g of that.
type SoftmaxGradient Softmax

func (r SoftmaxGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	y, g := b.Reshape(in[0], op.Out.Shape), b.Reshape(in[1], op.Out.Shape)
	if r.Log {
		total := reduceAlong(b, prim.Sum, g, r.Axis)
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("exp").Mul(v[2])) }, g, y, total)
	}
	mean := reduceAlong(b, prim.Sum, times(b, g, y), r.Axis)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) }, g, mean, y)
}

func (r SoftmaxGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		y, g := x[0].Reshape(op.Out.Shape...).Widen(), x[1].Reshape(op.Out.Shape...).Widen()
		if r.Log {
			return g.Sub(y.Do("exp").Mul(g.Sum(r.Axis)))
		}
		return g.Sub(g.Mul(y).Sum(r.Axis)).Mul(y)
	})
}

// LogSumExp is log Σ exp(x) along one axis.
type LogSumExp struct{ Axis int }

// NewLogSumExp returns the op whose result lacks that axis.
func NewLogSumExp(name Name, in array.Spec, axis int) (*Op, error) {
	axis, err := AxisOf(in, axis)
	if err = cmp.Or(err, Floats(in)); err != nil {
		return nil, err
	}
	return &Op{name, LogSumExp{axis}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: slices.Delete(slices.Clone(in.Shape), axis, axis+1)}}, nil
}

// lower subtracts the maximum only if that is finite, so that an infinite one gives itself and not NaN.
func (r LogSumExp) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	shift := b.Formula(func(v []expr.Value) expr.Value {
		return v[0].Do("abs").Do("lt", v[0].Num(math.Inf(1))).Pick(v[0], v[0].Num(0))
	},
		reduceAlong(b, prim.Max, in[0], r.Axis))
	powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, in[0], shift)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("log").Add(v[1]) }, reduceAlong(b, prim.Sum, powers, r.Axis), shift)
}

func (r LogSumExp) gradient(op *Op, _ int) *Chain {
	in, kept := op.In[0], slices.Clone(op.In[0].Shape)
	kept[r.Axis] = 1
	spread, _ := array.Matched(op.Out.Shape, kept)
	p, _ := expr.Formula(in.Type, 3, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Sub(x[1]).Do("exp").Mul(x[2])} })
	return op.from(&Pointwise{p, []array.Axes{array.Aligned(in.Shape, len(kept)), spread, spread}}, 0, 0, op.result(), op.resultGradient())
}
