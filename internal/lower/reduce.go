package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Reduction reduces its operand along the marked axes.
type Reduction struct {
	Kind  prim.Reduction
	Along []bool
}

// newReduction takes a shape that is the other axes', give or take sizes of 1.
func newReduction(name Name, kind prim.Reduction, in array.Spec, along []bool, shape []int) *Op {
	return &Op{name, &Reduction{kind, along}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: shape}}
}

// Floats refuses any other type.
func Floats(s array.Spec) error {
	if !s.Type.IsFloat() {
		return errs.New(errs.ErrDtype, "it takes floats, not %v", s.Type)
	}
	return nil
}

// WideFloat refuses the 16-bit floats too.
func WideFloat(s array.Spec) error {
	if s.Type < dtype.Float32 {
		return errs.New(errs.ErrDtype, "it takes float32 or float64, not %v", s.Type)
	}
	return nil
}

// AxisOf counts a negative axis from the end.
func AxisOf(s array.Spec, axis int) (int, error) {
	if rank := len(s.Shape); axis < -rank || axis >= rank {
		return 0, errs.New(errs.ErrShape, "a tensor of %v has no axis %d", s, axis)
	}
	return (axis + len(s.Shape)) % len(s.Shape), nil
}

// reduceAlong reduces one axis, which gets a size of 1.
func reduceAlong(b *prim.Builder, kind prim.Reduction, v prim.View, axis int) prim.View {
	along := make([]bool, len(v.Shape))
	along[axis] = true
	return b.Reduce(kind, v, along)
}

func (r *Reduction) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reduce(r.Kind, in[0], r.Along)
}

// gradient gives every element that ties for the maximum the whole gradient, as Gorgonia does.
func (r *Reduction) gradient(op *Op, _ int) *Chain {
	name, in := op.Name.Gradient(), op.In[0]
	if !in.Type.IsFloat() {
		return nil
	}
	spread, _ := array.Matched(op.Out.Shape, prim.Reduced(in.Shape, r.Along))
	if r.Kind == prim.Sum {
		return chain(NewConversion(name, op.Out, in, spread), op.resultGradient())
	}
	p, _ := expr.Formula(in.Type, 3, func(x []expr.Value) []expr.Value { return []expr.Value{x[2].Mul(x[1].Equals(x[0]))} })
	axes := []array.Axes{array.Aligned(in.Shape, len(in.Shape)), spread, spread}
	return chain(NewPointwise(name, p, in.Shape, []array.Spec{in, op.Out, op.Out}, axes), 0, op.result(), op.resultGradient())
}

// Mean averages its operand along the marked axes.
type Mean struct{ Along []bool }

func (r *Mean) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return mean(b, in[0], r.Along)
}

func (r *Mean) gradient(op *Op, _ int) *Chain { return inverse(op, (*unmean)(r)) }

// unmean shares each element out along those axes.
type unmean Mean

func (r *unmean) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	means := b.Reshape(in[0], prim.Reduced(op.Out.Shape, r.Along))
	return divided(b, means, op.Out.Count()/max(means.Count(), 1)).Broadcast(op.Out.Shape)
}

func (r *unmean) gradient(op *Op, _ int) *Chain { return inverse(op, (*Mean)(r)) }
