package eager

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// UnsafeView returns x's elements in row-major order, in a new shape and in memory of their own. One size may be -1.
//
// With tensor.WithReuse(out) the result is out, which must have x's dtype. If its shape differs it is resized: it
// keeps its memory if that is packed and of the right size, and otherwise gets new memory.
func UnsafeView(x tensor.Tensor, shape []int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	t, err := unsafeView(x, shape, opts)
	if err != nil {
		return nil, errs.In("eager.UnsafeView", err)
	}
	return t, nil
}

func unsafeView(x tensor.Tensor, shape []int, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	in, err := operandOf(x)
	if err != nil {
		return nil, err
	}
	if shape, err = array.ViewShape(in.Host.Shape, shape); err != nil {
		return nil, err
	}
	given, err := gather(opts)
	if err != nil {
		return nil, err
	}
	o, err := parse(given, x)
	if err != nil {
		return nil, err
	}
	switch {
	case o.out != nil && o.dst.Host.Type != in.Host.Type:
		return nil, errs.New(errs.ErrDtype, "the input is of %v, but the destination is of %v", in.Host.Type, o.dst.Host.Type)
	case o.out != nil && (o.dst.Resident == nil) != (in.Resident == nil):
		return nil, errMixed
	case in.Resident != nil:
		return o.result(viewOnDevice(in.Resident, shape, o.dst.Resident))
	}
	out, _ := o.out.(*tensor.Dense)
	return viewOnHost(&in.Host, shape, out, &o.dst.Host)
}

func viewOnDevice(in *backend.Resident, shape []int, out *backend.Resident) (_ *backend.Resident, err error) {
	if out == nil {
		out, err = in.Device().New(array.Spec{Type: in.Spec().Type, Shape: shape})
	} else if err = out.CanRead(in); err == nil {
		err = out.Reshape(shape)
	}
	if err != nil {
		return nil, err
	}
	return out, out.CopyFrom(in)
}

// viewOnHost takes a nil out for a new tensor, and otherwise its memory as dst.
func viewOnHost(in *array.Array, shape []int, out *tensor.Dense, dst *array.Array) (_ tensor.Tensor, err error) {
	var packed array.Array
	if out != nil && dst.Packed() && dst.Count() == in.Count() && !dst.Overlaps(in) {
		packed = array.Over(in.Spec, dst.Data)
	} else if packed, err = array.New(in.Spec); err != nil {
		return nil, err
	}
	if err := cpu.Copy(&packed, in); err != nil {
		return nil, err
	}
	result := array.Over(array.Spec{Type: in.Type, Shape: shape}, packed.Data)
	switch {
	case out == nil:
		return result.Dense(0), nil
	case !slices.Equal(dst.Shape, shape):
		*out = *result.Dense(0)
	case dst.Ptr() != result.Ptr():
		err = cpu.Copy(dst, &result)
	}
	return out, err
}
