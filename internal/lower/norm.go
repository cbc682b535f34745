package lower

import (
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Norm sees its operand as three axes, and gives each index along the middle one a mean of 0 and a variance of 1. As a
// Joint it also gives the means, the variances, and the factors that it has scaled by.
type Norm struct {
	Shape   [3]int
	Epsilon float64
}

var outerAxes = []bool{true, false, true}

// standardised is what a norm computes. Its gradient needs no more, so the operand's memory is free meanwhile.
type standardised struct{ result, mean, variance, scale prim.View }

func (r Norm) standardise(b *prim.Builder, operand prim.View) standardised {
	all := resultsOf(b, r, operand)
	return standardised{all[0], all[1], all[2], all[3]}
}

// results subtracts the mean before it squares, so that a large mean costs no accuracy. The pass that sums the squares
// also finds the mean's rounding error, which would otherwise be all that is left of values that are nearly equal.
func (r Norm) results(b *prim.Builder, in []prim.View) []prim.View {
	x := b.Reshape(in[0], r.Shape[:])
	rough := mean(b, x, outerAxes)
	deviations := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, x, rough)
	squares := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, deviations)
	excess := mean(b, deviations, outerAxes)
	variance := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("square")).Do("max", v[0].Num(0)) },
		mean(b, squares, outerAxes), excess)
	scale := r.scale(b, variance)
	result := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]).Mul(v[3]) }, x, rough, excess, scale)
	return []prim.View{result, b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]) }, rough, excess), variance, scale}
}

func (r Norm) scale(b *prim.Builder, variance prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]).Do("inverse_sqrt") }, variance, b.Number(variance.Type, r.Epsilon))
}

func times(b *prim.Builder, x, y prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[1]) }, x, y)
}

func (r Norm) gradientOf(result int, op *Op, _ int) *Chain {
	if result > 0 {
		return Unsupported
	}
	return op.from(NormGradient(r), 0, 0, op.resultGradient())
}

// NormGradient takes the operand of a norm and the gradient of its result.
type NormGradient Norm

func (r NormGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	s, g := Norm(r).standardise(b, in[0]), b.Reshape(in[1], r.Shape[:])
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2].Mul(v[3])).Mul(v[4]) },
		g, mean(b, g, outerAxes), s.result, mean(b, times(b, g, s.result), outerAxes), s.scale)
}

func (NormGradient) gradient(*Op, int) *Chain { return Unsupported }
