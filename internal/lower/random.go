package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

func uniform(b *prim.Builder, draws prim.View, t dtype.Type, shape ...int) prim.View {
	s := array.Spec{Type: t, Shape: shape}
	return b.Once(func() []prim.View { return b.Call(prim.Uniform{}, []prim.View{draws}, s) }, "uniform", draws, s)[0]
}

// Dropout keeps each element at random while it trains, and scales it so that its expected value stays. Its second operand
// is that of a prim.Uniform. It is its own gradient.
type Dropout struct {
	Probability float64
	Training    bool
}

func (r Dropout) inMode(training bool) Rule { return Dropout{r.Probability, training} }

func (r Dropout) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	switch {
	case !r.Training || r.Probability == 0:
		return in[0]
	case r.Probability == 1:
		return b.Zeros(op.Out)
	}
	// A product with 0 would turn a dropped infinity into NaN.
	return b.Formula(func(v []expr.Value) expr.Value { return v[1].Do("lt", v[2]).Pick(v[0].Div(v[2]), v[0].Num(0)) },
		b.Reshape(in[0], op.Out.Shape), uniform(b, in[1], op.Out.Type.Work(), op.Out.Shape...), b.Number(op.Out.Type, 1-r.Probability))
}

func (r Dropout) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.from(r, 0, op.resultGradient(), 1)
}

// Distribution is what a Random draws from.
type Distribution uint8

// The distributions, in Gorgonia's order.
const (
	Uniform  Distribution = iota // from A to B
	Gaussian                     // with a mean of A and a deviation of B
	Binomial                     // the successes in A trials, each with a probability of B
)

// Random draws from a distribution. Its operand is that of a prim.Uniform.
type Random struct {
	Which Distribution
	A, B  float64
}

func (r Random) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	t, count := op.Out.Type, op.Out.Count()
	first, second := b.Number(t, r.A), b.Number(t, r.B)
	switch r.Which {
	case Uniform:
		if r.A == 0 && r.B == 1 {
			return uniform(b, in[0], t, count)
		}
	case Binomial:
		trials := uniform(b, in[0], t, count, int(r.A))
		return b.Reduce(prim.Sum, b.Formula(func(v []expr.Value) expr.Value { return v[0].Below(v[1]) }, trials, second), []bool{false, true})
	case Gaussian: // by Box and Muller's transform
		pairs := uniform(b, in[0], t, 2, count)
		return b.Formula(func(v []expr.Value) expr.Value {
			radius := v[0].Num(1).Sub(v[0]).Do("log").Mul(v[0].Num(-2)).Do("sqrt")
			return radius.Mul(v[1].Mul(v[1].Num(2 * math.Pi)).Do("cos")).Mul(v[3]).Add(v[2])
		}, pairs.Narrow(0, 0, 1), pairs.Narrow(0, 1, 2), first, second)
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[2].Sub(v[1])).Add(v[1]) }, uniform(b, in[0], t, count), first, second)
}

func (Random) gradient(*Op, int) *Chain { return nil }
