// Package array is the one description of host memory that kernels work on: a type, a shape and strides over bytes.
// It reads Gorgonia's tensors and scalars into that form, and wraps results for Gorgonia.
package array

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
)

// Array is a strided view of host memory. Data starts at the first element and ends with the last.
type Array struct {
	Spec
	Strides Strides
	Data    []byte
}

// Over returns the packed row-major array whose elements start data.
func Over(s Spec, data []byte) Array {
	return Array{Spec: s, Strides: RowMajor(s.Shape), Data: data[:s.Bytes()]}
}

// New returns a packed row-major array. Its elements are not initialised.
func New(s Spec) (Array, error) {
	data, err := Alloc(s.Bytes())
	if err != nil {
		return Array{}, errs.In(s.String(), err)
	}
	return Over(s, data), nil
}

// Ptr returns the address of the first element.
func (a *Array) Ptr() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(a.Data)) }

// Packed reports whether the elements lie in row-major order with no gaps.
func (a *Array) Packed() bool { return a.HasStrides(RowMajor(a.Shape)) }

// HasStrides reports whether a has the given strides along every axis where a stride matters.
func (a *Array) HasStrides(s Strides) bool {
	for i, d := range a.Shape {
		if d > 1 && a.Strides[i] != s[i] {
			return false
		}
	}
	return true
}

// Writable refuses an array that repeats its elements along an axis.
func (a *Array) Writable() error {
	for i, d := range a.Shape {
		if d > 1 && a.Strides[i] == 0 && a.Count() > 0 {
			return errs.New(errs.ErrArgument, "a tensor of %v with a stride of 0 cannot be written to", a.Spec)
		}
	}
	return nil
}

// Overlaps reports whether the memory spanned by a and b has a byte in common.
func (a *Array) Overlaps(b *Array) bool { return Overlap(a.Data, b.Data) }

// Overlap reports whether two slices have a byte in common.
func Overlap(a, b []byte) bool {
	p, q := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && p < q+uintptr(len(b)) && q < p+uintptr(len(a))
}

// Along returns a as it is read by axes, for a result of the given shape.
func (a *Array) Along(axes Axes, shape []int) Array {
	return Array{Spec: Spec{a.Type, shape}, Strides: axes.Strides(&a.Strides), Data: a.Data}
}

// Bits returns the first element's bits.
func (a *Array) Bits() uint64 {
	switch p := a.Ptr(); a.Type.Size() {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	default:
		return *(*uint64)(p)
	}
}

// Elements returns a's memory as a slice. T must have the size of a's type.
func Elements[T any](a *Array) []T {
	return unsafe.Slice((*T)(a.Ptr()), len(a.Data)/a.Type.Size())
}
