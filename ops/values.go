package ops

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Number is a Go number that new values are made from.
type Number interface{ int | int64 | float64 }

// newValue calls f with the draws of a random op, which also serve any op to make its numbers.
func newValue(name string, g *G.ExprGraph, dt tensor.Dtype, f func(draws term, t dtype.Type) term) (*G.Node, error) {
	return written{name: name, graph: g}.one(func(x []term) term {
		t := lower.Must(dtype.Of(dt))
		return f(x[0], t).Cast(t)
	})
}

// literal returns a number exactly, and refuses one that a type of bools or integers cannot hold.
func literal[T Number](x term, what string, number T, t dtype.Type) term {
	if t.IsFloat() {
		return x.Float(float64(number))
	}
	least, greatest := t.Range()
	if isFloat := T(1)/2 != 0; isFloat {
		needFit(what, float64(number), t)
	}
	need(int64(number) >= least && int64(number) <= greatest, errs.ErrRange, "%s is %v, which %v cannot hold", what, number, t)
	return x.Int64(int64(number))
}

// Full returns a number in some dtype and shape.
func Full[T Number](g *G.ExprGraph, dt tensor.Dtype, number T, shape ...int) (*G.Node, error) {
	return newValue("Full", g, dt, func(x term, t dtype.Type) term {
		lower.Check(array.CheckShape(shape))
		return literal(x, "the number", number, t).Cast(t).Expand(shape...)
	})
}

// Arange returns the vector of start, start + step and so on, as long as they come before end.
func Arange[T Number](g *G.ExprGraph, dt tensor.Dtype, start, end, step T) (*G.Node, error) {
	return newValue("Arange", g, dt, func(x term, t dtype.Type) term {
		count := stepsBetween(start, end, step)
		need(count >= 0 && count <= float64(mostSize), errs.ErrArgument, "steps of %v do not lead from %v to %v", step, start, end)
		first := literal(x, "the start", start, t)
		literal(x, "the last element", start+step*T(max(count-1, 0)), t)
		values := ramp(x, int(count), first.Type)
		if start != 0 || step != 1 {
			values = values.Mul(literal(x, "the step", step, first.Type)).Add(first)
		}
		return values.Cast(t).Flat()
	})
}

// ramp returns 0, 1 and so on. Many come as a matrix where they can, which the map that reads it then computes as it goes.
func ramp(x term, count int, t dtype.Type) term {
	const many, longest, shortest = 1 << 16, 4096, 500
	for length := longest; length >= shortest && count >= many; length -= 4 {
		if count%length == 0 {
			return x.Positions(count/length, t).Times(length).Reshape(count/length, 1).Add(x.Positions(length, t))
		}
	}
	return x.Positions(count, t)
}

// stepsBetween is negative or NaN if they lead elsewhere.
func stepsBetween[T Number](start, end, step T) float64 {
	switch isFloat := T(1)/2 != 0; {
	case step == 0 || end != start && end > start != (step > 0):
		return -1
	case isFloat || end == start:
		return math.Ceil(float64(end-start) / float64(step))
	case step < 0:
		start, end, step = end, start, -step
	}
	return float64((uint64(end-start)-1)/uint64(step) + 1)
}

// Linspace returns a vector of so many evenly spaced floats, from start to end.
func Linspace(g *G.ExprGraph, dt tensor.Dtype, start, end float64, count int) (*G.Node, error) {
	return newValue("Linspace", g, dt, func(x term, t dtype.Type) term {
		sizes("the count", 0, count)
		lower.Check(lower.Floats(array.Spec{Type: t}))
		half, step := min(max(count/2, 1), count), x.Float((end-start)/float64(max(count-1, 1)))
		from := func(origin float64, steps term) term { return steps.Mul(step).Add(x.Float(origin)).Cast(t).Flat() }
		return lower.Join(0, from(start, ramp(x, half, dtype.Float64)), from(end, ramp(x, count-half, dtype.Float64).Plus(half+1-count)))
	})
}

// Eye returns a matrix with ones on its diagonal, and zeros elsewhere.
func Eye(g *G.ExprGraph, dt tensor.Dtype, rows, cols int) (*G.Node, error) {
	return newValue("Eye", g, dt, func(x term, t dtype.Type) term {
		sizes("a size", 0, rows, cols)
		if cols == 0 {
			return x.Int(0).Expand(rows, cols)
		}
		at := x.Positions(rows, dtype.Int64)
		return at.Do("min", x.Int(cols-1)).OneHot(cols, at.Do("lt", x.Int(cols)).Cast(t))
	})
}

// The random ops give new numbers in each run, and each call has its own. [Seed] makes them repeat.

// Randint returns whole numbers that are uniform from low up to high. Each has the same chance, to within 2⁻⁶⁴.
func Randint(g *G.ExprGraph, dt tensor.Dtype, low, high int64, shape ...int) (*G.Node, error) {
	return newValue("Randint", g, dt, func(draws term, t dtype.Type) term {
		need(low < high, errs.ErrArgument, "it cannot draw from %d up to %d", low, high)
		literal(draws, "the lowest number", low, t)
		literal(draws, "the highest number", high-1, t)
		return draws.WholeNumbers(low, high, shape...)
	})
}

// Bernoulli returns 1 with each of the probabilities, and otherwise 0, in their dtype. The run fails with [ErrRange] on one that
// is not from 0 to 1.
func Bernoulli(probabilities *G.Node) (*G.Node, error) {
	return write("Bernoulli", func(x []term) term {
		p := floating(x[0]).Detach()
		return x[1].Uniform(p.Type, p.Shape...).Do("lt", p).Cast(x[0].Type).If(p.Do("gte", p.Num(0)).Do("and", p.Do("lte", p.Num(1))))
	}, probabilities)
}

// DrawOption is an option of [Multinomial].
type DrawOption func(replace *bool)

// WithReplacement lets an index be drawn more than once.
func WithReplacement() DrawOption { return func(replace *bool) { *replace = true } }

// Multinomial draws so many different int64 indices along the last axis, in proportion to some weights. The run fails with
// [ErrRange] on a weight that is negative or not finite, and on a row with too few above 0.
func Multinomial(weights *G.Node, count int, opts ...DrawOption) (*G.Node, error) {
	return write("Multinomial", func(x []term) term {
		w, last := floating(x[0]).Detach(), x[0].Axis(-1)
		sizes("the count", 0, count)
		need(w.Shape[last] > 0, errs.ErrShape, "there are no weights to draw by")
		if w = w.If(w.Do("gte", w.Num(0)).Do("and", w.Do("is_finite"))); options(false, opts) || count == 1 {
			totals := w.Cast(dtype.Float64).Scan(last, prim.RunningSum, false)
			whole := totals.Narrow(last, w.Shape[last]-1, 1)
			drawn := totals.Search(x[1].Uniform(dtype.Float64, w.Resized(last, count).Shape...).Mul(whole), true)
			return drawn.If(drawn.Within(w.Shape[last]))
		}
		// Each index waits for an exponential time, and the first to come are drawn.
		wait := x[1].Uniform(w.Type, w.Shape...).Do("max", w.Num(0x1p-54)).Do("log").Do("neg")
		_, drawn := firstOf(w.Do("log").Sub(wait.Do("log")), last, count, true)
		return drawn.If(w.Take(last, drawn).Do("gt", w.Num(0)))
	}, weights)
}
