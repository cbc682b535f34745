package lower

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families["softmaxOp"] = family{"softmax", func(n *Builtin) (Rule, []int, error) {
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
	switch {
	case axis == -1 && len(shape) == 2 && shape[1] == 1 && shape[0] > 1: // Gorgonia takes a column for a vector
		axis = 0
	case axis < 0:
		axis += len(shape)
	}
	if axis < 0 || axis >= len(shape) {
		return softmax{}, errs.New(errs.ErrShape, "a tensor of %v has no axis %d", n.Out, s.Axis)
	}
	for _, in := range n.In {
		if _, fits := array.Matched(in.Shape, shape); !fits {
			return softmax{}, n.misfit()
		}
	}
	return softmax{axis, s.IsLog}, wideFloats(n)
}

func (r softmax) String() string { return fmt.Sprint("softmax ", r.axis, r.log) }

func (r softmax) fold(b *prim.Builder, fold prim.Fold, v prim.View) prim.View {
	along := make([]bool, len(v.Shape))
	along[r.axis] = true
	return b.Reduce(fold, v, along)
}

// lower subtracts the maximum first, so that no exponential overflows and their sum is at least 1.
func (r softmax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	x := b.Reshape(in[0], op.Out.Shape)
	largest := r.fold(b, prim.Max, x)
	powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, x, largest)
	total := r.fold(b, prim.Sum, powers)
	if !r.log {
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]) }, powers, total)
	}
	logTotal := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("log") }, total)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]) }, x, largest, logTotal)
}

func (r softmax) gradient(op *Op, _ int) *Chain {
	back := &Op{op.Name.Gradient(), softmaxGradient(r), []array.Spec{op.Out, op.Out}, op.In[0]}
	return chain(back, op.result(), op.resultGradient())
}

// softmaxGradient takes the result y of a softmax and the gradient g of that.
type softmaxGradient softmax

func (r softmaxGradient) String() string { return "gradient of " + softmax(r).String() }

func (r softmaxGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	y, g := b.Reshape(in[0], op.Out.Shape), b.Reshape(in[1], op.Out.Shape)
	if r.log {
		total := softmax(r).fold(b, prim.Sum, g)
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("exp").Mul(v[2])) }, g, y, total)
	}
	mean := softmax(r).fold(b, prim.Sum, b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[1]) }, g, y))
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) }, g, mean, y)
}

// gradient is not there: Gorgonia has no second derivative of softmax either.
func (softmaxGradient) gradient(*Op, int) *Chain { return Unsupported }
