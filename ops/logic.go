package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
)

func compare(name, op string, a, b *G.Node, retSame bool) (*G.Node, error) {
	return write(name, func(x []term) term {
		return lower.Run(lower.Must(expr.Binary{Op: expr.Lookup(op), A: x[0].Operand(), B: x[1].Operand(), Same: retSame}.Program()), x[0], x[1])
	}, a, b)
}

// Eq returns a == b, as [Lt] returns a < b.
func Eq(a, b *G.Node, retSame bool) (*G.Node, error) { return compare("Eq", "eq", a, b, retSame) }

// Ne returns a != b, as [Lt] returns a < b.
func Ne(a, b *G.Node, retSame bool) (*G.Node, error) { return compare("Ne", "ne", a, b, retSame) }

// Lte returns a <= b, as [Lt] returns a < b.
func Lte(a, b *G.Node, retSame bool) (*G.Node, error) { return compare("Lte", "lte", a, b, retSame) }

// Gt returns a > b, as [Lt] returns a < b.
func Gt(a, b *G.Node, retSame bool) (*G.Node, error) { return compare("Gt", "gt", a, b, retSame) }

// Gte returns a >= b, as [Lt] returns a < b.
func Gte(a, b *G.Node, retSame bool) (*G.Node, error) { return compare("Gte", "gte", a, b, retSame) }

// IsNaN returns whether x is NaN.
func IsNaN(x *G.Node) (*G.Node, error) { return row("IsNaN", "is_nan", x) }

// IsInf returns whether x is ∞ or -∞.
func IsInf(x *G.Node) (*G.Node, error) { return row("IsInf", "is_inf", x) }

// IsFinite returns whether x is neither NaN nor infinite.
func IsFinite(x *G.Node) (*G.Node, error) { return row("IsFinite", "is_finite", x) }

// CloseOption is an option of [IsClose].
type CloseOption func(*closeSettings)

type closeSettings struct {
	relative, absolute float64
	equalNaN           bool
}

// Tolerances are 1e-5 and 1e-8 by default.
func Tolerances(relative, absolute float64) CloseOption {
	return func(s *closeSettings) { s.relative, s.absolute = relative, absolute }
}

// EqualNaN takes two NaN to be close.
func EqualNaN() CloseOption { return func(s *closeSettings) { s.equalNaN = true } }

// IsClose returns whether a equals b, or |a - b| is finite and at most absolute + relative × |b|.
func IsClose(a, b *G.Node, opts ...CloseOption) (*G.Node, error) {
	return write("IsClose", func(x []term) term {
		s, a, b := options(closeSettings{relative: 1e-5, absolute: 1e-8}, opts), x[0].Widen(), x[1].Widen()
		need(s.relative >= 0 && s.absolute >= 0, errs.ErrArgument, "the tolerances are %v and %v", s.relative, s.absolute)
		t := dtype.Float64
		if common := a.Add(b).Type; common.IsFloat() {
			t = common
		}
		near := a.Do("is_close", b, a.Float(s.relative).Cast(t), a.Float(s.absolute).Cast(t))
		if s.equalNaN {
			return near.Do("or", a.Do("is_nan").Do("and", b.Do("is_nan")))
		}
		return near
	}, a, b)
}

// And returns a and b, of bools or of each bit of integers.
func And(a, b *G.Node) (*G.Node, error) { return row("And", "and", a, b) }

// Or returns a or b, of bools or of each bit of integers.
func Or(a, b *G.Node) (*G.Node, error) { return row("Or", "or", a, b) }

// Xor returns a or b but not both, of bools or of each bit of integers.
func Xor(a, b *G.Node) (*G.Node, error) { return row("Xor", "xor", a, b) }

// Not negates bools, or each bit of integers.
func Not(x *G.Node) (*G.Node, error) { return row("Not", "not", x) }

// ShiftLeft returns a << b. A count that is negative, or not below the width, shifts every bit out.
func ShiftLeft(a, b *G.Node) (*G.Node, error) { return row("ShiftLeft", "shift_left", a, b) }

// ShiftRight returns a >> b, which keeps the sign. It takes a count as [ShiftLeft] does.
func ShiftRight(a, b *G.Node) (*G.Node, error) { return row("ShiftRight", "shift_right", a, b) }
