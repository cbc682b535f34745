package expr

import (
	"sync"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Binary describes one call of a binary op.
type Binary struct {
	Op   *Op
	A, B dtype.Operand
	// Same makes a comparison give 0 and 1 in the promoted type.
	Same bool
	// If Narrow is set the result is converted to Into, which must not be of a lower category.
	Narrow bool
	Into   dtype.Type
}

var binaries sync.Map // Binary to *Program

// Program returns the program for the call. Its operands are A and B, in that order.
func (c Binary) Program() (*Program, error) {
	if p, ok := binaries.Load(c); ok {
		return p.(*Program), nil
	}
	var b Builder
	x, y := b.Input(0, c.A), b.Input(1, c.B)
	v, err := b.Apply(c.Op, x, y)
	if err != nil {
		return nil, err
	}
	if c.Same && c.Op.Compares() {
		v = b.Cast(v, Common(x, y).Type)
	}
	if c.Narrow {
		if !c.Into.Holds(v.Type) {
			return nil, errs.New(errs.ErrDtype, "%v and %v give %v, which cannot be stored in %v",
				c.A.Type, c.B.Type, v.Type, c.Into)
		}
		v = b.Cast(v, c.Into)
	}
	p, _ := b.Finish(v)
	binaries.Store(c, p)
	return p, nil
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
