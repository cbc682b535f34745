package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Total is what becomes of the losses of a batch.
type Total uint8

// The totals.
const (
	MeanLoss Total = iota
	SummedLoss
	EachLoss
)

// CrossEntropy takes logits with their classes along the middle one of the Extents, labels, and class weights that may be
// absent. The labels are integers, or probabilities like the logits. Either become a target for each class, and a row's
// loss is -Σ target × log softmax. A class whose target is 0 counts for nothing, even with a logit of -∞.
type CrossEntropy struct {
	prim.Extents
	Ignored   int
	Smoothing float64
	Total     Total
}

// MostClasses is as many as a float32 can count.
const MostClasses = 1 << 24

// classified is a CrossEntropy with its operands, and what it works out for each row.
type classified struct {
	CrossEntropy
	b                       *prim.Builder
	logits, labels, weights prim.View
	// class is an integer label as a float, kept is 0 if that is ignored and otherwise 1, and weight is its class's or 0.
	class, kept, weight prim.View
	// share is the sum of the targets, largest that logit, and powers Σ exp(logit - largest).
	share, largest, powers prim.View
}

func (r CrossEntropy) classify(b *prim.Builder, in []prim.View) *classified {
	c := &classified{CrossEntropy: r, b: b, logits: b.Reshape(in[0], []int{r.Outer, r.Length, r.Inner}), labels: in[1], weights: in[2]}
	if !c.hasProbabilities() {
		read := b.Once(c.readLabels, "labels", r, in[1:], c.work())
		c.class, c.kept, c.weight = read[0], read[1], read[2]
	}
	rows := b.Once(c.sumRows, r, in)
	c.share, c.largest, c.powers = rows[0], rows[1], rows[2]
	return c
}

func (c *classified) hasProbabilities() bool { return c.labels.Type.IsFloat() }
func (c *classified) work() dtype.Type       { return c.logits.Type.Work() }

// readLabels looks each up among the classes, which fails on one that is none.
func (c *classified) readLabels() []prim.View {
	var e expr.Builder
	label := e.Input(0, dtype.Operand{Type: dtype.Int})
	kept := label.Do("ne", e.Const(label.Operand, uint64(c.Ignored)))
	p, _ := e.Finish(kept.Pick(label, e.Const(label.Operand, 0)), e.Cast(kept, c.work()))
	shape := []int{c.Outer, 1, c.Inner}
	read := c.b.Map(p, shape, c.b.Reshape(c.labels, shape))
	lookUp := func(table prim.View) prim.View {
		gather := prim.Gather{Extents: prim.Extents{Outer: 1, Length: c.Length, Inner: 1}}
		return c.b.Call(gather, []prim.View{table, read[0]}, array.Spec{Type: table.Type, Shape: shape})[0]
	}
	weight := read[1]
	if !absent(c.weights) {
		weight = times(c.b, weight, lookUp(c.weights))
	}
	return []prim.View{lookUp(c.b.Positions(c.Length, c.work())), read[1], weight}
}

func (c *classified) number(f float64) prim.View { return c.b.Number(c.work(), f) }

// weighted multiplies by the class weights.
func (c *classified) weighted(v prim.View) prim.View {
	if absent(c.weights) {
		return v
	}
	return times(c.b, v, byChannel(c.b, c.weights))
}

// targets are new for each reader, which can then compute them as it goes.
func (c *classified) targets() prim.View {
	b, shape, spread := c.b, c.logits.Shape, c.number(c.Smoothing/float64(c.Length))
	if c.hasProbabilities() {
		given := b.Reshape(c.labels, shape)
		if c.Smoothing > 0 {
			given = plus(b, times(b, given, c.number(1-c.Smoothing)), spread)
		}
		return c.weighted(given)
	}
	own := b.Formula(func(v []expr.Value) expr.Value { return v[2].ZeroIf(v[0].Do("ne", v[1])) },
		byChannel(b, b.Positions(c.Length, c.work())).Broadcast(shape), c.class, c.weight)
	if c.Smoothing == 0 {
		return own
	}
	return plus(b, times(b, own, c.number(1-c.Smoothing)), c.weighted(times(b, c.kept.Broadcast(shape), spread)))
}

func (c *classified) sumRows() []prim.View {
	share, largest := c.weight, reduceAlong(c.b, prim.Max, c.logits, 1)
	if c.hasProbabilities() || c.Smoothing > 0 {
		share = reduceAlong(c.b, prim.Sum, c.targets(), 1)
	}
	powers := c.b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, c.logits, largest)
	return []prim.View{share, largest, reduceAlong(c.b, prim.Sum, powers, 1)}
}

var allAxes = []bool{true, true, true}

// averaged divides by the number of rows, or by the weights of their classes, if the loss is a mean.
func (c *classified) averaged(v prim.View) prim.View {
	switch {
	case c.Total != MeanLoss:
		return v
	case c.hasProbabilities():
		return divided(c.b, v, c.Outer*c.Inner)
	}
	total := c.b.Once(func() []prim.View { return []prim.View{c.b.Reduce(prim.Sum, c.weight, allAxes)} }, "total weight", c.weight)[0]
	return c.b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]) }, v, total)
}

func isZero(v expr.Value) expr.Value { return v.Do("eq", v.Num(0)) }

func (r CrossEntropy) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	c := r.classify(b, in)
	shortfalls := b.Formula(func(v []expr.Value) expr.Value { return v[1].Sub(v[0]).Mul(v[2]).ZeroIf(isZero(v[2])) }, c.logits, c.largest, c.targets())
	losses := b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1].Do("log").Mul(v[2]).ZeroIf(isZero(v[2]))) },
		reduceAlong(b, prim.Sum, shortfalls, 1), c.powers, c.share)
	if r.Total == EachLoss {
		return losses
	}
	return c.averaged(b.Reduce(prim.Sum, losses, allAxes))
}

func (r CrossEntropy) gradient(op *Op, operand int) *Chain {
	if operand == 2 || !op.In[operand].Type.IsFloat() {
		return nil
	}
	return op.fromAll(crossEntropyGradient{r, operand}, operand)
}

// crossEntropyGradient takes the operands of a CrossEntropy, and the gradient of its result.
type crossEntropyGradient struct {
	of      CrossEntropy
	operand int
}

func (r crossEntropyGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	c, g := r.of.classify(b, in[:3]), in[3]
	if c.Total == EachLoss {
		g = b.Reshape(g, c.largest.Shape)
	} else {
		g = c.averaged(b.Reshape(g, []int{1, 1, 1}))
	}
	if r.operand == 1 {
		return c.weighted(b.Formula(func(v []expr.Value) expr.Value { return v[1].Sub(v[0]).Add(v[2].Do("log")).Mul(v[3]).Mul(v[4]) },
			c.logits, c.largest, c.powers, g, c.number(1-c.Smoothing)))
	}
	g = b.Formula(func(v []expr.Value) expr.Value { return v[1].ZeroIf(isZero(v[0])) }, c.share, g) // for each row, and not again for each class
	scale := b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]).Mul(v[2]) }, c.share, c.powers, g)
	return b.Formula(func(v []expr.Value) expr.Value {
		return v[0].Sub(v[1]).Do("exp").Mul(v[2]).Sub(v[3].Mul(v[4])).ZeroIf(isZero(v[5]))
	}, c.logits, c.largest, scale, c.targets(), g, c.share)
}

func (r crossEntropyGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value { return r.of.plainly(x[0], x[1], x[2]).Pullback(x[3], x[r.operand]) })
}

// plainly is the loss in simple steps, which its gradient's own gradient goes through.
func (r CrossEntropy) plainly(logits, labels, weights Value) Value {
	logits, weights = logits.Reshape(r.Outer, r.Length, r.Inner).Widen(), weights.Reshape(weights.Count(), 1).Widen().Detach()
	var targets Value
	kept, total := logits.Num(1), logits.Num(float64(r.Outer*r.Inner))
	if labels.Type.IsFloat() {
		targets = labels.Reshape(logits.Shape...).Widen()
	} else {
		labels = labels.Reshape(r.Outer, 1, r.Inner).Cast(dtype.Int64)
		kept = labels.Do("ne", labels.Int(r.Ignored)).Cast(logits.Type)
		targets = labels.Do("eq", logits.Index(1)).Cast(logits.Type).Mul(kept)
		total = targets.Mul(weights).Sum(0, 1, 2)
	}
	targets = targets.Mul(logits.Num(1 - r.Smoothing)).Add(kept.Mul(logits.Num(r.Smoothing / float64(r.Length)))).Mul(weights)
	losses := Apply(Softmax{Axis: 1, Log: true}, logits.Spec, logits).Mul(targets).Sum(1).Do("neg")
	return map[Total]Value{EachLoss: losses, SummedLoss: losses.Sum(0, 2), MeanLoss: losses.Sum(0, 2).Div(total)}[r.Total]
}
