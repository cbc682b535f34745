package ops

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// PositiveWeights multiply the part of [BinaryCrossEntropyWithLogits] that is for a target of 1. They broadcast to the logits.
func PositiveWeights(weights *G.Node) LossOption {
	return lossOption("PositiveWeights", func(s *lossSettings) { s.positive = weights })
}

// Delta is where [HuberLoss] turns from a parabola into a line. The default is 1.
func Delta(delta float64) LossOption {
	return lossOption("Delta", func(s *lossSettings) { s.delta = delta })
}

// LogTargets says that the targets of [KLDiv] are logarithms too.
func LogTargets() LossOption { return lossOption("LogTargets", func(*lossSettings) {}) }

// BatchMean divides the sum of [KLDiv] by the size of the first axis, which gives the mean divergence.
func BatchMean() LossOption {
	return lossOption("BatchMean", func(s *lossSettings) { s.Total = lower.SummedLoss })
}

// loss returns the mean of what f gives for each element, or what the options ask for. The first two operands of f are the
// predictions and the targets, which broadcast, and the others are the class weights and the positive ones.
func loss(name string, x, targets *G.Node, opts []LossOption, f func(s *lossSettings, v []term) term, allowed ...string) (*G.Node, error) {
	s, err := lossOptions(opts, allowed...)
	return written{name: name, operands: G.Nodes{x, targets}, optional: G.Nodes{append(s.weights, nil)[0], s.positive}}.one(func(v []term) term {
		lower.Check(err)
		work := floating(v[0]).Type
		for i := range v[:4] {
			if !v[i].Absent() {
				v[i] = v[i].Cast(work)
			}
		}
		each := f(&s, v)
		if s.Total == lower.EachLoss {
			return each
		}
		all := each.Flat().Sum(0).Reshape()
		switch {
		case s.Total == lower.MeanLoss:
			return all.Over(each.Count())
		case slices.Contains(s.given, "BatchMean"):
			return all.Over(withAxis(each).Shape[0])
		}
		return all
	})
}

// BinaryCrossEntropyWithLogits returns the mean loss of the sigmoids of some logits, for targets of their shape. It is exact
// however large those are. [ClassWeights] broadcast to them. As with all losses, 16-bit floats give a float32.
func BinaryCrossEntropyWithLogits(logits, targets *G.Node, opts ...LossOption) (*G.Node, error) {
	return loss("BinaryCrossEntropyWithLogits", logits, targets, opts, func(_ *lossSettings, v []term) term {
		x, t := v[0], v[1]
		ofShape("the targets", t, x.Shape...)
		each := lower.Run(lower.CrossEntropyOfLogits(x.Type), x, t)
		if positive := v[3]; !positive.Absent() {
			each = t.Plus(-1).Mul(x.Do("neg").Do("log_sigmoid")).Sub(t.Mul(positive.Expand(x.Shape...)).Mul(x.Do("log_sigmoid")))
		}
		if v[2].Absent() {
			return each
		}
		return each.Mul(v[2].Expand(x.Shape...))
	}, "ClassWeights", "PositiveWeights")
}

// MSELoss returns the mean of the squared differences.
func MSELoss(x, targets *G.Node, opts ...LossOption) (*G.Node, error) {
	return loss("MSELoss", x, targets, opts, func(_ *lossSettings, v []term) term { return v[0].Sub(v[1]).Do("square") })
}

// HuberLoss returns the mean of d²/2 for each difference d up to [Delta], and of δ × (|d| - δ/2) beyond.
func HuberLoss(x, targets *G.Node, opts ...LossOption) (*G.Node, error) {
	return loss("HuberLoss", x, targets, opts, func(s *lossSettings, v []term) term {
		need(s.delta > 0, errs.ErrArgument, "delta is %v, but must be above 0", s.delta)
		d := v[0].Sub(v[1])
		slope := d.Do("clamp", d.Num(-s.delta), d.Num(s.delta))
		return d.Sub(slope.Mul(d.Num(0.5))).Mul(slope)
	}, "Delta")
}

// KLDiv returns the mean of target × (log target - x), for an x of logarithms of probabilities. See [BatchMean].
func KLDiv(x, targets *G.Node, opts ...LossOption) (*G.Node, error) {
	return loss("KLDiv", x, targets, opts, func(s *lossSettings, v []term) term {
		x, t := v[0], v[1]
		if slices.Contains(s.given, "LogTargets") {
			return t.Do("exp").Mul(t.Sub(x))
		}
		return t.Do("xlogy", t).Sub(t.Mul(x))
	}, "LogTargets", "BatchMean")
}

// CosineSimilarity returns the cosine of the angle between the vectors along an axis of a and b, which broadcast. A length
// counts as at least [Epsilon], which is 1e-8 by default.
func CosineSimilarity(a, b *G.Node, axis int, opts ...NormOption) (*G.Node, error) {
	return write("CosineSimilarity", func(v []term) term {
		s := lower.Must(normOptions(1e-8, opts))
		products := withAxis(floating(v[0]).Mul(floating(v[1])))
		axis := products.Axis(axis)
		length := func(x term) term {
			x = x.Cast(products.Type).Expand(lower.Must(array.Broadcast(x.Shape, products.Index(axis).Shape))...)
			norm := x.Do("square").Sum(axis - len(products.Shape) + len(x.Shape)).Root(2)
			return norm.Add(x.Num(s.epsilon).Sub(norm).Do("max", x.Num(0)).Detach()) // as in PyTorch, the bound leaves the gradient alone
		}
		cosines := products.Sum(axis).Div(length(v[0])).Div(length(v[1]))
		return cosines.Reshape(slices.Delete(slices.Clone(cosines.Shape), axis, axis+1)...).Cast(v[0].Mul(v[1]).Type)
	}, a, b)
}

// CDist returns the p-norm of the difference between each row of a and each of b. They are of (..., rows, size), and their
// leading axes broadcast. p may be 0, which counts the elements that differ, or ∞.
func CDist(a, b *G.Node, p float64) (*G.Node, error) {
	return write("CDist", func(v []term) term {
		a, b := floating(v[0]), v[1].Widen()
		sameType(v[0], v[1])
		need(p >= 0, errs.ErrArgument, "p is %v, but must be at least 0", p)
		i, j := a.Axis(-2), b.Axis(-2)
		need(a.Shape[i+1] == b.Shape[j+1], errs.ErrShape, "the rows differ in size")
		batch := lower.Must(array.Broadcast(a.Shape[:i], b.Shape[:j]))
		stack := func(x term, axis int) term {
			return x.Expand(slices.Concat(batch, x.Shape[axis:])...).Reshape(array.Count(batch), x.Shape[axis], x.Shape[axis+1])
		}
		return distances(stack(a, i), stack(b, j), p).Reshape(append(batch, a.Shape[i], b.Shape[j])...).Cast(v[0].Type)
	}, a, b)
}

func distances(a, b term, p float64) term {
	const manyRows = 25
	if p == 2 && a.Type.Size() == 4 && max(a.Shape[1], b.Shape[1]) > manyRows {
		return euclidean(a, b)
	}
	d := a.Reshape(a.Shape[0], a.Shape[1], 1, a.Shape[2]).Sub(b.Reshape(b.Shape[0], 1, b.Shape[1], b.Shape[2]))
	switch {
	case p == 0:
		return d.Do("trunc").Mul(d.Num(0)).Add(d.Do("ne", d.Num(0)).Cast(d.Type)).Sum(3)
	case p == 1:
		return d.Do("abs").Sum(3)
	case math.IsInf(p, 1):
		return d.Do("abs").Max(3)
	}
	differs := d.Do("ne", d.Num(0))
	return differs.Pick(lower.Run(lower.PowerOfNorm(d.Type, p), differs.Pick(d, d.Num(1))), d.Num(0)).Sum(3).Root(p)
}

// euclidean is |a|² + |b|² - 2ab by a product. That cancels for rows that are close, so it takes float32 to float64.
func euclidean(a, b term) term {
	t := a.Type
	a, b = a.Cast(dtype.Float64), b.Cast(dtype.Float64)
	squares := a.Do("square").Sum(2).Add(b.Do("square").Sum(2).Permute(0, 2, 1))
	left := squares.Sub(lower.MatMul(a.Times(2), b, false, true))
	return left.Do("lte", squares.Mul(a.Num(0x1p-48))).Pick(a.Num(0), left).Cast(t).Root(2)
}
