package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/option"
)

type options struct {
	out  tensor.Tensor // nil for a new tensor
	dst  operand       // out's memory
	same bool
}

var noOptions tensor.OpOpt

// gather refuses the options that it would otherwise have to ignore.
func gather(opts []tensor.FuncOpt) (*tensor.OpOpt, error) {
	if len(opts) == 0 {
		return &noOptions, nil
	}
	given := new(tensor.OpOpt)
	if err := option.Apply(given, opts); err != nil {
		return nil, err
	}
	if given.Incr() != nil || given.As().Type != nil {
		return nil, errs.New(errs.ErrArgument, "tensor.WithIncr and tensor.As are not supported")
	}
	return given, nil
}

func parse(given *tensor.OpOpt, first any) (o options, err error) {
	switch o.same = given.Same(); {
	case given.Reuse() != nil:
		o.out, o.dst, err = destination(given.Reuse())
	case !given.Safe():
		o.out, o.dst, err = destination(first)
	}
	return o, err
}

func destination(v any) (tensor.Tensor, operand, error) {
	o, err := operandOf(v)
	t, isTensor := v.(tensor.Tensor)
	if err == nil && !isTensor {
		err = errs.New(errs.ErrArgument, "a value of type %T is not a tensor", v)
	}
	return t, o, errs.In("destination", err)
}

// destination returns nil for a new tensor.
func (o *options) destination() *operand {
	if o.out == nil {
		return nil
	}
	return &o.dst
}
