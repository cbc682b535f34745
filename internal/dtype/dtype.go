// Package dtype describes the element types that the ops support, and how they promote.
package dtype

import (
	"math"
	"reflect"
	"strconv"

	"github.com/x448/float16"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
)

// Type is an element type. Within a category, a later type is at least as wide as an earlier one.
type Type uint8

// The supported types. Int is Go's int.
const (
	Bool Type = iota
	Uint8
	Int8
	Int16
	Int32
	Int
	Int64
	Float16
	BFloat16
	Float32
	Float64

	Count = iota
)

var (
	dtypes = [Count]tensor.Dtype{
		tensor.Bool, tensor.Uint8, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int, tensor.Int64,
		{Type: reflect.TypeFor[float16.Float16]()}, {Type: reflect.TypeFor[BF16]()}, tensor.Float32, tensor.Float64,
	}
	sizes = [Count]int{1, 1, 1, 2, 4, strconv.IntSize / 8, 8, 2, 2, 4, 8}
	names = [Count]string{
		"bool", "uint8", "int8", "int16", "int32", "int", "int64", "float16", "bfloat16", "float32", "float64",
	}
)

func init() {
	// tensor.Of registers an unknown dtype without a lock, so the first use must not be a concurrent one.
	tensor.Register(Float16.Dtype())
	tensor.Register(BFloat16.Dtype())
}

// Of returns the Type of a tensor dtype.
func Of(dt tensor.Dtype) (Type, error) {
	if dt.Type == nil {
		return 0, errs.New(errs.ErrDtype, "the dtype is not set")
	}
	for t := Count - 1; t >= 0; t-- {
		if dtypes[t] == dt {
			return Type(t), nil
		}
	}
	return 0, errs.New(errs.ErrDtype, "dtype %s is not supported", dt.String())
}

// Dtype returns t as a tensor dtype.
func (t Type) Dtype() tensor.Dtype { return dtypes[t] }

// Size returns the bytes in one element.
func (t Type) Size() int { return sizes[t] }

func (t Type) String() string { return names[t] }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t >= Float16 }

// IsHalf reports whether t is one of the 16-bit floats.
func (t Type) IsHalf() bool { return t == Float16 || t == BFloat16 }

// IsInt reports whether t is an integer type.
func (t Type) IsInt() bool { return t > Bool && t < Float16 }

// Work returns the type in which arithmetic on t is done.
func (t Type) Work() Type {
	switch {
	case t.IsHalf():
		return Float32
	case t == Bool:
		return Uint8
	}
	return t
}

// Largest returns the largest finite value of a float type.
func (t Type) Largest() float64 {
	return [Count]float64{Float16: 65504, BFloat16: 0x1.fep127, Float32: math.MaxFloat32, Float64: math.MaxFloat64}[t]
}

// Range returns the least and the greatest value of bools, or of an integer type.
func (t Type) Range() (least, greatest int64) {
	switch t {
	case Bool:
		return 0, 1
	case Uint8:
		return 0, math.MaxUint8
	default:
		least = -1 << (8*t.Size() - 1)
		return least, ^least
	}
}
