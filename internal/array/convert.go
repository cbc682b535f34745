package array

import (
	"reflect"
	"slices"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Remote is embedded by values whose memory the host cannot read, and makes them OnDevice.
type Remote struct{}

func (Remote) onDevice() {}

// OnDevice is implemented by embedding Remote.
type OnDevice interface{ onDevice() }

// From views a dense tensor or one of Gorgonia's scalars, or copies a Go number.
func From(v any) (Array, error) {
	if t, ok := v.(*tensor.Dense); ok && t != nil {
		return fromDense(t)
	}
	r := reflect.ValueOf(v)
	if !r.IsValid() || r.Kind() == reflect.Pointer && r.IsNil() {
		return Array{}, errs.New(errs.ErrArgument, "a value is nil")
	}
	switch v := v.(type) {
	case OnDevice:
		return Array{}, errs.New(errs.ErrArgument, "the tensor is on the GPU: download it first")
	case tensor.Sparse:
		return Array{}, errs.New(errs.ErrArgument, "sparse tensors are not supported")
	case interface{ Dtype() tensor.Dtype }:
		// Gorgonia's scalars are pointers to a number.
		if r.Kind() == reflect.Pointer && r.Elem().Kind() <= reflect.Float64 {
			return fromPointer(r, v.Dtype())
		}
		return Array{}, errs.New(errs.ErrArgument, "values of type %T are not supported", v)
	}
	p := reflect.New(r.Type())
	p.Elem().Set(r)
	return fromPointer(p, tensor.Dtype{Type: r.Type()})
}

func fromPointer(p reflect.Value, dt tensor.Dtype) (Array, error) {
	t, err := dtype.Of(dt)
	if err != nil {
		return Array{}, err
	}
	return Array{Spec: Spec{Type: t}, Data: unsafe.Slice((*byte)(p.UnsafePointer()), p.Type().Elem().Size())}, nil
}

// fromDense reads the strides itself: RequiresIterator is false for column-major tensors and for slices of a
// transpose, and Data and Uintptr panic on an empty tensor.
func fromDense(t *tensor.Dense) (a Array, err error) {
	if a.Type, err = dtype.Of(t.Dtype()); err != nil {
		return a, err
	}
	a.Shape = t.Shape()
	if err = CheckShape(a.Shape); err != nil {
		return a, err
	}
	if a.Count() == 0 {
		return a, nil
	}
	switch {
	case len(t.Mask()) > 0:
		return a, errs.New(errs.ErrArgument, "masked tensors are not supported")
	case !t.IsNativelyAccessible():
		return a, errs.New(errs.ErrArgument, "the tensor's memory is not on the host")
	}
	err = a.span(t.Strides(), t.Raw)
	return a, err
}

// span gives a its strides and its memory, once it has checked that they fit its shape.
func (a *Array) span(strides []int, memory []byte) error {
	last := 0
	for i, d := range a.Shape {
		switch {
		case d == 1:
		case len(strides) == len(a.Shape):
			a.Strides[i] = strides[i]
		case len(strides) == 1 && d == a.Count(): // a column-major vector has one stride, whatever its rank
			a.Strides[i] = strides[0]
		default:
			a.Strides[i] = -1
		}
		if d > 1 && (a.Strides[i] < 0 || a.Strides[i] > len(memory)/(d-1)) {
			return errs.New(errs.ErrShape, "strides %v do not fit a tensor of shape %v", strides, tensor.Shape(slices.Clone(a.Shape)))
		}
		last += (d - 1) * a.Strides[i]
	}
	end := (last + 1) * a.Type.Size()
	if end > len(memory) {
		return errs.New(errs.ErrShape, "a tensor of shape %v needs %d bytes but has %d", tensor.Shape(slices.Clone(a.Shape)), end, len(memory))
	}
	a.Data = memory[:end]
	return nil
}

// PackedBytes is a quick From for a tensor that is packed, not empty and not of rank 0. It gives no bytes for any other,
// or for nil.
func PackedBytes(t *tensor.Dense) (dtype.Type, []byte) {
	if t == nil {
		return 0, nil
	}
	shape, strides, count := t.Shape(), t.Strides(), 1
	element, err := dtype.Of(t.Dtype())
	if err != nil || len(shape) == 0 || len(shape) > MaxRank || len(strides) != len(shape) || len(t.Mask()) > 0 || !t.IsNativelyAccessible() {
		return 0, nil
	}
	for i := len(shape) - 1; i >= 0; i-- {
		if strides[i] != count || shape[i] < 1 || shape[i] > len(t.Raw) {
			return 0, nil
		}
		if count *= shape[i]; count*element.Size() > len(t.Raw) {
			return 0, nil
		}
	}
	return element, t.Raw[:count*element.Size()]
}

// Declared is From, then Conform.
func Declared(v any, want Spec) (Array, error) {
	a, err := From(v)
	if err == nil {
		err = a.Conform(want)
	}
	return a, err
}

// Conform gives a the shape that a graph declared for it. Gorgonia takes (n) for (n, 1) and (1, n), and a scalar for
// (1), so a value's own shape may differ from the declared one in sizes of 1.
func (a *Array) Conform(want Spec) error {
	if a.Type != want.Type {
		return errs.New(errs.ErrDtype, "got a value of %v for an operand declared as %v", a.Spec, want)
	}
	if !slices.Equal(a.Shape, want.Shape) {
		axes, ok := Matched(a.Shape, want.Shape)
		if !ok {
			return errs.New(errs.ErrShape, "got a value of %v for an operand declared as %v", a.Spec, want)
		}
		a.Strides = axes.Strides(&a.Strides)
	}
	a.Shape = want.Shape
	return nil
}

// blanks holds a tensor of each type to copy headers from, which is several times faster than tensor.New.
var blanks = func() (b [dtype.Count]tensor.Dense) {
	for t := range b {
		b[t] = *tensor.New(tensor.Of(dtype.Type(t).Dtype()), tensor.WithShape(1))
	}
	return b
}()

// Dense returns a new tensor header over a's memory, which it takes to be packed in the given order.
func (a *Array) Dense(order tensor.DataOrder) *tensor.Dense {
	if order.IsColMajor() {
		return a.header(colMajor(a.Shape), order)
	}
	return a.header(RowMajor(a.Shape), order)
}

// View returns a new tensor header over a as it lies.
func (a *Array) View() *tensor.Dense {
	if a.Packed() || a.Count() == 0 {
		return a.Dense(0)
	}
	return a.header(a.Strides, tensor.NonContiguous)
}

func (a *Array) header(strides Strides, order tensor.DataOrder) *tensor.Dense {
	rank := len(a.Shape)
	// The tensor package recycles these slices by their capacity, so each gets exactly its own.
	ints := make([]int, 2*rank)
	copy(ints, a.Shape)
	copy(ints[rank:], strides[:])
	t := blanks[a.Type]
	t.AP = tensor.MakeAP(ints[:rank:rank], ints[rank:], order, tensor.NotTriangle)
	t.Raw = a.Data
	return &t
}

// Empty returns an empty slice of a's element type.
func (a *Array) Empty() any {
	return reflect.MakeSlice(reflect.SliceOf(a.Type.Dtype().Type), 0, 0).Interface()
}
