package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// scan is a Joint with the operands and the results of a prim.Scan.
type scan struct {
	axis    int
	total   prim.Total
	reverse bool
}

func (r scan) results(b *prim.Builder, in []prim.View) []prim.View {
	in = widenedViews(b, in)
	out := []array.Spec{in[0].Spec}
	if r.total == prim.RunningMax {
		out = append(out, indicesLike(in[0].Spec))
	}
	return b.Call(prim.Scan{Extents: prim.ExtentsAlong(in[0].Shape, r.axis), Total: r.total, Reverse: r.reverse}, in, out...)
}

func indicesLike(s array.Spec) array.Spec { return array.Spec{Type: dtype.Int64, Shape: s.Shape} }

// gradientOf is a scan the other way. That of a product is a recurrence, which needs no division by a zero.
func (r scan) gradientOf(_ int, op *Op, operand int) *Chain {
	return op.written(operand, func(x []Value, y, g Value) Value {
		back := func(factors Value) Value { return g.Recur(r.axis, factors.Shift(r.axis, !r.reverse, 0), !r.reverse) }
		switch {
		case r.total == prim.RunningSum:
			return g.Scan(r.axis, prim.RunningSum, !r.reverse)
		case r.total == prim.RunningMax:
			return g.Filled(0).Put(r.axis, Apply(Result{r, 1}, indicesLike(g.Spec), x[0]), g, prim.AddUp)
		case r.total == prim.RunningLogSum: // No exponent is above 0. In float32 the errors of the many factors near 1 would add up.
			g, y = g.Cast(dtype.Float64), y.Cast(dtype.Float64)
			return back(y.Shift(r.axis, r.reverse, math.Inf(-1)).Sub(y).Do("exp")).Mul(x[0].Cast(y.Type).Sub(y).Do("exp"))
		case r.total == prim.RunningProduct:
			return back(x[0]).Mul(y.Shift(r.axis, r.reverse, 1))
		case operand == 0:
			return back(x[1])
		}
		return back(x[1]).Mul(y.Shift(r.axis, r.reverse, 0))
	})
}

// Scan returns the running totals of a widened value.
func (v Value) Scan(axis int, total prim.Total, reverse bool) Value {
	return Apply(Result{Of: scan{axis, total, reverse}}, v.Spec, v)
}

// Recur returns totals that are each the last one times a factor, plus an element of v.
func (v Value) Recur(axis int, factors Value, reverse bool) Value {
	return Apply(Result{Of: scan{axis, prim.Recurrence, reverse}}, v.Spec, v, factors)
}

// CumMax returns the running maxima, and their indices.
func (v Value) CumMax(axis int) (maxima, indices Value) {
	return v.Scan(axis, prim.RunningMax, false), Apply(Result{scan{axis: axis, total: prim.RunningMax}, 1}, indicesLike(v.Spec), v)
}
