package value

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
)

// Under G.BindDualValues the machine adds each gradient to a total by tensor.Add, which asks the total's engine. These
// two engines do that where the total is, with our kernels.

// hostEngine is the standard engine with a faster addition in place.
type hostEngine struct{ tensor.StdEng }

// speedUpAdding gives a host tensor of the standard engine our addition in place.
func speedUpAdding(t *tensor.Dense) { tensor.WithEngine(hostEngine{})(t) }

// PlaceTotal returns a total that the machine can add a gradient to: on the gradient's device, or on the host if that
// is nil. Whoever holds the total that it was given still holds the same elements.
func PlaceTotal[V any](total V, gradient *backend.Resident) (_ V, err error) {
	t, onHost := any(total).(*tensor.Dense)
	if r := ResidentOf(total); r != nil && (gradient == nil || r.Successor() != nil || r.Device() == nil || r.Device().Card != gradient.Device().Card) {
		if t, err = r.MoveBack(); err != nil {
			return total, err
		}
	} else if !onHost {
		return total, nil
	}
	if gradient == nil {
		speedUpAdding(t)
		return any(t).(V), nil
	}
	a, err := array.From(t)
	if err != nil {
		return any(t).(V), err
	}
	r, err := gradient.Device().UploadTotal(&a)
	if err != nil {
		return any(t).(V), err
	}
	return Wrapped(r).(V), nil
}

func (e hostEngine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	if total, err := array.From(a); err == nil && total.Type.IsFloat() && inPlace(opts) && AddInto(a, b, total.Spec) == nil {
		return a, nil
	}
	return e.StdEng.Add(a, b, opts...)
}

func inPlace(opts []tensor.FuncOpt) bool {
	var o tensor.OpOpt
	for _, opt := range opts {
		opt(&o)
	}
	return !o.Safe() && o.Reuse() == nil && o.Incr() == nil
}

// AddInto adds a value to one on the host. Both have the given spec.
func AddInto(total, part any, spec array.Spec) error {
	sum, err := array.Declared(total, spec)
	if err != nil {
		return err
	}
	addend, err := HostArray(part, spec)
	if err != nil {
		return err
	}
	return (&backend.Value{Host: sum}).Add(&backend.Value{Host: addend})
}

// deviceEngine can add in place and do nothing else, so the tensor package's other ops give errors.
type deviceEngine struct{}

var errOnDevice = errs.New(errs.ErrArgument, "the tensor is on the GPU: download it first")

func (deviceEngine) AllocAccessible() bool                           { return false }
func (deviceEngine) Alloc(int64) (tensor.Memory, error)              { return nil, errOnDevice }
func (deviceEngine) Free(tensor.Memory, int64) error                 { return errOnDevice }
func (deviceEngine) Memset(tensor.Memory, any) error                 { return errOnDevice }
func (deviceEngine) Memclr(tensor.Memory)                            {}
func (deviceEngine) Memcpy(_, _ tensor.Memory) error                 { return errOnDevice }
func (deviceEngine) Accessible(tensor.Memory) (tensor.Memory, error) { return nil, errOnDevice }
func (deviceEngine) WorksWith(order tensor.DataOrder) bool           { return order.IsRowMajor() }

func (deviceEngine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	total, part := ResidentOf(a), ResidentOf(b)
	if total == nil || part == nil || !inPlace(opts) {
		return nil, errOnDevice
	}
	return a, total.Add(part)
}

func (deviceEngine) AddScalar(tensor.Tensor, any, bool, ...tensor.FuncOpt) (tensor.Tensor, error) {
	return nil, errOnDevice
}
