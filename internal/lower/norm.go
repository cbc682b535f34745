package lower

import (
	"bytes"
	"cmp"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.GroupNorm] = family{"group_norm", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseGroupNorm(n)
		return r, []int{0}, err
	}}
	families["groupNormDiffOp"] = family{"group_norm", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseGroupNorm(n)
		return normGradient(r), []int{0, 1}, err
	}}
	families[upstream.BatchNorm] = family{"batch_norm", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseBatchNorm(n)
		return r, []int{0}, err
	}}
	families["batchnormDiffOp"] = family{"batch_norm", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseBatchNorm(n)
		return batchNormGradient{r}, []int{0, 1}, err
	}}
}

// norm sees its operand as three axes, and gives each index along the middle one a mean of 0 and a variance of 1.
type norm struct {
	shape   [3]int
	epsilon float64
}

var outerAxes = []bool{true, false, true}

func recogniseGroupNorm(n *Builtin) (norm, error) {
	d, err := upstream.Describe[upstream.GroupNormOp](n.Op)
	if err != nil {
		return norm{}, err
	}
	shape := n.In[0].Shape
	if len(shape) < 2 || d.Groups < 1 || shape[1]%d.Groups != 0 {
		return norm{}, errs.New(errs.ErrShape, "the channels of %v do not make %d groups", n.In[0], d.Groups)
	}
	return norm{[3]int{1, shape[0] * d.Groups, array.Count(shape[1:]) / d.Groups}, d.Epsilon}, wideFloats(n)
}

func (r norm) String() string { return fmt.Sprint("norm ", r.shape, r.epsilon) }

// standardised is what a norm computes. Its gradient needs no more, so the operand's memory is free meanwhile.
type standardised struct{ result, mean, variance, scale prim.View }

// standardise subtracts the mean before it squares, so that a large mean costs no accuracy. The pass that sums the squares
// also finds the mean's rounding error, which would otherwise be all that is left of values that are nearly equal.
func (r norm) standardise(b *prim.Builder, operand prim.View) standardised {
	all := b.Once(func() []prim.View {
		x := b.Reshape(operand, r.shape[:])
		rough := mean(b, x, outerAxes)
		deviations := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, x, rough)
		squares := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, deviations)
		excess := mean(b, deviations, outerAxes)
		variance := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("square")).Do("max", v[0].Num(0)) },
			mean(b, squares, outerAxes), excess)
		scale := r.scale(b, variance)
		result := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]).Mul(v[3]) }, x, rough, excess, scale)
		return []prim.View{result, b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]) }, rough, excess), variance, scale}
	}, r, operand)
	return standardised{all[0], all[1], all[2], all[3]}
}

func (r norm) scale(b *prim.Builder, variance prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]).Do("inverse_sqrt") }, variance, b.Number(variance.Type, r.epsilon))
}

func shifted(b *prim.Builder, x, centre, scale prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) }, x, centre, scale)
}

func times(b *prim.Builder, x, y prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[1]) }, x, y)
}

func (r norm) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return r.standardise(b, in[0]).result
}

func (r norm) gradient(op *Op, _ int) *Chain {
	return op.from(normGradient(r), 0, 0, op.resultGradient())
}

// normGradient takes the operand of a norm and the gradient of its result.
type normGradient norm

func (r normGradient) String() string { return "gradient of " + norm(r).String() }

func (r normGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	s, g := norm(r).standardise(b, in[0]), b.Reshape(in[1], r.shape[:])
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2].Mul(v[3])).Mul(v[4]) },
		g, mean(b, g, outerAxes), s.result, mean(b, times(b, g, s.result), outerAxes), s.scale)
}

func (normGradient) gradient(*Op, int) *Chain { return Unsupported }

// batchNorm is a norm of the channels while it trains, and otherwise uses their running statistics. Those stay in the
// built-in op, which users hold.
type batchNorm struct {
	norm
	mode
	running statistics
}

// statistics is the Feed of a batchNorm: the running means, and then the running variances.
type statistics struct {
	mean, variance *tensor.Dense
	momentum       float64
	t              dtype.Type
}

func recogniseBatchNorm(n *Builtin) (*batchNorm, error) {
	d, err := upstream.Describe[upstream.BatchNormOp](n.Op)
	shape := n.In[0].Shape
	if err != nil || len(shape) < 2 || d.Mean.Size() != shape[1] || d.Mean.Dtype() != n.Out.Type.Dtype() {
		return nil, cmp.Or(err, n.misfit())
	}
	r := &batchNorm{
		norm{[3]int{shape[0], shape[1], array.Count(shape[2:])}, d.Epsilon}, mode{d.Training},
		statistics{d.Mean, d.Variance, d.Momentum, n.Out.Type},
	}
	n.feed = r.running
	return r, wideFloats(n)
}

func (s statistics) String() string { return fmt.Sprintf("statistics at %p", s.mean) }

func (s statistics) Spec() array.Spec {
	return array.Spec{Type: s.t, Shape: []int{2, s.mean.Size(), 1}}
}

func (s statistics) Next(into *array.Array) {
	copy(into.Data[copy(into.Data, s.mean.Raw):], s.variance.Raw)
}

// setTraining keeps the statistics, which the built-in op would reset. It makes them as zeros and counts on that reset, so
// variances that have never been set become 1.
func (r *batchNorm) setTraining(training bool) {
	isZero := func(t *tensor.Dense) bool { return bytes.Count(t.Raw, []byte{0}) == len(t.Raw) }
	if s := r.running; training && isZero(s.mean) && isZero(s.variance) {
		copy(s.variance.Raw, tensor.Ones(s.variance.Dtype(), s.variance.Size()).Raw)
	}
	r.mode.setTraining(training)
}

func (r *batchNorm) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if *r.training {
		return r.norm.lower(b, op, in)
	}
	return shifted(b, b.Reshape(in[0], r.shape[:]), in[1].Narrow(0, 0, 1), r.scale(b, in[1].Narrow(0, 1, 2)))
}

func (r *batchNorm) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.from(batchNormGradient{r}, 0, 0, op.resultGradient(), 1)
}

func (r *batchNorm) notes(op *Op) (array.Spec, bool) {
	return op.In[1], *r.training && op.Out.Count() > 0
}

func (r *batchNorm) note(b *prim.Builder, in []prim.View) prim.View {
	s, both := r.standardise(b, in[0]), b.New(in[1].Spec)
	b.CopyInto(both.Narrow(0, 0, 1), s.mean)
	b.CopyInto(both.Narrow(0, 1, 2), s.variance)
	return both
}

// keep weighs the new value by the momentum, as Gorgonia does. One value for each channel says nothing of its variance.
func (r *batchNorm) keep(_ *Op, note *array.Array) {
	if s, count := r.running, r.shape[0]*r.shape[2]; s.t == dtype.Float64 {
		blend(s.mean.Float64s(), s.variance.Float64s(), array.Elements[float64](note), s.momentum, count)
	} else {
		blend(s.mean.Float32s(), s.variance.Float32s(), array.Elements[float32](note), float32(s.momentum), count)
	}
}

func blend[T scalar.Float](means, variances, note []T, momentum T, count int) {
	for c := range means {
		if means[c] = momentum*note[c] + (1-momentum)*means[c]; count > 1 {
			variances[c] = momentum*(note[len(means)+c]*T(count)/T(count-1)) + (1-momentum)*variances[c]
		}
	}
}

// batchNormGradient takes the operand of a batchNorm, the gradient of its result, and its statistics.
type batchNormGradient struct{ of *batchNorm }

func (r batchNormGradient) String() string { return "gradient of batch " + r.of.String() }

func (r batchNormGradient) variant() Variant { return r.of.variant() }

func (r batchNormGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if *r.of.training {
		return normGradient(r.of.norm).lower(b, op, in)
	}
	return times(b, b.Reshape(in[1], r.of.shape[:]), r.of.scale(b, in[2].Narrow(0, 1, 2)))
}

func (batchNormGradient) gradient(*Op, int) *Chain { return Unsupported }
