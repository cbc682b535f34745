package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// RunningNorm is a batch norm whose state is in its operands. After the batch it takes a weight, a bias, the running means
// and the running variances, each with an element for each channel. The first two may be the scalars 1 and 0.
type RunningNorm struct {
	Norm     Norm
	Momentum float64
	Training bool
	// Untracked means that the running statistics are absent, so that it always uses the batch's.
	Untracked bool
}

// The operands of a RunningNorm.
const (
	normWeight = 1 + iota
	normBias
	runningMean
	runningVariance
)

func (r RunningNorm) inMode(training bool) Rule {
	r.Training = training
	return r
}

func (r RunningNorm) usesBatch() bool { return r.Training || r.Untracked }

// byChannel views an operand after the first as a norm does.
func byChannel(b *prim.Builder, v prim.View) prim.View { return b.Reshape(v, []int{1, v.Count(), 1}) }

// channels returns what is subtracted from each, and what it is then multiplied by without the weight and with it.
func (r RunningNorm) channels(b *prim.Builder, in []prim.View) (means, scale, weighted prim.View) {
	all := b.Once(func() []prim.View {
		if r.usesBatch() {
			s := r.Norm.standardise(b, in[0])
			means, scale = s.mean, s.scale
		} else {
			means, scale = byChannel(b, in[runningMean]), r.Norm.scale(b, byChannel(b, in[runningVariance]))
		}
		return []prim.View{means, scale, times(b, scale, byChannel(b, in[normWeight]))}
	}, r, in)
	return all[0], all[1], all[2]
}

func (r RunningNorm) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	a := r.Norm.arrange(b, in[0])
	means, _, weighted := r.channels(b, in)
	return a.restore(b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]).Add(v[3]) },
		a.see(in[0]), means, weighted, byChannel(b, in[normBias])))
}

func (r RunningNorm) gradient(op *Op, operand int) *Chain {
	if operand >= runningMean || len(op.In[operand].Shape) == 0 {
		return nil
	}
	return op.fromAll(runningNormGradient{r, operand}, operand)
}

// runningNormGradient takes the operands of a RunningNorm, and the gradient of its result.
type runningNormGradient struct {
	of      RunningNorm
	operand int
}

func (r runningNormGradient) inMode(training bool) Rule {
	r.of.Training = training
	return r
}

func (r runningNormGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Once(func() []prim.View { return r.of.gradients(b, in[:runningVariance+1], in[runningVariance+1]) }, "gradients", r.of, in)[r.operand]
}

func (r runningNormGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		batch, byChannel := x[0].script.training(r.of.Training).Do("or", x[0].Truth(r.of.Untracked)), func(v Value) Value { return v.Reshape(v.Count(), 1) }
		y := r.of.Norm.plainly(x[0], x[runningMean], x[runningVariance], batch).Mul(byChannel(x[normWeight])).Add(byChannel(x[normBias]))
		return y.Pullback(x[runningVariance+1], x[r.operand])
	})
}

// gradients returns those of the batch, the weight and the bias. The first is made of the other two.
func (r RunningNorm) gradients(b *prim.Builder, in []prim.View, incoming prim.View) []prim.View {
	a := r.Norm.arrange(b, in[0])
	x, g := a.see(in[0]), a.see(incoming)
	means, scale, weighted := r.channels(b, in)
	ofBias := b.Reduce(prim.Sum, g, outerAxes)
	centred := b.Formula(func(v []expr.Value) expr.Value { return v[1].Sub(v[2]).Mul(v[0]) }, g, x, means)
	ofWeight := times(b, b.Reduce(prim.Sum, centred, outerAxes), scale)
	if !r.usesBatch() {
		return []prim.View{a.restore(times(b, g, weighted)), ofWeight, ofBias}
	}
	ofBatch := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2].Sub(v[3]).Mul(v[4])).Mul(v[5]) },
		g, divided(b, ofBias, r.count()), x, means, divided(b, times(b, ofWeight, scale), r.count()), weighted)
	return []prim.View{a.restore(ofBatch), ofWeight, ofBias}
}

// count returns how many values each channel has.
func (r RunningNorm) count() int { return r.Norm.Shape[0] * r.Norm.Shape[2] }

// Change is what a run makes of a variable that is one of an op's operands.
type Change struct {
	Operand int
	// Op takes the first operand and the variable.
	Op *Op
}

// Changes returns those of the running statistics of a RunningNorm that trains. One value in each channel says nothing of
// the variances.
func (op *Op) Changes() (changes []Change) {
	r, ok := op.Rule.(RunningNorm)
	if !ok || !r.Training || r.Untracked || op.Out.Count() == 0 {
		return nil
	}
	for operand := runningMean; operand <= runningVariance && (operand == runningMean || r.count() > 1); operand++ {
		changes = append(changes, Change{operand, &Op{op.Name, running{of: r, operand: operand}, []array.Spec{op.In[0], op.In[operand]}, op.In[operand]}})
	}
	return changes
}

// Running returns the operands that are running statistics.
func (op *Op) Running() []int {
	if r, ok := op.Rule.(RunningNorm); ok && !r.Untracked {
		return []int{runningMean, runningVariance}
	}
	return nil
}

// running moves a running statistic toward the batch's, whose variance counts as unbiased.
type running struct {
	undifferentiated
	of      RunningNorm
	operand int
}

func (r running) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	s, gain := r.of.Norm.standardise(b, in[0]), r.of.Momentum
	batch := s.mean
	if count := float64(r.of.count()); r.operand == runningVariance {
		batch, gain = s.variance, gain*count/(count-1)
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[1]).Add(v[2].Mul(v[3])) },
		batch, b.Number(batch.Type, gain), byChannel(b, in[1]), b.Number(batch.Type, 1-r.of.Momentum))
}
