package array

import (
	"encoding/binary"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

const (
	// MaxRank is the most dimensions that an operand can have.
	MaxRank = 8
	// maxCount bounds the product of a shape's non-zero sizes, so that no byte offset overflows.
	maxCount = int(^uint(0) >> 5)
)

// Spec is the element type and shape of a value.
type Spec struct {
	Type  dtype.Type
	Shape []int
}

// Clone returns a spec that shares no memory with s. The tensor package recycles the slices of shapes.
func (s Spec) Clone() Spec { return Spec{s.Type, slices.Clone(s.Shape)} }

// Count returns the number of elements.
func (s Spec) Count() int { return Count(s.Shape) }

// Bytes returns the size of a packed value.
func (s Spec) Bytes() int { return s.Count() * s.Type.Size() }

// Equal reports whether both specs have the same type and exactly the same shape.
func (s Spec) Equal(o Spec) bool { return s.Type == o.Type && slices.Equal(s.Shape, o.Shape) }

// Operand returns s as promotion sees it.
func (s Spec) Operand() dtype.Operand {
	return dtype.Operand{Type: s.Type, Strength: dtype.StrengthOf(len(s.Shape))}
}

func (s Spec) String() string { return fmt.Sprintf("%v %v", s.Type, tensor.Shape(s.Shape)) }

// Append adds bytes that tell s from any other spec.
func (s Spec) Append(key []byte) []byte {
	key = append(key, byte(s.Type), byte(len(s.Shape)))
	for _, size := range s.Shape {
		key = binary.AppendUvarint(key, uint64(size))
	}
	return key
}

// MustHold refuses a result whose shape is not that of its destination s.
func (s Spec) MustHold(result []int) error {
	if !slices.Equal(s.Shape, result) {
		return errs.New(errs.ErrShape, "a result of shape %v does not fit a destination of %v", tensor.Shape(slices.Clone(result)), s)
	}
	return nil
}

// Count returns the number of elements in a shape that CheckShape accepts.
func Count(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// CheckShape refuses a shape with too many dimensions, a negative size or too many elements.
func CheckShape(shape []int) error {
	if len(shape) > MaxRank {
		return errs.New(errs.ErrShape, "rank %d is over the limit of %d", len(shape), MaxRank)
	}
	n := 1
	for _, d := range shape {
		switch {
		case d < 0:
			return errs.New(errs.ErrShape, "shape %v has a negative size", tensor.Shape(slices.Clone(shape)))
		case d > 1 && n > maxCount/d:
			return errs.New(errs.ErrShape, "the size of shape %v overflows", tensor.Shape(slices.Clone(shape)))
		}
		n *= max(d, 1)
	}
	return nil
}

// Broadcast returns the shape that a and b broadcast to, by NumPy's rules.
func Broadcast(a, b []int) ([]int, error) {
	long, short := a, b
	if len(long) < len(short) {
		long, short = short, long
	}
	out := slices.Clone(long)
	tail := out[len(out)-len(short):]
	for i, d := range short {
		switch {
		case tail[i] == 1:
			tail[i] = d
		case d != 1 && d != tail[i]:
			return nil, errs.New(errs.ErrShape, "shapes %v and %v do not broadcast", tensor.Shape(a), tensor.Shape(b))
		}
	}
	return out, CheckShape(out)
}

// ViewShape resolves the one -1 that shape may have, for a view of a value of shape from.
func ViewShape(from, shape []int) ([]int, error) {
	out := append([]int{}, shape...)
	free := slices.Index(out, -1)
	if free >= 0 {
		out[free] = 1
		if slices.Contains(out, -1) {
			return nil, errs.New(errs.ErrShape, "shape %v has more than one -1", tensor.Shape(shape))
		}
	}
	if err := CheckShape(out); err != nil {
		return nil, err
	}
	count := Count(from)
	if free >= 0 {
		out[free] = count / max(Count(out), 1)
	}
	if Count(out) != count || CheckShape(out) != nil {
		return nil, errs.New(errs.ErrShape, "cannot view shape %v as %v", tensor.Shape(from), tensor.Shape(shape))
	}
	return out, nil
}

// Strides are the steps between neighbours along each axis, in elements.
type Strides [MaxRank]int

// RowMajor returns the strides of a packed row-major value.
func RowMajor(shape []int) (s Strides) {
	step := 1
	for i := len(shape) - 1; i >= 0; i-- {
		s[i] = step
		step *= shape[i]
	}
	return s
}

func colMajor(shape []int) (s Strides) {
	step := 1
	for i, d := range shape {
		s[i] = step
		step *= d
	}
	return s
}
