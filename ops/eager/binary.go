// Package eager is the ops of package ops on tensors, without a graph. They run where their tensors are.
//
// As in tensor.Div, an operand is a *tensor.Dense, a *cudaops.Tensor or a Go number, and two options choose the destination:
// tensor.WithReuse(out) writes to out, and tensor.UseUnsafe() writes to the first operand. A destination keeps its
// shape, dtype and strides. Operands that overlap it behave as if copied first, and an error leaves it untouched.
// The tensors of one call, scalars aside, must all be on the host or all on one device.
// Errors are of the kinds that package ops lists.
package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/ops"
)

var (
	hypot, lt, remainder    = newFunction("hypot"), newFunction("lt"), newFunction("remainder")
	div, truncDiv, floorDiv = newFunction("div"), newFunction("trunc_div"), newFunction("floor_div")
)

// Hypot returns √(a² + b²) within 1 ulp, with no overflow or underflow on the way. Integers give float32.
func Hypot(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return hypot.call("eager.Hypot", a, b, opts)
}

// Lt returns a < b as bools, or with tensor.AsSameType() as 0 and 1 in the promoted dtype.
func Lt(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return lt.call("eager.Lt", a, b, opts)
}

// Div returns a/b, correctly rounded. Integers give float32.
func Div(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return div.call("eager.Div", a, b, opts)
}

// TruncDiv returns a/b rounded toward zero.
func TruncDiv(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return truncDiv.call("eager.TruncDiv", a, b, opts)
}

// FloorDiv returns a/b rounded toward -∞, as numpy.floor_divide does: 1 // 0.1 is 9.
func FloorDiv(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return floorDiv.call("eager.FloorDiv", a, b, opts)
}

// Remainder returns the exact remainder of [FloorDiv], which has the sign of b.
func Remainder(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return remainder.call("eager.Remainder", a, b, opts)
}

// DivMode is [Div], [TruncDiv] or [FloorDiv].
func DivMode(a, b any, mode ops.Rounding, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	if _, err := expr.Division(mode); err != nil {
		return nil, errs.In("eager.DivMode", err)
	}
	return [...]*function{ops.RoundNone: div, ops.RoundTrunc: truncDiv, ops.RoundFloor: floorDiv}[mode].call("eager.DivMode", a, b, opts)
}

func (f *function) call(name string, a, b any, opts []tensor.FuncOpt) (t tensor.Tensor, err error) {
	given, err := gather(opts)
	if err == nil {
		if short := f.shortcut(a, b, given); short != nil {
			return short, nil
		}
		t, err = compute(f.row.Defined(), []any{a, b}, given)
	}
	if err != nil {
		return nil, errs.In(name, err)
	}
	return t, nil
}
