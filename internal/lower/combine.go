package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Term is a chain of ops, each of which reads the one before. The first takes as many operands as it has.
type Term []*Op

// combination is the sum of some terms over a divisor. Its operands are those of each term in turn.
type combination struct {
	terms   []Term
	divisor int
}

// NewCombination returns one op for several, where one node has to stand for them all.
func NewCombination(name Name, out array.Spec, divisor int, terms ...Term) *Op {
	op := &Op{Name: name, Rule: &combination{terms, divisor}, Out: out}
	for _, t := range terms {
		op.In = append(op.In, t[0].In...)
	}
	return op
}

func (r *combination) lower(b *prim.Builder, op *Op, in []prim.View) (sum prim.View) {
	for i, t := range r.terms {
		operands := in[:len(t[0].In)]
		for _, step := range t {
			operands = []prim.View{step.Lower(b, operands)}
		}
		if in = in[len(t[0].In):]; i == 0 {
			sum = b.Reshape(operands[0], op.Out.Shape)
		} else {
			sum = b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]) }, sum, b.Reshape(operands[0], op.Out.Shape))
		}
	}
	if r.divisor != 1 {
		return divided(b, sum, r.divisor)
	}
	return sum
}

func (r *combination) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		sum := x[0].script.number(op.Out.Type, 0)
		for _, t := range r.terms {
			operands := x[:len(t[0].In)]
			for _, step := range t {
				operands = []Value{sum.script.add(step, operands)}
			}
			x, sum = x[len(t[0].In):], sum.Add(operands[0].Reshape(op.Out.Shape...))
		}
		return sum.Over(r.divisor)
	})
}

// Stacked returns the op that gives the sum of so many results of this one, from their operands joined along the first
// axis, and the length of this one's own sum. Only an outer product, or an op that sums along that axis, has one.
func (op *Op) Stacked(times int, out array.Spec) (stacked *Op, length int) {
	stacked = &Op{Name: op.Name, Out: out}
	switch r := op.Rule.(type) {
	case Product:
		a, b := op.In[0].Shape, op.In[1].Shape
		outer := r.K == 1 && len(a) > 0 && len(b) > 0
		if r.Batch == 1 && (outer || r.TransA && !r.TransB && len(a) == 2 && len(b) == 2 && b[0] == r.K) {
			stacked.Rule, length = Product{Batch: 1, M: r.M, N: r.N, K: times * r.K, TransA: true}, r.K
		}
	case *Reduction:
		if r.Kind == prim.Sum && len(r.Along) > 0 && r.Along[0] {
			stacked.Rule, length = r, op.In[0].Shape[0]
		}
	}
	if stacked.Rule == nil {
		return nil, 0
	}
	for _, in := range op.In {
		stacked.In = append(stacked.In, array.Spec{Type: in.Type, Shape: slices.Concat([]int{times * in.Shape[0]}, in.Shape[1:])})
	}
	return stacked, length
}

// After returns the one sum that stands for this one of another.
func (op *Op) After(inner *Op) (*Op, bool) {
	second, isSum := op.Rule.(*Reduction)
	first, alsoSum := inner.Rule.(*Reduction)
	if !isSum || !alsoSum || first.Kind != prim.Sum || second.Kind != prim.Sum {
		return nil, false
	}
	axes, ok := array.Matched(op.In[0].Shape, prim.Reduced(inner.In[0].Shape, first.Along))
	along := slices.Clone(first.Along)
	for i, axis := range axes {
		along[i] = along[i] || axis != array.Repeated && second.Along[axis]
	}
	return newReduction(op.Name, prim.Sum, inner.In[0], along, op.Out.Shape), ok
}

// Adding returns the op that takes one more operand, and adds op's result to that.
func (op *Op) Adding() *Op {
	return NewCombination(op.Name, op.Out, 1, Term{op}, Term{NewReshape(op.Name, op.Out, op.Out.Shape)})
}
