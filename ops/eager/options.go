package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
)

type options struct {
	out  tensor.Tensor // nil for a new tensor
	dst  operand       // out's memory
	same bool
}

// parse refuses the options that it would otherwise have to ignore.
func parse(opts []tensor.FuncOpt, first any) (o options, err error) {
	if len(opts) == 0 {
		return o, nil
	}
	var given tensor.OpOpt
	for _, opt := range opts {
		if opt == nil {
			return o, errs.New(errs.ErrArgument, "an option is nil")
		}
		opt(&given)
	}
	switch o.same = given.Same(); {
	case given.Incr() != nil || given.As().Type != nil:
		err = errs.New(errs.ErrArgument, "tensor.WithIncr and tensor.As are not supported")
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
