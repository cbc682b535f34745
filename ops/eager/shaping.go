package eager

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gpu"
	"github.com/gorgems/gorgems/internal/zeros"
	"github.com/gorgems/gorgems/kernels"
	"github.com/gorgems/gorgems/ops"
)

// ZerosInto is the out form of [ZerosLike]: it zeroes out, strided or not, which must have the input's shape.
// The dtype is out's, and an ops.ZerosDtype option must agree with it.
func ZerosInto(out tensor.Tensor) ops.ZerosOption {
	return func(o *zeros.Options) { o.Out, o.HasOut = out, true }
}

// ZerosLike returns zeros with the shape, dtype and data order of x.
func ZerosLike(x tensor.Tensor, opts ...ops.ZerosOption) (tensor.Tensor, error) {
	t, err := zerosLike(x, opts)
	if err != nil {
		return nil, errs.In("eager.ZerosLike", err)
	}
	return t, nil
}

func zerosLike(x tensor.Tensor, opts []ops.ZerosOption) (*tensor.Dense, error) {
	in, err := array.From(x)
	if err != nil {
		return nil, err
	}
	o, t, err := zeros.Parse(opts, in.Type)
	if err != nil {
		return nil, err
	}
	if o.HasOut {
		out, dst, err := destination(o.Out)
		switch {
		case err != nil:
			return nil, err
		case o.Dtype != nil && t != dst.Type:
			return nil, errs.New(errs.ErrDtype, "the dtype option is %v, but the destination is of %v", t, dst.Type)
		case o.Pinned:
			return nil, errs.New(errs.ErrArgument, "a destination that exists cannot be pinned")
		case dst.MustHold(in.Shape) != nil:
			return nil, dst.MustHold(in.Shape)
		}
		return out, kernels.Zero(&dst)
	}
	spec, alloc := array.Spec{Type: t, Shape: in.Shape}, array.Alloc
	if o.Pinned {
		alloc = gpu.AllocPinned
	}
	data, err := alloc(spec.Bytes())
	if err != nil {
		return nil, err
	}
	dst, order := array.Over(spec, data), x.DataOrder()&tensor.ColMajor
	if o.RowMajor {
		order = 0
	}
	return dst.Dense(order), kernels.Zero(&dst)
}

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

func unsafeView(x tensor.Tensor, shape []int, opts []tensor.FuncOpt) (*tensor.Dense, error) {
	in, err := array.From(x)
	if err != nil {
		return nil, err
	}
	if shape, err = array.ViewShape(in.Shape, shape); err != nil {
		return nil, err
	}
	o, err := parse(opts, x)
	if err != nil {
		return nil, err
	}
	if o.out != nil && o.dst.Type != in.Type {
		return nil, errs.New(errs.ErrDtype, "the input is of %v, but the destination is of %v", in.Type, o.dst.Type)
	}
	var packed array.Array
	if o.out != nil && o.dst.Packed() && o.dst.Count() == in.Count() && !o.dst.Overlaps(&in) {
		packed = array.Over(in.Spec, o.dst.Data)
	} else if packed, err = array.New(in.Spec); err != nil {
		return nil, err
	}
	if err := kernels.Copy(&packed, &in); err != nil {
		return nil, err
	}
	result := array.Over(array.Spec{Type: in.Type, Shape: shape}, packed.Data)
	switch {
	case o.out == nil:
		return result.Dense(0), nil
	case !slices.Equal(o.dst.Shape, shape):
		*o.out = *result.Dense(0)
	case o.dst.Ptr() != result.Ptr():
		err = kernels.Copy(&o.dst, &result)
	}
	return o.out, err
}
