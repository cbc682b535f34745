package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/zeros"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops"
)

// ZerosInto is the out form of [ZerosLike]: it zeroes out, strided or not, which must have the input's shape.
// The dtype is out's, and an ops.ZerosDtype option must agree with it.
func ZerosInto(out tensor.Tensor) ops.ZerosOption {
	return func(o *zeros.Options) { o.Out, o.HasOut = out, true }
}

// ZerosOn puts the zeros on a device, or on the host if d is nil, wherever the input is.
func ZerosOn(d ops.Device) ops.ZerosOption {
	return func(o *zeros.Options) { o.Device, o.HasDevice = d, true }
}

// ZerosLike returns zeros with the shape, dtype and data order of x, in the same place. Pinned zeros are on the host.
func ZerosLike(x tensor.Tensor, opts ...ops.ZerosOption) (tensor.Tensor, error) {
	t, err := zerosLike(x, opts)
	if err != nil {
		return nil, errs.In("eager.ZerosLike", err)
	}
	return t, nil
}

func zerosLike(x tensor.Tensor, opts []ops.ZerosOption) (tensor.Tensor, error) {
	in, err := value.SpecOf(x)
	if err != nil {
		return nil, err
	}
	o, t, err := zeros.Parse(opts, in.Type)
	if err != nil {
		return nil, err
	}
	spec := array.Spec{Type: t, Shape: in.Shape}
	var d *backend.Device
	if o.Device != nil {
		if d, err = backend.DeviceOf(o.Device); err == nil && o.Pinned {
			err = errs.New(errs.ErrArgument, "pinned memory is on the host, not on a device")
		}
	} else if r := value.ResidentOf(x); r != nil && (!o.HasDevice || o.Pinned) {
		d = r.Device()
	}
	switch {
	case err != nil:
		return nil, err
	case o.HasOut:
		return zeroOut(&o, spec, d)
	case d != nil && !o.Pinned:
		return new(options).result(d.New(spec))
	case o.RowMajor:
		return hostZeros(spec, 0, o.Pinned, d)
	}
	return hostZeros(spec, x.DataOrder()&tensor.ColMajor, o.Pinned, d)
}

// zeroOut takes the spec and the device that the options ask for, where they do.
func zeroOut(o *zeros.Options, spec array.Spec, d *backend.Device) (tensor.Tensor, error) {
	out, dst, err := destination(o.Out)
	switch r := dst.Resident; {
	case err != nil:
		return nil, err
	case o.Dtype != nil && spec.Type != dst.Host.Type:
		return nil, errs.New(errs.ErrDtype, "the dtype option is %v, but the destination is of %v", spec.Type, dst.Host.Type)
	case o.Pinned:
		return nil, errs.New(errs.ErrArgument, "a destination that exists cannot be pinned")
	case o.HasDevice && ((r == nil) != (d == nil) || r != nil && r.Device().Card != d.Card):
		return nil, errs.New(errs.ErrArgument, "the device option is not where the destination is")
	case dst.Host.MustHold(spec.Shape) != nil:
		return nil, dst.Host.MustHold(spec.Shape)
	case r != nil:
		return out, r.SetZero()
	}
	return out, cpu.Zero(&dst.Host)
}

// hostZeros pins memory for the given device, or else for the build's own.
func hostZeros(spec array.Spec, order tensor.DataOrder, pinned bool, d *backend.Device) (_ tensor.Tensor, err error) {
	if pinned && d == nil {
		if d, err = vm.BuildDevice(); err != nil {
			return nil, err
		}
	}
	data, err := d.AllocPinned(spec.Bytes())
	if err != nil {
		return nil, err
	}
	dst := array.Over(spec, data)
	return dst.Dense(order), cpu.Zero(&dst)
}
