package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops"
)

// Apply applies a row of the op table, by one of the [ops.Names], or an op from [ops.Define]. With tensor.AsSameType(), bools
// become 0 and 1 in the dtype that the operands promote to.
func Apply[Op string | *ops.Func](op Op, operands []any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	f, err := definitionOf(op)
	if err != nil {
		return nil, errs.In("eager.Apply", err)
	}
	var t tensor.Tensor
	given, err := gather(opts)
	if err == nil {
		t, err = compute(f, operands, given)
	}
	if err != nil {
		return nil, errs.In("eager.Apply", errs.In(f.Name(), err))
	}
	return t, nil
}

func definitionOf(op any) (*expr.Defined, error) {
	if f, isFunc := op.(*ops.Func); isFunc {
		return (*expr.Defined)(f), (*expr.Defined)(f).Check()
	}
	if row := expr.Lookup(op.(string)); row != nil {
		return row.Defined(), nil
	}
	return nil, errs.New(errs.ErrArgument, "there is no op named %q", op)
}

func compute(f *expr.Defined, values []any, given *tensor.OpOpt) (tensor.Tensor, error) {
	if err := f.Takes(len(values)); err != nil {
		return nil, err
	}
	operands, shape, err := operandsOf(values)
	if err != nil {
		return nil, err
	}
	o, err := parse(given, values[0])
	if err != nil {
		return nil, err
	}
	p, err := o.program(f, operands, shape)
	if err != nil {
		return nil, err
	}
	switch d, err := deviceOf(operands, o.destination()); {
	case err != nil:
		return nil, err
	case d != nil:
		return o.result(d.Apply(p, shape, operands, o.dst.Resident))
	}
	return o.onHost(p, operands, shape)
}

// operandsOf also returns the shape that they broadcast to.
func operandsOf(values []any) (operands []operand, shape []int, err error) {
	operands = make([]operand, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		if operands[i], err = operandOf(values[i]); err == nil {
			shape, err = array.Broadcast(shape, operands[i].Host.Shape)
		}
	}
	return operands, shape, err
}

// program returns that of a call, with the conversion to any destination.
func (o *options) program(f *expr.Defined, operands []operand, shape []int) (*expr.Program, error) {
	use := expr.Use{Same: o.same}
	for i := range operands {
		use.Operands[i] = operands[i].Host.Operand()
	}
	if o.out != nil {
		if err := o.dst.Host.MustHold(shape); err != nil {
			return nil, err
		}
		use.Narrow, use.Into = true, o.dst.Host.Type
	}
	return f.Program(use)
}

func (o *options) onHost(p *expr.Program, operands []operand, shape []int) (tensor.Tensor, error) {
	arrays := make([]array.Array, 0, 4)
	for i := range operands {
		x := &operands[i].Host
		arrays = append(arrays, x.Along(array.Aligned(x.Shape, len(shape)), shape))
	}
	if o.out != nil {
		return o.out, cpu.Compile(p).Update(&o.dst.Host, arrays)
	}
	result, err := array.New(array.Spec{Type: p.Type(), Shape: shape})
	if err != nil {
		return nil, err
	}
	return result.Dense(0), cpu.Compile(p).Run(&result, arrays)
}
