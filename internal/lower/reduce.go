package lower

import (
	"fmt"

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

// wideFloats refuses what only pointwise ops take.
func wideFloats(n *Builtin) error {
	for _, s := range n.In {
		if s.Type < dtype.Float32 || s.Type != n.Out.Type || s.Count() == 0 {
			return errs.New(errs.ErrDtype, "only float32 and float64 tensors that are not empty are swapped")
		}
	}
	return nil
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
		return &reduction{fold, along}, []int{0}, wideFloats(n)
	}
}

func (r *reduction) String() string { return fmt.Sprint(r.fold, " ", r.along) }

func (r *reduction) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reduce(r.fold, in[0], r.along)
}

// gradient gives every element that ties for the maximum the whole gradient, as Gorgonia does.
func (r *reduction) gradient(op *Op, _ int) *Chain {
	name, in := op.Name.Gradient(), op.In[0]
	spread, _ := array.Matched(op.Out.Shape, prim.Reduced(in.Shape, r.along))
	if r.fold == prim.Sum {
		return chain(NewConversion(name, op.Out, in, spread), op.resultGradient())
	}
	p, _ := expr.Formula(in.Type, 3, func(x []expr.Value) []expr.Value { return []expr.Value{x[2].Mul(x[1].Equals(x[0]))} })
	axes := []array.Axes{array.Aligned(in.Shape, len(in.Shape)), spread, spread}
	return chain(NewPointwise(name, p, in.Shape, []array.Spec{in, op.Out, op.Out}, axes), 0, op.result(), op.resultGradient())
}
