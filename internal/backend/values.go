package backend

import (
	"cmp"
	"reflect"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels"
)

func isNil(pointer any) bool { return pointer == nil || reflect.ValueOf(pointer).IsNil() }

// ResidentOf returns the Resident of a device tensor, which is a freed one if that is nil or zero. It returns nil for any
// other value.
func ResidentOf(v any) *Resident {
	handle, ok := v.(interface{ resident() *Resident })
	switch {
	case !ok:
		return nil
	case isNil(v):
		return new(Handle).resident()
	}
	return handle.resident()
}

// IsOnDevice reports whether a value is a device tensor that has not moved back.
func IsOnDevice(v any) bool {
	r := ResidentOf(v)
	return r != nil && r.successor == nil
}

// As returns the tensor as a value of a spec with as many elements.
func (r *Resident) As(spec array.Spec) Value { return Value{array.Array{Spec: spec}, r} }

// ValueOf returns a tensor or a scalar where it is, after checking it against the spec that it was declared with.
func ValueOf(v any, declared array.Spec) (Value, error) {
	if r := ResidentOf(v); r != nil {
		switch {
		case r.successor != nil:
			return ValueOf(r.successor, declared)
		case r.device == nil:
			return Value{}, r.gone
		}
		return r.As(declared), (&array.Array{Spec: r.spec}).Conform(declared)
	}
	a, err := array.Declared(v, declared)
	if err == nil {
		err = Refresh(&a)
	}
	return Value{Host: a}, err
}

// RefreshValue is Refresh for a value that Gorgonia's own code is about to read.
func RefreshValue(v any) error {
	if a, err := array.From(v); err == nil {
		return Refresh(&a)
	}
	return nil // we could not have moved it
}

// SpecOf returns the type and shape of a tensor or a scalar, wherever it is.
func SpecOf(v any) (array.Spec, error) {
	if r := ResidentOf(v); r != nil {
		return r.spec, r.Check()
	}
	a, err := array.From(v)
	return a.Spec, err
}

// Place returns where the value is.
func (v *Value) Place() prim.Place {
	if v.Resident != nil {
		return prim.OnDevice
	}
	return prim.OnHost
}

// HostArray is array.Declared for a value that may have to be downloaded.
func HostArray(v any, declared array.Spec) (array.Array, error) {
	value, err := ValueOf(v, declared)
	if err != nil || value.Resident == nil {
		return value.Host, err
	}
	a, err := array.New(declared)
	if err == nil {
		err = value.Resident.Read(&a)
	}
	return a, err
}

// Assign copies a value into another of the same spec, wherever each of them is.
func Assign(to, from any, spec array.Spec) error {
	dst, err := ValueOf(to, spec)
	if err != nil {
		return err
	}
	src, err := ValueOf(from, spec)
	switch {
	case err != nil:
		return err
	case dst.Resident == nil && src.Resident == nil:
		return cmp.Or(kernels.Copy(&dst.Host, &src.Host), Refresh(&dst.Host))
	case dst.Resident == nil:
		return cmp.Or(src.Resident.Read(&dst.Host), Refresh(&dst.Host))
	case src.Resident == nil:
		return dst.Resident.Write(&src.Host)
	}
	return dst.Resident.CopyFrom(src.Resident)
}
