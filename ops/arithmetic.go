package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
)

// row returns the node that applies a row of the op table.
func row(name, op string, operands ...*G.Node) (*G.Node, error) {
	return write(name, func(x []term) term { return x[0].Do(op, x[1:len(operands)]...) }, operands...)
}

// Pow returns a to the power b. Integers give integers, which wrap, and which a negative power rounds toward zero.
func Pow(a, b *G.Node) (*G.Node, error) { return row("Pow", "power", a, b) }

// Maximum returns the larger of a and b, or a NaN if either is one. Where they tie each gets half of the gradient.
func Maximum(a, b *G.Node) (*G.Node, error) { return row("Maximum", "maximum", a, b) }

// Minimum is to the lesser what [Maximum] is to the larger.
func Minimum(a, b *G.Node) (*G.Node, error) { return row("Minimum", "minimum", a, b) }

// Fmod returns the exact remainder of [TruncDiv], which has the sign of a.
func Fmod(a, b *G.Node) (*G.Node, error) { return row("Fmod", "fmod", a, b) }

// Clamp returns x between two bounds, of which one may be nil. Where low is above high it gives high.
func Clamp(x, low, high *G.Node) (*G.Node, error) {
	return written{name: "Clamp", operands: G.Nodes{x}, optional: G.Nodes{low, high}}.one(func(v []term) term {
		x, low, high := v[0], v[1], v[2]
		need(!low.Absent() || !high.Absent(), errs.ErrArgument, "both bounds are nil")
		switch {
		case low.Absent():
			return x.Do("clamp", x, high)
		case !high.Absent():
			return x.Do("clamp", low, high)
		}
		raised := x.Do("max", low)
		if !raised.Type.IsFloat() {
			return raised
		}
		return x.Do("clamp", low, raised.Num(math.Inf(1)).Cast(raised.Type))
	})
}

// Lerp returns start + weight × (end - start), which is exact at both ends.
func Lerp(start, end, weight *G.Node) (*G.Node, error) {
	return row("Lerp", "lerp", start, end, weight)
}

// Select returns a where cond is true, and b elsewhere. It is PyTorch's where. Neither gets a gradient where it is not chosen.
func Select(cond, a, b *G.Node) (*G.Node, error) {
	return write("Select", func(x []term) term { return bools("the condition", x[0]).Pick(x[1], x[2]) }, cond, a, b)
}

func bools(what string, x term) term {
	need(x.Type == dtype.Bool, errs.ErrDtype, "%s must be bools", what)
	return x
}

// NaNOption is an option of [NanToNum].
type NaNOption func(*[3]float64)

// NaNAs gives the number that stands for NaN. The default is 0.
func NaNAs(number float64) NaNOption { return func(s *[3]float64) { s[0] = number } }

// PosInfAs gives the number that stands for ∞. The default is the dtype's largest.
func PosInfAs(number float64) NaNOption { return func(s *[3]float64) { s[1] = number } }

// NegInfAs gives the number that stands for -∞. The default is the dtype's lowest.
func NegInfAs(number float64) NaNOption { return func(s *[3]float64) { s[2] = number } }

// NanToNum puts numbers in the place of NaN and the infinities.
func NanToNum(x *G.Node, opts ...NaNOption) (*G.Node, error) {
	return write("NanToNum", func(v []term) term {
		x := v[0]
		s := options([3]float64{0, x.Type.Largest(), -x.Type.Largest()}, opts)
		if !x.Type.IsFloat() {
			return x
		}
		if math.Float64bits(s[0]) == 0 && s[1] == x.Type.Largest() && s[2] == -s[1] { // which needs no selects
			return lower.Map(func(_ *expr.Builder, x []expr.Value) expr.Value {
				return x[0].ZeroIf(x[0].Do("ne", x[0])).Do("clamp", x[1], x[2])
			}, x.Widen(), x.Num(s[2]), x.Num(s[1])).Cast(x.Type)
		}
		return x.Do("nan_to_num", x.Num(s[0]), x.Num(s[1]), x.Num(s[2])).Cast(x.Type)
	}, x)
}

// Copysign returns |a| with the sign bit of b.
func Copysign(a, b *G.Node) (*G.Node, error) { return row("Copysign", "copysign", a, b) }

// Atan2 returns the angle of the point (x, y), from -π to π.
func Atan2(y, x *G.Node) (*G.Node, error) { return row("Atan2", "atan2", y, x) }

// LogAddExp returns log(exp(a) + exp(b)), without overflow.
func LogAddExp(a, b *G.Node) (*G.Node, error) { return row("LogAddExp", "log_add_exp", a, b) }

// XLogY returns x × log(y), or 0 where x is 0 and y is not NaN.
func XLogY(x, y *G.Node) (*G.Node, error) { return row("XLogY", "xlogy", x, y) }

// Round returns the nearest whole number, and for a tie the even one.
func Round(x *G.Node) (*G.Node, error) { return row("Round", "round", x) }

// Trunc rounds toward zero.
func Trunc(x *G.Node) (*G.Node, error) { return row("Trunc", "trunc", x) }
