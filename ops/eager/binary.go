// Package eager is the ops of package ops on tensors, without a graph. They run on the CPU in every build.
//
// As in tensor.Div, an operand is a *tensor.Dense or a Go number, and two options choose the destination:
// tensor.WithReuse(out) writes to out, and tensor.UseUnsafe() writes to the first operand. A destination keeps its
// shape, dtype and strides. Operands that overlap it behave as if copied first, and an error leaves it untouched.
// Errors are of the kinds that package ops lists.
package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels"
	"github.com/gorgems/gorgems/ops"
)

// Hypot returns √(a² + b²) within 1 ulp, with no overflow or underflow on the way. Integers give float32.
func Hypot(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.Hypot", "hypot", a, b, opts)
}

// Lt returns a < b as bools, or with tensor.AsSameType() as 0 and 1 in the promoted dtype.
func Lt(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.Lt", "lt", a, b, opts)
}

// Div returns a/b, correctly rounded. Integers give float32.
func Div(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.Div", "div", a, b, opts)
}

// TruncDiv returns a/b rounded toward zero.
func TruncDiv(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.TruncDiv", "trunc_div", a, b, opts)
}

// FloorDiv returns a/b rounded toward -∞, as numpy.floor_divide does: 1 // 0.1 is 9.
func FloorDiv(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.FloorDiv", "floor_div", a, b, opts)
}

// Remainder returns the exact remainder of [FloorDiv], which has the sign of b.
func Remainder(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return binary("eager.Remainder", "remainder", a, b, opts)
}

// DivMode is [Div], [TruncDiv] or [FloorDiv].
func DivMode(a, b any, mode ops.Rounding, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	op, err := expr.Division(mode)
	if err != nil {
		return nil, errs.In("eager.DivMode", err)
	}
	return binary("eager.DivMode", op, a, b, opts)
}

func binary(name, op string, a, b any, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	t, err := compute(expr.Lookup(op), a, b, opts)
	if err != nil {
		return nil, errs.In(name, err)
	}
	return t, nil
}

func compute(op *expr.Op, a, b any, opts []tensor.FuncOpt) (out *tensor.Dense, err error) {
	var operands [2]array.Array
	for i, v := range [2]any{a, b} {
		if operands[i], err = array.From(v); err != nil {
			return nil, err
		}
	}
	shape, err := array.Broadcast(operands[0].Shape, operands[1].Shape)
	if err != nil {
		return nil, err
	}
	o, err := parse(opts, a)
	if err != nil {
		return nil, err
	}
	call := expr.Binary{Op: op, A: operands[0].Operand(), B: operands[1].Operand(), Same: o.same}
	if o.out != nil {
		if err := o.dst.MustHold(shape); err != nil {
			return nil, err
		}
		call.Narrow, call.Into = true, o.dst.Type
	}
	p, err := call.Program()
	if err != nil {
		return nil, err
	}
	for i := range operands {
		operands[i] = operands[i].Along(array.Aligned(operands[i].Shape, len(shape)), shape)
	}
	if o.out != nil {
		return o.out, kernels.ForCPU(p).Update(&o.dst, operands[:])
	}
	if o.dst, err = array.New(array.Spec{Type: p.Type(), Shape: shape}); err != nil {
		return nil, err
	}
	return o.dst.Dense(0), kernels.ForCPU(p).Run(&o.dst, operands[:])
}
