package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file has attention as products and a softmax, with all scores in memory. That is the fallback, and the gradient of
// a mask. The queries of the heads that share a key head are the rows of one matrix.

// product multiplies the matrices of each key head, and gives the shape of another view.
func (a *attending) product(x, y prim.View, transX, transY bool, shape []int) prim.View {
	batch := a.k.Shape[0] * a.k.Shape[1]
	m, k := Stored(x.Count()/batch/lastSize(x), lastSize(x), transX)
	_, n := Stored(y.Count()/batch/lastSize(y), lastSize(y), transY)
	return a.b.Reshape(Product{batch, m, n, k, transX, transY}.multiply(a.b, a.b.Convert(x, a.q.Type), a.b.Convert(y, a.q.Type), a.q.Type.Work()), shape)
}

// places returns the index along one axis of the scores.
func (a *attending) places(axis int) prim.View {
	shape := []int{1, 1, 1, 1}
	shape[axis] = a.scoresShape()[axis]
	return a.b.Reshape(a.b.Positions(shape[axis], a.q.Type.Work()), shape)
}

// lengths has the routine's check of their range.
func (a *attending) lengths() prim.View {
	allowed := a.b.Positions(a.k.Shape[2]+1, a.q.Type.Work())
	return a.b.Call(prim.Gather{Extents: prim.ExtentsAlong(allowed.Shape, 0)}, []prim.View{allowed, *a.extras.Lengths},
		array.Spec{Type: allowed.Type, Shape: []int{a.q.Shape[0], 1, 1, 1}})[0]
}

// visible clears the keys or values that lie beyond the lengths.
func (a *attending) visible(v prim.View) prim.View {
	if !a.Limited {
		return v
	}
	return a.b.Formula(func(x []expr.Value) expr.Value { return x[0].ZeroIf(x[1].Do("gte", x[2])) }, v, a.places(3).Transposed(), a.lengths())
}

func (a *attending) scaledProducts() prim.View {
	return times(a.b, a.product(a.q, a.k, false, true, a.scoresShape()), a.b.Number(a.q.Type, a.Scale))
}

func (a *attending) factored(v prim.View) prim.View {
	if !a.Factored {
		return v
	}
	return a.b.Formula(func(x []expr.Value) expr.Value { return x[0].Mul(x[1]).ZeroIf(isZero(x[1])) }, v, *a.extras.Factors)
}

func (a *attending) scores() prim.View {
	b, scores := a.b, a.factored(a.scaledProducts())
	hide := func(comparison string, bound prim.View) {
		scores = b.Formula(func(x []expr.Value) expr.Value { return x[1].Do(comparison, x[2]).Pick(x[0].Num(math.Inf(-1)), x[0]) }, scores, a.places(3), bound)
	}
	if a.Masked {
		scores = plus(b, scores, *a.extras.Mask)
	}
	if a.Causal {
		hide("gt", a.places(2))
	}
	if a.Limited {
		hide("gte", a.lengths())
	}
	return scores
}

// softmax returns the probabilities, and the two statistics.
func (a *attending) softmax() []prim.View {
	b := a.b
	return b.Once(func() []prim.View {
		scores := a.scores()
		largest := b.Formula(func(x []expr.Value) expr.Value { return x[0].ZeroIf(x[0].Do("eq", x[0].Num(math.Inf(-1)))) }, reduceAlong(b, prim.Max, scores, 3))
		powers := b.Formula(func(x []expr.Value) expr.Value { return x[0].Sub(x[1]).Do("exp") }, scores, largest)
		total := reduceAlong(b, prim.Sum, powers, 3)
		if !a.KeepsNaN {
			total = b.Formula(func(x []expr.Value) expr.Value { return isZero(x[0]).Pick(x[0].Num(math.Inf(1)), x[0]) }, total)
		}
		return []prim.View{
			b.Formula(func(x []expr.Value) expr.Value { return x[0].Div(x[1]) }, powers, total), largest,
			b.Formula(func(x []expr.Value) expr.Value { return x[0].Do("log") }, total),
		}
	}, "softmax", a.Attention, a.operands())
}

func (a *attending) dropped(v prim.View) prim.View {
	if a.Dropout == 0 {
		return v
	}
	b, s := a.b, v.Shape
	drawn := uniform(b, *a.extras.Draws, dtype.Float32, prim.DropoutShape(s[0]*s[1], s[2], s[3])...).Permuted(0, 1, 5, 3, 2, 6, 4)
	drawn = b.Reshape(drawn, []int{s[0], s[1], 16 * drawn.Shape[1], 16 * drawn.Shape[4]}).Narrow(2, 0, s[2]).Narrow(3, 0, s[3])
	return b.Formula(func(x []expr.Value) expr.Value { return x[0].Div(x[2]).ZeroIf(x[1].Do("gte", x[3])) },
		v, drawn, b.Number(v.Type, 1-a.Dropout), b.Number(dtype.Float32, 1-a.Dropout))
}

func (a *attending) plainly() []prim.View {
	b, softmax := a.b, a.softmax()
	statistics := b.New(array.Spec{Type: softmax[1].Type, Shape: append(a.scoresShape()[:3], 2)})
	b.CopyInto(statistics.Narrow(3, 0, 1), softmax[1])
	b.CopyInto(statistics.Narrow(3, 1, 2), softmax[2])
	return []prim.View{b.Convert(a.product(a.dropped(softmax[0]), a.visible(a.v), false, false, a.q.Shape), a.q.Type), statistics}
}

func (a *attending) scoresGradient(g prim.View) prim.View {
	return a.b.Once(func() []prim.View {
		ofProbabilities := a.dropped(a.product(g, a.visible(a.v), false, true, a.scoresShape()))
		return []prim.View{SoftmaxGradient{Axis: 3}.lower(a.b, &Op{Out: ofProbabilities.Spec}, []prim.View{a.softmax()[0], ofProbabilities})}
	}, "scores", a.Attention, a.operands(), g)[0]
}

func (a *attending) plainGradients(g prim.View) []prim.View {
	scaled := times(a.b, a.factored(a.scoresGradient(g)), a.b.Number(a.q.Type, a.Scale))
	return []prim.View{
		a.product(scaled, a.visible(a.k), false, false, a.q.Shape), a.product(scaled, a.q, true, false, a.k.Shape),
		a.product(a.dropped(a.softmax()[0]), g, true, false, a.v.Shape),
	}
}
