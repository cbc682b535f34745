package lower

import (
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// LayerNorm scales each row of its first operand to a mean square of 1. It then multiplies by a weight and adds a bias,
// which each have the length of a row, or are absent. Its last operand is ε.
// Its gradients compute the scaled rows again, rather than keep them.
type LayerNorm struct {
	Rows, Length int
	// Centred subtracts the row's mean first. Without it this is an RMS norm.
	Centred bool
}

// absent reports whether an operand that a rule can do without is the scalar that stands for none.
func absent(v prim.View) bool { return len(v.Shape) == 0 }

// scaled returns the scaled rows, which are new, and the factors.
func (r LayerNorm) scaled(b *prim.Builder, operand, epsilon prim.View) (rows, scale prim.View) {
	x := b.Reshape(operand, []int{1, r.Rows, r.Length})
	if epsilon = b.Reshape(epsilon, nil); r.Centred {
		all := b.Once(func() []prim.View {
			s := deviationsOf(b, x)
			return []prim.View{s.rough, s.excess, scaleOf(b, s.variance, epsilon)}
		}, r, x, epsilon)
		return standardised{rough: all[0], excess: all[1], scale: all[2]}.apply(b, x), all[2]
	}
	scale = b.Once(func() []prim.View {
		return []prim.View{scaleOf(b, mean(b, b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, x), outerAxes), epsilon)}
	}, r, x, epsilon)[0]
	return times(b, x, scale), scale
}

func (r LayerNorm) weighted(b *prim.Builder, rows, weight prim.View) prim.View {
	if absent(weight) {
		return rows
	}
	return times(b, rows, b.Reshape(weight, []int{r.Length}))
}

func (r LayerNorm) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	rows, _ := r.scaled(b, in[0], in[3])
	if rows = r.weighted(b, rows, in[1]); absent(in[2]) {
		return rows
	}
	return plus(b, rows, b.Reshape(in[2], []int{r.Length}))
}

func (r LayerNorm) gradient(op *Op, operand int) *Chain {
	if operand < 3 && len(op.In[operand].Shape) == 0 {
		return nil
	}
	return op.from(layerNormGradient{r, operand}, operand, 0, 1, op.resultGradient(), 3)
}

// layerNormGradient takes the operands of a LayerNorm, with the gradient of its result in the place of the bias.
type layerNormGradient struct {
	of      LayerNorm
	operand int
}

func (r layerNormGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	rows, scale := r.of.scaled(b, in[0], in[3])
	g, downColumns := b.Reshape(in[2], rows.Shape), []bool{true, true, false}
	switch r.operand {
	case 1:
		return b.Reduce(prim.Sum, times(b, g, rows), downColumns)
	case 2:
		return b.Reduce(prim.Sum, g, downColumns)
	case 3:
		return b.Reduce(prim.Sum, b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[1]).Mul(v[2].Do("square")).Mul(v[0].Num(-0.5)) },
			r.of.weighted(b, g, in[1]), rows, scale), allAxes)
	}
	if g = r.of.weighted(b, g, in[1]); r.of.Centred {
		return throughNorm(b, g, rows, scale)
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Mul(v[2])).Mul(v[3]) },
		g, rows, mean(b, times(b, g, rows), outerAxes), scale)
}

func (r layerNormGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		rows, bias := x[0].Reshape(r.of.Rows, r.of.Length).Widen(), x[0].Num(0).Expand(r.of.Length)
		if r.of.Centred {
			rows = rows.Sub(rows.Mean(1))
		}
		y := rows.Mul(rows.Do("square").Mean(1).Add(x[3].Reshape()).Do("inverse_sqrt"))
		if len(x[1].Shape) > 0 {
			y = y.Mul(x[1].Reshape(r.of.Length))
		}
		return y.Add(bias).Pullback(x[2], []Value{x[0], x[1], bias, x[3]}[r.operand])
	})
}
