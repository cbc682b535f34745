// Package value is device tensors as Gorgonia's values, and reads any of those values wherever it is.
package value

import (
	"reflect"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
)

// ResidentOf returns the Resident of a device tensor, which is a freed one if that is nil or zero. It returns nil for any
// other value.
func ResidentOf(v any) *backend.Resident {
	handle, ok := v.(interface{ resident() *backend.Resident })
	switch {
	case !ok:
		return nil
	case reflect.ValueOf(v).IsNil():
		return new(Handle).resident()
	}
	return handle.resident()
}

// IsOnDevice reports whether a value is a device tensor that has not moved back.
func IsOnDevice(v any) bool {
	r := ResidentOf(v)
	return r != nil && r.Successor() == nil
}

// Where returns a tensor or a scalar where it is, after checking it against the spec that it was declared with.
func Where(v any, declared array.Spec) (backend.Value, error) {
	if r := ResidentOf(v); r != nil {
		switch {
		case r.Successor() != nil:
			return Where(r.Successor(), declared)
		case r.Device() == nil:
			return backend.Value{}, r.Check()
		}
		return r.As(declared), (&array.Array{Spec: r.Spec()}).Conform(declared)
	}
	a, err := array.Declared(v, declared)
	if err == nil {
		err = backend.Refresh(&a)
	}
	return backend.Value{Host: a}, err
}

// Nearest is Where for a run on a device, which may be nil. For a tensor that has been moved there it gives the moved one.
func Nearest(d *backend.Device, v any, declared array.Spec) (backend.Value, error) {
	if t, onHost := v.(*tensor.Dense); onHost && d != nil {
		if a, err := array.From(t); err == nil {
			if r := d.Moved(&a); r != nil {
				return r.As(declared), a.Conform(declared)
			}
		}
	}
	return Where(v, declared)
}

// Refresh is backend.Refresh for a value that Gorgonia's own code is about to read.
func Refresh(v any) error {
	if a, err := array.From(v); err == nil {
		return backend.Refresh(&a)
	}
	return nil // we could not have moved it
}

// SpecOf returns the type and shape of a tensor or a scalar, wherever it is.
func SpecOf(v any) (array.Spec, error) {
	if r := ResidentOf(v); r != nil {
		return r.Spec(), r.Check()
	}
	a, err := array.From(v)
	return a.Spec, err
}

// HostArray is array.Declared for a value that may have to be downloaded.
func HostArray(v any, declared array.Spec) (array.Array, error) {
	found, err := Where(v, declared)
	if err != nil || found.Resident == nil {
		return found.Host, err
	}
	a, err := array.New(declared)
	if err == nil {
		err = found.Resident.Read(&a)
	}
	return a, err
}

// Assign copies a value into another of the same spec, wherever each of them is.
func Assign(to, from any, spec array.Spec) error {
	dst, err := Where(to, spec)
	if err != nil {
		return err
	}
	src, err := Where(from, spec)
	if err != nil {
		return err
	}
	return dst.Set(&src)
}

// Same reports whether two values are one tensor, which either may have since before or after it was moved.
func Same(a, b any) bool {
	x, y := ResidentOf(a), ResidentOf(b)
	if x != nil && x == y {
		return true
	}
	first, firstOnHost := hostSide(a)
	second, secondOnHost := hostSide(b)
	return firstOnHost && secondOnHost && first.Ptr() == second.Ptr() && first.Equal(second.Spec) && first.HasStrides(second.Strides)
}

// hostSide returns a value's memory on the host, or that of its home.
func hostSide(v any) (array.Array, bool) {
	if r := ResidentOf(v); r != nil {
		return r.Identity().OnHost()
	}
	a, err := array.From(v)
	return a, err == nil
}

// Address tells tensors apart, and is the same for a moved one and its home. It is 0 for one that is empty or cannot be used.
func Address(v any) uintptr {
	if a, onHost := hostSide(v); onHost && len(a.Data) > 0 {
		return uintptr(a.Ptr())
	}
	if r := ResidentOf(v); r != nil && r.Successor() != nil {
		return Address(r.Successor())
	}
	return uintptr(unsafe.Pointer(ResidentOf(v)))
}
