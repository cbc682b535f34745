package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// A mask is often causal, and then half of the work can be skipped. But it is a value, which may be another in each run,
// and a number such as -1e9 hides a score only if the scores are much smaller. So each run checks both.

func (a *attending) checkForCausal() {
	const fewestQueries = 256 // that pay for the check
	const vanishes = -750     // exp of that is 0 in every type
	varies := [4]int{1, 1, 1, 1}
	for _, mask := range a.masks() {
		for axis, size := range mask.Shape {
			if mask.Strides[axis] != 0 {
				varies[axis] = size
			}
		}
	}
	if !a.Masked || a.Causal || a.q.Count() == 0 || min(varies[2], varies[3]) < fewestQueries {
		return
	}
	b := a.b
	verdict := b.Once(func() []prim.View {
		return []prim.View{b.Formula(func(v []expr.Value) expr.Value {
			reach := v[1].Mul(v[2]).Do("sqrt").Mul(v[3]) // of any score, by Cauchy and Schwarz
			return v[0].Add(reach.Mul(reach.Num(2.5))).Below(reach.Num(vanishes))
		}, a.ceiling(varies[:]), largestSquare(b, a.q), largestSquare(b, a.k), b.Number(a.q.Type, math.Abs(a.Scale)))}
	}, "is causal", a.Attention, a.operands())
	a.MayBeCausal, a.extras.IsCausal = true, &verdict[0]
}

// ceiling returns the most that the mask adds to a score above the diagonal. It is ∞ if a factor there is beyond 1, or if
// any other score is changed.
func (a *attending) ceiling(shape []int) prim.View {
	b := a.b
	mask, factors := a.extras.Mask.Restrided(shape, a.extras.Mask.Strides[:]...), b.Number(a.q.Type, 1)
	if a.Factored {
		factors = a.extras.Factors.Restrided(shape, a.extras.Factors.Strides[:]...)
	}
	return b.Once(func() []prim.View {
		return []prim.View{maximum(b, b.Formula(func(v []expr.Value) expr.Value {
			added, factor, one, infinity := v[0], v[1], v[0].Num(1), v[0].Num(math.Inf(1))
			hidden := factor.Do("abs").Do("lte", one).Pick(added, infinity)
			seen := isZero(added).Pick(factor.Do("eq", one).Pick(infinity.Neg(), infinity), infinity)
			return v[3].Do("gt", v[2]).Pick(hidden, seen)
		}, mask, factors, a.places(2), a.places(3)))}
	}, "ceiling", mask, factors)[0]
}

func maximum(b *prim.Builder, v prim.View) prim.View {
	return b.Reduce(prim.Max, reduceAlong(b, prim.Max, v, 3), []bool{true, true, true, true})
}

// largestSquare returns that of the length of any row.
func largestSquare(b *prim.Builder, heads prim.View) prim.View {
	squares := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, heads.Permuted(append(heads.Permuted(0, 1, 2).Order(), 3)...))
	return maximum(b, reduceAlong(b, prim.Sum, squares, 3))
}
