package lower

import (
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Norm sees its operand as three axes, and gives each index along the middle one a mean of 0 and a variance of 1. As a
// Joint it also gives the rest of a standardised. Its gradient needs no more, so the operand's memory is free meanwhile.
type Norm struct {
	Shape   [3]int
	Epsilon float64
}

var outerAxes = []bool{true, false, true}

// arrangement is how a norm sees an operand, and values of its shape.
type arrangement struct {
	b     *prim.Builder
	shape []int
	// images is the operand's shape if its channels are last. It is then seen as (positions, channels, 1).
	images []int
}

func (r Norm) arrange(b *prim.Builder, operand prim.View) arrangement {
	if s := operand.Shape; b.KeepsChannelsLast(operand) && s[0] == r.Shape[0] && s[1] == r.Shape[1] {
		return arrangement{b, []int{r.Shape[0] * r.Shape[2], r.Shape[1], 1}, s}
	}
	return arrangement{b: b, shape: r.Shape[:]}
}

func (a arrangement) see(v prim.View) prim.View {
	if a.images != nil {
		v = a.b.Reshape(v, a.images).Permuted(prim.ChannelsLast...)
	}
	return a.b.Reshape(v, a.shape)
}

// restore undoes see.
func (a arrangement) restore(v prim.View) prim.View {
	if s := a.images; s != nil {
		return a.b.Reshape(v, []int{s[0], s[2], s[3], s[1]}).Permuted(0, 3, 1, 2)
	}
	return v
}

// standardised is what a norm computes, as it sees it. The mean is the sum of a rough one and an excess.
type standardised struct{ result, mean, variance, scale, rough, excess prim.View }

func (r Norm) standardise(b *prim.Builder, operand prim.View) standardised {
	all, a := resultsOf(b, r, operand), r.arrange(b, operand)
	return standardised{a.see(all[0]), all[1], all[2], all[3], all[4], all[5]}
}

func (r Norm) results(b *prim.Builder, in []prim.View) []prim.View {
	a := r.arrange(b, in[0])
	x := a.see(in[0])
	s := deviationsOf(b, x)
	s.scale = r.scale(b, s.variance)
	return []prim.View{a.restore(s.apply(b, x)), plus(b, s.rough, s.excess), s.variance, s.scale, s.rough, s.excess}
}

// deviationsOf subtracts a rough mean before it squares, so that a large mean costs no accuracy. The pass that sums the squares
// also finds what that mean is off by. For 16-bit floats any element is near enough, which spares a batch norm a pass.
func deviationsOf(b *prim.Builder, x prim.View) standardised {
	const longRow = 256
	var rough, excess, squares prim.View
	switch hasRows := x.Shape[0] > 1 && x.Count() > 0; {
	case hasRows && x.Type.IsHalf():
		rough = b.Widen(x.Narrow(0, 0, 1).Narrow(2, 0, 1))
		excess, squares = momentsAbout(b, x, rough, outerAxes)
	case hasRows && x.Shape[2] >= longRow:
		rough, excess, squares = momentsByRows(b, x)
	default:
		rough = mean(b, x, outerAxes)
		excess, squares = momentsAbout(b, x, rough, outerAxes)
	}
	variance := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Do("square")).Do("max", v[0].Num(0)) }, squares, excess)
	return standardised{variance: variance, rough: rough, excess: excess}
}

// momentsAbout returns the means of the deviations from a centre, and of their squares.
func momentsAbout(b *prim.Builder, x, centre prim.View, along []bool) (first, second prim.View) {
	deviations := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, x, centre)
	squares := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, deviations)
	return mean(b, deviations, along), mean(b, squares, along)
}

// momentsByRows reads x once: each row has its own centre, and its moments are then moved to that of its channel.
func momentsByRows(b *prim.Builder, x prim.View) (centre, first, second prim.View) {
	alongRows := []bool{false, false, true}
	own := mean(b, x, alongRows)
	first, second = momentsAbout(b, x, own, alongRows)
	centre = mean(b, own, outerAxes)
	shift := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, own, centre)
	second = b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[0]).Add(v[1]).Mul(v[1]).Add(v[2]) }, first, shift, second)
	return centre, mean(b, plus(b, first, shift), outerAxes), mean(b, second, outerAxes)
}

func (s standardised) apply(b *prim.Builder, x prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2]).Mul(v[3]) }, x, s.rough, s.excess, s.scale)
}

func (r Norm) scale(b *prim.Builder, variance prim.View) prim.View {
	return scaleOf(b, variance, b.Number(variance.Type, r.Epsilon))
}

func scaleOf(b *prim.Builder, variance, epsilon prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]).Do("inverse_sqrt") }, variance, epsilon)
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
	s, a := Norm(r).standardise(b, in[0]), Norm(r).arrange(b, in[0])
	return a.restore(throughNorm(b, a.see(in[1]), s.result, s.scale))
}

// throughNorm returns the gradient of a norm's operand from that of its result.
func throughNorm(b *prim.Builder, g, result, scale prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2].Mul(v[3])).Mul(v[4]) },
		g, mean(b, g, outerAxes), result, mean(b, times(b, g, result), outerAxes), scale)
}

func (r NormGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value { return Norm(r).plainly(x[0], x[0], x[0], x[0].Truth(true)).Pullback(x[1], x[0]) })
}

// plainly is the norm in simple steps, which its gradient's own gradient goes through. Where batch is false it has
// given statistics, each of as many elements as there are channels.
func (r Norm) plainly(x, givenMean, givenVariance, batch Value) Value {
	x = x.Reshape(r.Shape[:]...).Widen()
	either := func(own, given Value) Value {
		if given.Count() != own.Count() {
			return own
		}
		return batch.Pick(own, given.Reshape(own.Shape...).Widen().Detach())
	}
	centred := x.Sub(either(x.Mean(0, 2), givenMean))
	return centred.Mul(either(centred.Do("square").Mean(0, 2), givenVariance).Add(x.Num(r.Epsilon)).Do("inverse_sqrt"))
}
