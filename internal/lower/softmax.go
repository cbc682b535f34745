package lower

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Softmax] = family{"softmax", func(n *Builtin) (Rule, []int, error) {
		s, err := recogniseSoftmax(n)
		return s, []int{0}, err
	}}
	families["softmaxDiffOp"] = family{"softmax", func(n *Builtin) (Rule, []int, error) {
		s, err := recogniseSoftmax(n)
		return softmaxGradient(s), []int{1, 2}, err
	}}
}

// softmax is exp(x) / Σ exp(x) along one axis, or the logarithm of that.
type softmax struct {
	axis int
	log  bool
}

func recogniseSoftmax(n *Builtin) (softmax, error) {
	s, err := upstream.Describe[upstream.SoftmaxOp](n.Op)
	if err != nil {
		return softmax{}, err
	}
	shape, axis := n.Out.Shape, s.Axis
	if axis == -1 && len(shape) == 2 && shape[1] == 1 && shape[0] > 1 { // Gorgonia takes a column for a vector
		axis = 0
	}
	if axis, err = axisOf(n.Out, axis); err != nil {
		return softmax{}, err
	}
	for _, in := range n.In {
		if _, fits := array.Matched(in.Shape, shape); !fits {
			return softmax{}, n.misfit()
		}
	}
	return softmax{axis, s.IsLog}, wideFloats(n)
}

// LogOfSoftmax returns the op that gives the logarithm of a softmax from the same operand, or nil for any other op.
func (op *Op) LogOfSoftmax() *Op {
	r, is := op.Rule.(softmax)
	if !is || r.log {
		return nil
	}
	return &Op{op.Name, softmax{r.axis, true}, op.In, op.Out}
}

func (r softmax) String() string { return fmt.Sprint("softmax ", r.axis, r.log) }

// lower subtracts the maximum first, so that no exponential overflows and their sum is at least 1.
func (r softmax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	x := b.Reshape(in[0], op.Out.Shape)
	largest := foldAlong(b, prim.Max, x, r.axis)
	powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, x, largest)
	total := foldAlong(b, prim.Sum, powers, r.axis)
	if !r.log {
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]) }, powers, total)
	}
	logTotal := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("log") }, total)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]) }, x, largest, logTotal)
}

func (r softmax) gradient(op *Op, _ int) *Chain {
	return op.from(softmaxGradient(r), 0, op.result(), op.resultGradient())
}

// softmaxGradient takes the result y of a softmax and the gradient g of that.
type softmaxGradient softmax

func (r softmaxGradient) String() string { return "gradient of " + softmax(r).String() }

func (r softmaxGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	y, g := b.Reshape(in[0], op.Out.Shape), b.Reshape(in[1], op.Out.Shape)
	if r.log {
		total := foldAlong(b, prim.Sum, g, r.axis)
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("exp").Mul(v[2])) }, g, y, total)
	}
	mean := foldAlong(b, prim.Sum, times(b, g, y), r.axis)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) }, g, mean, y)
}

// gradient is not there: Gorgonia has no second derivative of softmax either.
func (softmaxGradient) gradient(*Op, int) *Chain { return Unsupported }

// logSumExp is log Σ exp(x) along one axis.
type logSumExp struct{ axis int }

// NewLogSumExp returns the op whose result lacks that axis.
func NewLogSumExp(name Name, in array.Spec, axis int) (*Op, error) {
	axis, err := axisOf(in, axis)
	if err = cmp.Or(err, wideFloat(in)); err != nil {
		return nil, err
	}
	return &Op{name, logSumExp{axis}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: slices.Delete(slices.Clone(in.Shape), axis, axis+1)}}, nil
}

func (r logSumExp) String() string { return fmt.Sprint("log sum exp ", r.axis) }

// lower subtracts the maximum only if that is finite, so that an infinite one gives itself and not NaN.
func (r logSumExp) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	shift := b.Formula(func(v []expr.Value) expr.Value {
		return v[0].Do("abs").Do("lt", v[0].Num(math.Inf(1))).Pick(v[0], v[0].Num(0))
	},
		foldAlong(b, prim.Max, in[0], r.axis))
	powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, in[0], shift)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("log").Add(v[1]) }, foldAlong(b, prim.Sum, powers, r.axis), shift)
}

func (r logSumExp) gradient(op *Op, _ int) *Chain {
	in, kept := op.In[0], slices.Clone(op.In[0].Shape)
	kept[r.axis] = 1
	spread, _ := array.Matched(op.Out.Shape, kept)
	p, _ := expr.Formula(in.Type, 3, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Sub(x[1]).Do("exp").Mul(x[2])} })
	return op.from(&Pointwise{p, []array.Axes{array.Aligned(in.Shape, len(kept)), spread, spread}}, 0, 0, op.result(), op.resultGradient())
}
