package lower

import (
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// BatchNorm is a Norm of the channels while it trains. Otherwise it uses their running statistics, which are its second
// operand, of (2, channels, 1): the means, and then the variances.
type BatchNorm struct {
	Norm     Norm
	Training bool
}

func (r BatchNorm) inMode(training bool) Rule { return BatchNorm{r.Norm, training} }

func (r BatchNorm) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	if r.Training {
		return resultsOf(b, r.Norm, in[0])[0]
	}
	a := r.Norm.arrange(b, in[0])
	return a.restore(b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) },
		a.see(in[0]), in[1].Narrow(0, 0, 1), r.Norm.scale(b, in[1].Narrow(0, 1, 2))))
}

func (r BatchNorm) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.from(BatchNormGradient(r), 0, 0, op.resultGradient(), 1)
}

// BatchNormGradient takes the operand of a BatchNorm, the gradient of its result, and its running statistics.
type BatchNormGradient BatchNorm

func (r BatchNormGradient) inMode(training bool) Rule { return BatchNormGradient{r.Norm, training} }

func (r BatchNormGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if r.Training {
		return NormGradient(r.Norm).lower(b, op, in)
	}
	return times(b, b.Reshape(in[1], r.Norm.Shape[:]), r.Norm.scale(b, in[2].Narrow(0, 1, 2)))
}

func (r BatchNormGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		return r.Norm.plainly(x[0], x[2].Narrow(0, 0, 1), x[2].Narrow(0, 1, 1), x[0].script.training(r.Training)).Pullback(x[1], x[0])
	})
}

// Statistics returns the op that gives those of the batch from the operands of a BatchNorm that trains, in the shape of
// the running ones. It returns nil for any other op.
func (op *Op) Statistics() *Op {
	if r, ok := op.Rule.(BatchNorm); ok && r.Training && op.Out.Count() > 0 {
		return &Op{op.Name, statistics{r.Norm}, op.In, op.In[1]}
	}
	return nil
}

type statistics struct{ of Norm }

func (r statistics) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	s, both := r.of.standardise(b, in[0]), b.New(op.Out)
	b.CopyInto(both.Narrow(0, 0, 1), s.mean)
	b.CopyInto(both.Narrow(0, 1, 2), s.variance)
	return both
}

func (statistics) gradient(*Op, int) *Chain { return nil }
