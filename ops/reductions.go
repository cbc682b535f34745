package ops

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// ReduceOption is an option of [Sum] and the other reductions.
type ReduceOption func(*reduceSettings)

type reduceSettings struct {
	axes       []int
	keep       bool
	correction *float64
}

// Along names the axes to reduce. Without it, or with none, they all are.
func Along(axes ...int) ReduceOption { return func(s *reduceSettings) { s.axes = axes } }

// KeepAxes leaves the reduced axes in the result, with a size of 1.
func KeepAxes() ReduceOption { return func(s *reduceSettings) { s.keep = true } }

// Correction is what [Var] and [Std] subtract from the count that they divide by. The default is 1.
func Correction(correction float64) ReduceOption {
	return func(s *reduceSettings) { s.correction = &correction }
}

// reduce calls f with the axes, which its result keeps.
func reduce(name string, x *G.Node, opts []ReduceOption, f func(x term, s *reduceSettings) term) (*G.Node, error) {
	return write(name, func(v []term) term {
		s, x := options(reduceSettings{}, opts), withAxis(v[0])
		if s.axes = x.Axes(s.axes); len(s.axes) == 0 {
			s.axes = prim.InOrder(len(x.Shape))
		}
		y := f(x, &s)
		need(s.correction == nil, errs.ErrArgument, "ops.Correction is for ops.Var and ops.Std")
		var shape []int
		for axis := range v[0].Shape {
			if s.keep || !slices.Contains(s.axes, axis) {
				shape = append(shape, y.Shape[axis])
			}
		}
		return y.Reshape(shape...)
	}, x)
}

// totalOf gives a total of floats their type again. That of bools or integers stays int64.
func totalOf(x, total term) term {
	if x.Type.IsFloat() {
		return total.Cast(x.Type)
	}
	return total
}

// Sum adds the elements. Bools and integers give int64.
func Sum(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Sum", x, opts, func(x term, s *reduceSettings) term { return totalOf(x, x.Widen().Sum(s.axes...)) })
}

// Mean averages floats. That of none is NaN.
func Mean(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Mean", x, opts, func(x term, s *reduceSettings) term { return floating(x).Mean(s.axes...).Cast(x.Type) })
}

// Prod multiplies the elements. Bools and integers give int64.
func Prod(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Prod", x, opts, func(x term, s *reduceSettings) term { return totalOf(x, x.Widen().Prod(s.axes...)) })
}

func (s *reduceSettings) needElements(x term) {
	need(x.Length(s.axes...) > 0, errs.ErrShape, "there are no elements along the axes %v", s.axes)
}

// Max returns the largest element, or a NaN if there is one, as PyTorch's amax does. Those that tie share the gradient.
func Max(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return extreme("Max", prim.Max, x, opts)
}

// Min is to the least what [Max] is to the largest.
func Min(x *G.Node, opts ...ReduceOption) (*G.Node, error) { return extreme("Min", prim.Min, x, opts) }

func extreme(name string, kind prim.Reduction, x *G.Node, opts []ReduceOption) (*G.Node, error) {
	return reduce(name, x, opts, func(x term, s *reduceSettings) term {
		if s.needElements(x); x.Type.IsHalf() {
			return x.Widen().Extreme(kind, s.axes...).Cast(x.Type)
		}
		return x.Extreme(kind, s.axes...)
	})
}

// ArgMax returns the int64 index of the first largest element, or of the first NaN. It counts through several axes in
// row-major order.
func ArgMax(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return argMax("ArgMax", x, opts, false)
}

// ArgMin is to the least what [ArgMax] is to the largest.
func ArgMin(x *G.Node, opts ...ReduceOption) (*G.Node, error) { return argMax("ArgMin", x, opts, true) }

func argMax(name string, x *G.Node, opts []ReduceOption, least bool) (*G.Node, error) {
	return reduce(name, x, opts, func(x term, s *reduceSettings) term {
		s.needElements(x)
		return x.Widen().ArgMax(least, s.axes...)
	})
}

// Var returns the variance of floats. It subtracts their mean first, so a large one costs no accuracy.
func Var(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Var", x, opts, func(x term, s *reduceSettings) term { return s.variance(x).Cast(x.Type) })
}

// Std returns the root of [Var]. Where that is 0, so is the gradient.
func Std(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Std", x, opts, func(x term, s *reduceSettings) term { return s.variance(x).Root(2).Cast(x.Type) })
}

// variance uses up the correction.
func (s *reduceSettings) variance(x term) term {
	correction := 1.0
	if s.correction != nil {
		correction, s.correction = *s.correction, nil
	}
	need(!math.IsNaN(correction), errs.ErrArgument, "the correction is NaN")
	x = floating(x)
	return x.Sub(x.Mean(s.axes...)).Do("square").Sum(s.axes...).Div(x.Num(max(float64(x.Length(s.axes...))-correction, 0)))
}

// Any returns whether some element is true, or not zero.
func Any(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("Any", x, opts, func(x term, s *reduceSettings) term { return x.Cast(dtype.Bool).Extreme(prim.Max, s.axes...) })
}

// All returns whether every element is true, or not zero.
func All(x *G.Node, opts ...ReduceOption) (*G.Node, error) {
	return reduce("All", x, opts, func(x term, s *reduceSettings) term {
		return x.Cast(dtype.Bool).Extreme(prim.Min, s.axes...).Do("or", x.Truth(x.Length(s.axes...) == 0))
	})
}
