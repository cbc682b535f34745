package expr

import (
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Binary describes one call of a binary op.
type Binary struct {
	Op   *Op
	A, B dtype.Operand
	// These are as in a Use.
	Same, Narrow bool
	Into         dtype.Type
}

// Program returns the program for the call. Its operands are A and B, in that order.
func (c Binary) Program() (*Program, error) {
	return c.Op.Defined().Program(Use{[MaxArgs]dtype.Operand{c.A, c.B}, c.Same, c.Narrow, c.Into})
}

// Rounding is how a quotient is rounded.
type Rounding int

// The rounding modes.
const (
	RoundNone Rounding = iota
	RoundTrunc
	RoundFloor
)

// Division returns the name of the division that rounds so.
func Division(r Rounding) (string, error) {
	if r < RoundNone || r > RoundFloor {
		return "", errs.New(errs.ErrArgument, "unknown rounding mode %d", int(r))
	}
	return [...]string{"div", "trunc_div", "floor_div"}[r], nil
}
