package lower

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Sum] = family{"sum", recogniseReduction(prim.Sum)}
	families[upstream.Max] = family{"reduce_max", recogniseReduction(prim.Max)}
}

// reduction folds its operand along the marked axes.
type reduction struct {
	fold  prim.Fold
	along []bool
}

// newReduction takes a shape that is the other axes', give or take sizes of 1.
func newReduction(name Name, fold prim.Fold, in array.Spec, along []bool, shape []int) *Op {
	return &Op{name, &reduction{fold, along}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: shape}}
}

// wideFloat refuses what only pointwise ops, sums and moves take.
func wideFloat(s array.Spec) error {
	if s.Type < dtype.Float32 {
		return errs.New(errs.ErrDtype, "it takes float32 or float64, not %v", s.Type)
	}
	return nil
}

func wideFloats(n *Builtin) error {
	if slices.ContainsFunc(n.In, func(s array.Spec) bool { return s.Type != n.Out.Type }) {
		return n.misfit()
	}
	return wideFloat(n.Out)
}

// axisOf counts a negative axis from the end.
func axisOf(s array.Spec, axis int) (int, error) {
	if rank := len(s.Shape); axis < -rank || axis >= rank {
		return 0, errs.New(errs.ErrShape, "a tensor of %v has no axis %d", s, axis)
	}
	return (axis + len(s.Shape)) % len(s.Shape), nil
}

// foldAlong folds one axis, which gets a size of 1.
func foldAlong(b *prim.Builder, fold prim.Fold, v prim.View, axis int) prim.View {
	along := make([]bool, len(v.Shape))
	along[axis] = true
	return b.Reduce(fold, v, along)
}

func recogniseReduction(fold prim.Fold) func(*Builtin) (Rule, []int, error) {
	return func(n *Builtin) (Rule, []int, error) {
		r, err := upstream.Describe[upstream.ReductionOp](n.Op)
		if err != nil {
			return nil, nil, err
		}
		along := make([]bool, len(n.In[0].Shape))
		for _, axis := range r.Along {
			if axis < 0 || axis >= len(along) {
				return nil, nil, n.misfit()
			}
			along[axis] = true
		}
		if _, fits := array.Matched(n.Out.Shape, prim.Reduced(n.In[0].Shape, along)); !fits {
			return nil, nil, n.misfit()
		}
		switch {
		case n.Out.Type == dtype.Bool:
			err = errs.New(errs.ErrDtype, "it takes numbers, not bools")
		case fold == prim.Max && n.In[0].Count() == 0 && n.Out.Count() > 0:
			err = errs.New(errs.ErrShape, "there is no maximum of nothing")
		}
		return &reduction{fold, along}, []int{0}, err
	}
}

func (r *reduction) String() string { return fmt.Sprint(r.fold, " ", r.along) }

func (r *reduction) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	if t := in[0].Type; t.IsHalf() {
		return b.Convert(b.Reduce(r.fold, b.Convert(in[0], t.Work()), r.along), t)
	}
	return b.Reduce(r.fold, in[0], r.along)
}

// gradient gives every element that ties for the maximum the whole gradient, as Gorgonia does.
func (r *reduction) gradient(op *Op, _ int) *Chain {
	name, in := op.Name.Gradient(), op.In[0]
	if !in.Type.IsFloat() {
		return nil
	}
	spread, _ := array.Matched(op.Out.Shape, prim.Reduced(in.Shape, r.along))
	if r.fold == prim.Sum {
		return chain(NewConversion(name, op.Out, in, spread), op.resultGradient())
	}
	if in.Type.IsHalf() {
		return Unsupported
	}
	p, _ := expr.Formula(in.Type, 3, func(x []expr.Value) []expr.Value { return []expr.Value{x[2].Mul(x[1].Equals(x[0]))} })
	axes := []array.Axes{array.Aligned(in.Shape, len(in.Shape)), spread, spread}
	return chain(NewPointwise(name, p, in.Shape, []array.Spec{in, op.Out, op.Out}, axes), 0, op.result(), op.resultGradient())
}
