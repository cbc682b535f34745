package lower

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Attention takes q, k and v, each of (..., heads, length, size), and then the prim.Extras. Its mask has bools, of which
// false hides a key, or numbers, and broadcasts to the scores. Its lengths are integers of any type.
type Attention struct {
	prim.Attention
	Batch, Heads, KeyHeads int
	Training               bool
}

func (r Attention) inMode(training bool) Rule {
	r.Training = training && r.Dropout > 0
	return r
}

// attending is an Attention with its operands as the routine takes them.
type attending struct {
	prim.Attention
	b       *prim.Builder
	q, k, v prim.View
	extras  prim.Extras[prim.View]
}

func (r Attention) prepare(b *prim.Builder, in []prim.View) (a *attending, rest []prim.View) {
	a = &attending{Attention: r.Attention, b: b}
	a.extras, rest = prim.ExtrasOf(r.Attention, slices.Clone(in))
	if a.Precision = b.Precision; !r.Training {
		a.Dropout, a.extras.Draws = 0, nil
	}
	t := factorType(b, in[0].Type)
	lanes := prim.RowAlignment / t.Size()
	size := (max(lastSize(in[0]), lastSize(in[2]), 1) + lanes - 1) / lanes * lanes
	a.q, a.k, a.v = r.heads(b, in[0], r.Heads, t, size), r.heads(b, in[1], r.KeyHeads, t, size), r.heads(b, in[2], r.KeyHeads, t, size)
	for _, mask := range a.masks() {
		*mask = b.Once(func() []prim.View {
			return []prim.View{b.Reshape(additive(b, *mask, t.Work()).Broadcast(a.scoresLike(in[0])), a.scoresShape())}
		}, "mask", *mask, t, a.scoresLike(in[0]))[0]
	}
	if lengths := a.extras.Lengths; lengths != nil {
		*lengths = b.Stored(b.Reshape(*lengths, []int{r.Batch}), dtype.Int, []int{0})
	}
	a.checkForCausal()
	return a, rest
}

func present(views ...*prim.View) []*prim.View {
	return slices.DeleteFunc(views, func(v *prim.View) bool { return v == nil })
}

func (a *attending) masks() []*prim.View { return present(a.extras.Mask, a.extras.Factors) }

// scoresLike returns the shape of the scores with the leading axes of the op's queries.
func (a *attending) scoresLike(q prim.View) []int {
	return append(slices.Clone(q.Shape[:len(q.Shape)-1]), a.k.Shape[2])
}

func lastSize(v prim.View) int { return v.Shape[len(v.Shape)-1] }

func (a *attending) scoresShape() []int {
	return []int{a.q.Shape[0], a.q.Shape[1], a.q.Shape[2], a.k.Shape[2]}
}

// heads returns an operand with four axes, and with zeros after each row up to a size. It copies only if it must.
func (r Attention) heads(b *prim.Builder, operand prim.View, heads int, t dtype.Type, size int) prim.View {
	v := b.Unmerged(operand, append([]int{r.Batch, heads}, operand.Shape[len(operand.Shape)-2:]...))
	if v.Type == t && lastSize(v) == size && v.HasAlignedRows() {
		return v
	}
	return b.Once(func() []prim.View {
		padded := &Op{Out: array.Spec{Type: t, Shape: []int{r.Batch, heads, v.Shape[2], size}}}
		return []prim.View{Pad{Range{Axis: 3, Count: lastSize(v), Step: 1}}.lower(b, padded, []prim.View{v})}
	}, "heads", v, t, size)[0]
}

// additive returns a mask as the numbers that it adds.
func additive(b *prim.Builder, mask prim.View, t dtype.Type) prim.View {
	switch {
	case mask.Type == dtype.Bool:
		p, _ := expr.Formula(t, 1, func(v []expr.Value) []expr.Value { return []expr.Value{v[0].Num(math.Inf(-1)).ZeroIf(v[0])} })
		return b.Map(p, mask.Shape, mask)[0]
	case mask.Type != t || mask.Immediate:
		return b.Map(expr.Convert(mask.Type, t), mask.Shape, mask)[0]
	}
	return mask
}

func (a *attending) operands() []prim.View {
	all := []prim.View{a.q, a.k, a.v}
	for _, extra := range present(a.extras.Mask, a.extras.Factors, a.extras.Lengths, a.extras.Draws, a.extras.IsCausal) {
		all = append(all, *extra)
	}
	return all
}

// like returns a new buffer that lies as v does, so that heads which were split from a layer's result merge for free.
func (a *attending) like(v prim.View) prim.View { return a.b.NewInOrder(v.Spec, v.Order()) }

// forward returns the result and the statistics.
func (a *attending) forward() []prim.View {
	return a.b.Once(func() []prim.View {
		statistics := a.b.New(array.Spec{Type: a.q.Type.Work(), Shape: append(a.scoresShape()[:3], 2)})
		return a.b.CallOr(&prim.Call{Routine: a.Attention, In: a.operands(), Out: []prim.View{a.like(a.q), statistics}}, a.plainly)
	}, a.Attention, a.operands())
}

// backward returns the gradients of q, k and v.
func (a *attending) backward(g prim.View) []prim.View {
	return a.b.Once(func() []prim.View {
		c := &prim.Call{
			Routine: prim.AttentionGradient(a.Attention), In: slices.Concat(a.operands(), a.forward(), []prim.View{g}),
			Out: []prim.View{a.like(a.q), a.like(a.k), a.like(a.v)},
		}
		return a.b.CallOr(c, func() []prim.View { return a.plainGradients(g) })
	}, a.Attention, a.operands(), g)
}

func (r Attention) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	if r.decodes(in[0], in[1], in[2]) {
		return r.decode(b, in)
	}
	a, _ := r.prepare(b, in)
	return a.forward()[0].Narrow(3, 0, lastSize(in[2]))
}

func (r Attention) gradient(op *Op, operand int) *Chain {
	if !op.In[operand].Type.IsFloat() {
		return nil
	}
	return op.fromAll(attentionGradient{r, operand}, operand)
}

// attentionGradient takes the operands of an Attention, and the gradient of its result.
type attentionGradient struct {
	of      Attention
	operand int
}

func (r attentionGradient) inMode(training bool) Rule {
	r.of = r.of.inMode(training).(Attention)
	return r
}

func (r attentionGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	a, rest := r.of.prepare(b, in)
	g := r.of.heads(b, rest[0], r.of.Heads, a.q.Type, lastSize(a.q))
	if r.operand < 3 {
		return a.backward(g)[r.operand].Narrow(3, 0, lastSize(in[r.operand]))
	}
	if g.Count() == 0 || a.k.Count() == 0 {
		return b.Zeros(op.Out)
	}
	terms, scores := a.scoresGradient(g), a.scoresLike(in[0])
	if a.Factored && (r.operand == 4 || !a.Masked) {
		terms = times(b, terms, a.scaledProducts())
	}
	return b.Reduce(prim.Sum, b.Reshape(terms, scores), repeated(array.Aligned(op.Out.Shape, len(scores)), scores))
}

func (r attentionGradient) gradient(op *Op, operand int) *Chain {
	if r.of.Dropout > 0 {
		return Unsupported
	}
	return op.as(operand, func(x []Value) Value { return r.of.plainly(x).Pullback(x[len(x)-1], x[r.operand]) })
}

// plainly is attention in simple steps, which its gradient's own gradient goes through.
func (r Attention) plainly(x []Value) Value {
	extras, _ := prim.ExtrasOf(r.Attention, x)
	q, last := x[0], len(x[0].Shape)-1
	queries, keys, matrices := q.Shape[last-1], x[1].Shape[len(x[1].Shape)-2], r.Batch*r.KeyHeads
	place, visible := q.Positions(keys, dtype.Int64), q.Truth(true).Expand(r.Batch, 1, 1, keys)
	if r.Limited {
		visible = place.Do("lt", extras.Lengths.Reshape(r.Batch, 1, 1, 1))
	}
	present := visible.Permute(0, 1, 3, 2)
	ofKeys := func(v Value) Value {
		size := v.Shape[len(v.Shape)-1]
		return present.Pick(v.Reshape(r.Batch, r.KeyHeads, keys, size).Widen(), q.Num(0)).Reshape(matrices, keys, size)
	}
	scores := MatMul(q.Widen().Reshape(matrices, r.Heads/r.KeyHeads*queries, q.Shape[last]), ofKeys(x[1]), false, true)
	grouped, hidden := scores.Shape, q.Num(math.Inf(-1))
	scores = scores.Mul(q.Num(r.Scale)).Reshape(append(slices.Clone(q.Shape[:last]), keys)...)
	if r.Factored {
		scores = scores.Mul(*extras.Factors)
	}
	if r.Masked && extras.Mask.Type == dtype.Bool {
		scores = extras.Mask.Pick(scores, hidden)
	} else if r.Masked {
		scores = scores.Add(*extras.Mask)
	}
	if scores = scores.Reshape(r.Batch, r.Heads, queries, keys); r.Causal {
		visible = visible.Do("and", place.Do("lte", scores.Index(2)))
	}
	scores = visible.Pick(scores, hidden)
	empty := scores.Detach().Max(3).Do("eq", hidden)
	probabilities := empty.Pick(q.Num(0), Apply(Softmax{Axis: 3}, scores.Spec, empty.Pick(q.Num(0), scores)))
	return MatMul(probabilities.Reshape(grouped...), ofKeys(x[2]), false, false)
}
