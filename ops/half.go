package ops

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// The dtypes of the 16-bit floats. The ops compute them in float32, and round once.
var (
	// Float16 has elements of type Float16 from github.com/x448/float16.
	Float16 = dtype.Float16.Dtype()
	// BFloat16 has elements of type [BF16].
	BFloat16 = dtype.BFloat16.Dtype()
)

// BF16 is a bfloat16. Its Float32 method gives its value.
type BF16 = dtype.BF16

// NewBF16 rounds f to the nearest bfloat16.
func NewBF16(f float32) BF16 { return dtype.ToBF16(f) }

// Convert returns a packed copy of t with another dtype, such as [Float16] or back. Floats round to nearest, the
// 16-bit ones by way of float32, and integers wrap. A lower category, such as integer from float, is an error.
func Convert(t tensor.Tensor, to tensor.Dtype) (*tensor.Dense, error) {
	out, err := convert(t, to)
	if err != nil {
		return nil, errs.In("ops.Convert", err)
	}
	return out.Dense(0), nil
}

func convert(t tensor.Tensor, to tensor.Dtype) (out array.Array, err error) {
	in, err := array.From(t)
	if err != nil {
		return out, err
	}
	want, err := dtype.Of(to)
	if err != nil {
		return out, err
	}
	if !want.Holds(in.Type) {
		return out, errs.New(errs.ErrDtype, "%v cannot be stored in %v", in.Type, want)
	}
	return cpu.Convert(&in, want)
}
