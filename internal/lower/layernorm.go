package lower

import (
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// LayerNorm scales each row of its first operand to a mean square of 1. It then multiplies by a weight and adds a bias,
// which each have the length of a row, or are absent. Its gradients compute the scaled rows again, rather than keep them.
type LayerNorm struct {
	Rows, Length int
	Epsilon      float64
	// Centred subtracts the row's mean first. Without it this is an RMS norm.
	Centred bool
}

// absent reports whether an operand that a rule can do without is the scalar that stands for none.
func absent(v prim.View) bool { return len(v.Shape) == 0 }

func (r LayerNorm) norm() Norm { return Norm{[3]int{1, r.Rows, r.Length}, r.Epsilon} }

// scaled returns the scaled rows, which are new, and the factors.
func (r LayerNorm) scaled(b *prim.Builder, operand prim.View) (rows, scale prim.View) {
	norm := r.norm()
	x := b.Reshape(operand, norm.Shape[:])
	if r.Centred {
		s := norm.standardise(b, x)
		return s.apply(b, x), s.scale
	}
	scale = b.Once(func() []prim.View {
		return []prim.View{norm.scale(b, mean(b, b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, x), outerAxes))}
	}, r, x)[0]
	return times(b, x, scale), scale
}

func (r LayerNorm) weighted(b *prim.Builder, rows, weight prim.View) prim.View {
	if absent(weight) {
		return rows
	}
	return times(b, rows, b.Reshape(weight, []int{r.Length}))
}

func (r LayerNorm) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	rows, _ := r.scaled(b, in[0])
	if rows = r.weighted(b, rows, in[1]); absent(in[2]) {
		return rows
	}
	return plus(b, rows, b.Reshape(in[2], []int{r.Length}))
}

func (r LayerNorm) gradient(op *Op, operand int) *Chain {
	if len(op.In[operand].Shape) == 0 {
		return nil
	}
	return op.from(layerNormGradient{r, operand}, operand, 0, 1, op.resultGradient())
}

// layerNormGradient takes the first two operands of a LayerNorm, and the gradient of its result.
type layerNormGradient struct {
	of      LayerNorm
	operand int
}

func (r layerNormGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	rows, scale := r.of.scaled(b, in[0])
	g, downColumns := b.Reshape(in[2], rows.Shape), []bool{true, true, false}
	switch r.operand {
	case 1:
		return b.Reduce(prim.Sum, times(b, g, rows), downColumns)
	case 2:
		return b.Reduce(prim.Sum, g, downColumns)
	}
	if g = r.of.weighted(b, g, in[1]); r.of.Centred {
		return throughNorm(b, g, rows, scale)
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Mul(v[2])).Mul(v[3]) },
		g, rows, mean(b, times(b, g, rows), outerAxes), scale)
}

func (layerNormGradient) gradient(*Op, int) *Chain { return Unsupported }
