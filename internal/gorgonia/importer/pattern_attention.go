package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// foundAttention is dropout(softmax(q kᵀ, adjusted)) v. Each of the three is read as (matrices, length, size).
type foundAttention struct {
	scores, mixing lower.Product
	q, k, v        reading
	scale          float64
	adjustments    []adjustment
	dropout        *item
}

// attention leaves alone what has heads too wide to be fused, such as a softmax between two linear layers.
func (f *finder) attention(root *term) *match {
	mixing, multiplies := ruleOf[lower.Product](root.item)
	if !multiplies || mixing.TransA || mixing.K < 2 || mixing.N > prim.WidestHead {
		return nil
	}
	a, probabilities := &foundAttention{mixing: mixing, scale: 1}, f.of(root.item.operands[0])
	if _, drops := ruleOf[lower.Dropout](probabilities.item); drops && probabilities.isWhole() {
		a.dropout, probabilities = probabilities.item, f.of(probabilities.item.operands[0])
	}
	product := a.readScores(f.softmax(probabilities, rows{mixing.Batch * mixing.M, mixing.K, root.spec.Type}), deepest)
	s, _ := ruleOf[lower.Product](product)
	if a.scores = s; s.Batch != mixing.Batch || s.M != mixing.M || s.N != mixing.K || s.K == 0 || s.K > prim.WidestHead {
		return nil
	}
	a.q = a.unscaled(f.matrices(product.operands[0], s.M, s.K, s.TransA))
	a.k = a.unscaled(f.matrices(product.operands[1], s.N, s.K, !s.TransB))
	a.v = f.matrices(root.item.operands[1], s.N, mixing.N, mixing.TransB)
	operands := present(a.q, a.k, a.v)
	if len(operands) < 3 || !(math.Abs(a.scale) <= math.MaxFloat32) {
		return nil
	}
	operands = append(operands, present(a.others()...)...)
	if slices.ContainsFunc(operands, func(t *term) bool { return slices.Contains(t.sources(), product) }) {
		return nil
	}
	if a.dropout != nil {
		operands = append(operands, opaque(a.dropout.operands[1]).term)
	}
	return &match{"attention", operands, a.build}
}

// readScores returns the product that some logits are adjusted from, or nil.
func (a *foundAttention) readScores(logits reading, depth int) *item {
	if _, multiplies := ruleOf[lower.Product](logits.item); multiplies && logits.isWhole() {
		return logits.item
	}
	places := map[string][]int{"mul": {0, 1}, "add": {0, 1}, "div": {0}, "sub": {0}, "select": {1, 2}, "zero_if": {1}}[logits.step]
	for _, at := range places {
		step := adjustment{logits.step, at, nil}
		for i := range logits.args {
			step.args = append(step.args, logits.arg(i))
		}
		if depth == 0 || len(present(step.args...)) < len(step.args) {
			break
		}
		if product := a.readScores(step.args[at], depth-1); product != nil {
			step.args[at], a.adjustments = nothing, append(a.adjustments, step)
			if by := step.number(); !math.IsNaN(by) {
				a.scale *= by
			}
			return product
		}
	}
	return nil
}

func (a *foundAttention) others() (all []reading) {
	for _, s := range a.adjustments {
		if math.IsNaN(s.number()) {
			all = append(all, s.args...)
		}
	}
	return all
}

func (f *finder) matrices(it *item, rows, cols int, transposed bool) reading {
	if !transposed {
		return f.of(it)
	}
	return f.of(it).through(prim.WalkOf(prim.Run{Size: cols, Stride: rows}, prim.Run{Size: rows, Stride: 1}, prim.Run{Size: it.spec.Count() / (rows * cols), Stride: rows * cols}))
}

// unscaled moves a number that queries or keys are multiplied by into the scale.
func (a *foundAttention) unscaled(r reading) reading {
	m := monomial{number: 1}
	if m.multiply(power{r, 1}, nil, 1); !m.only(1).found() {
		return r
	}
	a.scale *= m.number
	return m.only(1)
}

// leading returns how a reading goes from one of its matrices to the next.
func (a *foundAttention) leading(r reading, matrix int) prim.Walk {
	return r.through(prim.WalkOf(prim.Run{Size: a.scores.Batch, Stride: matrix})).walk
}

// heads splits the matrices into a batch and heads in the way that an operand has them, which spares it a copy.
func (a *foundAttention) heads() (heads, group int) {
	s := a.scores
	keys, values := a.leading(a.k, s.N*s.K), a.leading(a.v, s.N*a.mixing.N)
	walks := []prim.Walk{a.leading(a.q, s.M*s.K)}
	for _, r := range a.others() {
		walks = append(walks, a.leading(r, s.M*s.N))
	}
	heads, group = s.Batch, 1
	if at := slices.IndexFunc(walks, func(w prim.Walk) bool { return len(w) == 2 }); at >= 0 {
		heads = walks[at][0].Size
	}
	if len(keys) > 0 && len(values) > 0 && keys[0] == values[0] && keys[0].Stride == 0 && keys[0].Size > 0 && heads%keys[0].Size == 0 {
		group = keys[0].Size
	}
	return heads, group
}

func (a *foundAttention) build(c *composer) part {
	s := a.scores
	heads, group := a.heads()
	r := lower.Attention{Attention: prim.Attention{Scale: a.scale, KeepsNaN: true}, Batch: s.Batch / heads, Heads: heads, KeyHeads: heads / group}
	shared := func(v reading, size int) part {
		once := prim.WalkOf(prim.Run{Size: s.N * size, Stride: 1}, prim.Run{Size: s.Batch / group, Stride: group * s.N * size})
		return c.read(v.through(once), r.Batch, r.KeyHeads, s.N, size)
	}
	adjusted := a.adjust(c, c.read(a.q, r.Batch, heads, s.M, s.K), []int{r.Batch, heads, s.M, s.N})
	operands := []part{adjusted.part(adjusted.queries), shared(a.k, s.K), shared(a.v, a.mixing.N)}
	if r.Masked = adjusted.masked; r.Masked {
		operands = append(operands, adjusted.part(adjusted.mask))
	}
	if r.Factored = adjusted.factored; r.Factored {
		operands = append(operands, adjusted.part(adjusted.factors))
	}
	if dropout, drops := ruleOf[lower.Dropout](a.dropout); drops && dropout.Probability > 0 {
		r.Dropout, c.live, operands = dropout.Probability, a.dropout.op.(*vm.Op).Live, append(operands, c.operand(a.dropout.operands[1]))
	}
	return c.apply(r, array.Spec{Type: a.q.spec.Type, Shape: []int{r.Batch, heads, s.M, a.mixing.N}}, operands...)
}
