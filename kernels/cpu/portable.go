package cpu

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/x448/float16"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/scalar"
)

// operand is a run of contiguous elements, with a step of 1, or one repeated element, with a step of 0.
type operand struct {
	ptr  unsafe.Pointer
	step int
}

// call is one instruction's work on n elements. The destination is one of the sources, or apart from them.
type call struct {
	dst unsafe.Pointer
	src [3]operand
	n   int
}

// loop is an instruction in portable Go.
type loop func(*call) error

type (
	integer interface {
		uint8 | int8 | int16 | int32 | int | int64
	}
	number interface{ integer | scalar.Float }
	// word stands for any element of its size.
	word interface {
		uint8 | uint16 | uint32 | uint64
	}
)

func dest[T any](c *call) []T { return unsafe.Slice((*T)(c.dst), c.n) }

func source[T any](c *call, i int) (elements []T, step int) {
	return unsafe.Slice((*T)(c.src[i].ptr), (c.n-1)*c.src[i].step+1), c.src[i].step
}

// portable returns the loop for an instruction whose first argument has type from.
func portable(in *expr.Instr, from dtype.Type) loop {
	if in.Kind == expr.Select {
		return movers[in.Type.Size()].choose
	}
	if in.Kind == expr.Require {
		return require(in.Type.Size())
	}
	if in.Kind == expr.Cast && (from.IsHalf() || in.Type.IsHalf()) {
		return halfLoop(from, in.Type)
	}
	switch from {
	case dtype.Float32:
		return floatLoop(in, func(f *expr.Functions) expr.Function[float32] { return f.Float32 })
	case dtype.Float64:
		return floatLoop(in, func(f *expr.Functions) expr.Function[float64] { return f.Float64 })
	case dtype.Int8:
		return intLoop[int8](in)
	case dtype.Int16:
		return intLoop[int16](in)
	case dtype.Int32:
		return intLoop[int32](in)
	case dtype.Int:
		return intLoop[int](in)
	case dtype.Int64:
		return intLoop[int64](in)
	default:
		return intLoop[uint8](in)
	}
}

func require(size int) loop {
	return func(c *call) error {
		if holds, _ := source[byte](c, 0); bytes.IndexByte(holds, 0) >= 0 {
			return errs.ErrRange
		}
		movers[size].copy(grid{c.dst, 0, 1}, grid{c.src[1].ptr, 0, c.src[1].step}, 1, c.n)
		return nil
	}
}

func floatLoop[T scalar.Float](in *expr.Instr, of func(*expr.Functions) expr.Function[T]) loop {
	if in.Kind == expr.Call {
		return functionLoop[T](of(&in.Op.Go), in.Type)
	}
	return castFrom[T](in)
}

func intLoop[T integer](in *expr.Instr) loop {
	switch {
	case in.Kind != expr.Call:
		return castFrom[T](in)
	case in.Op.Go.Divide != nil:
		return divideLoop[T](in.Op.Go.Divide)
	}
	return functionLoop[T](in.Op.Go.Int, in.Type)
}

// functionLoop applies a function of type W to elements of type T.
func functionLoop[T number, W scalar.Number](f expr.Function[W], result dtype.Type) loop {
	switch {
	case f.Compare != nil && result == dtype.Bool:
		return compareLoop[T, uint8](f.Compare)
	case f.Compare != nil:
		return compareLoop[T, T](f.Compare)
	case f.Unary != nil:
		return func(c *call) error {
			dst := dest[T](c)
			a, _ := source[T](c, 0)
			for i, x := range a {
				dst[i] = T(f.Unary(W(x)))
			}
			return nil
		}
	}
	return func(c *call) error {
		dst := dest[T](c)
		a, aStep := source[T](c, 0)
		b, bStep := source[T](c, 1)
		for i := range dst {
			dst[i] = T(f.Binary(W(a[i*aStep]), W(b[i*bStep])))
		}
		return nil
	}
}

func compareLoop[T, R number, W scalar.Number](f func(a, b W) bool) loop {
	return func(c *call) error {
		dst := dest[R](c)
		a, aStep := source[T](c, 0)
		b, bStep := source[T](c, 1)
		for i := range dst {
			var r uint8
			if f(W(a[i*aStep]), W(b[i*bStep])) {
				r = 1
			}
			dst[i] = R(r)
		}
		return nil
	}
}

func divideLoop[T integer](finish func(a, b, q int64) int64) loop {
	return func(c *call) error {
		dst := dest[T](c)
		a, aStep := source[T](c, 0)
		b, bStep := source[T](c, 1)
		if bStep == 0 && b[0] != 0 && c.n > 1 {
			y, divisor := int64(b[0]), scalar.NewDivisor(int64(b[0]))
			for i, x := range a {
				dst[i] = T(finish(int64(x), y, divisor.Quotient(int64(x))))
			}
			return nil
		}
		for i := range dst {
			x, y := a[i*aStep], b[i*bStep]
			if y == 0 {
				return errs.ErrZeroDivisor
			}
			dst[i] = T(finish(int64(x), int64(y), int64(x/y)))
		}
		return nil
	}
}

func castFrom[F number](in *expr.Instr) loop {
	switch in.Type {
	case dtype.Float32:
		return castLoop[F, float32](in)
	case dtype.Float64:
		return castLoop[F, float64](in)
	case dtype.Int8:
		return castLoop[F, int8](in)
	case dtype.Int16:
		return castLoop[F, int16](in)
	case dtype.Int32:
		return castLoop[F, int32](in)
	case dtype.Int:
		return castLoop[F, int](in)
	case dtype.Int64:
		return castLoop[F, int64](in)
	default:
		return castLoop[F, uint8](in)
	}
}

func castLoop[F, T number](in *expr.Instr) loop {
	checked, to, isFloat := in.Kind == expr.Narrow, in.Type, F(1)/2 != 0
	return func(c *call) error {
		dst := dest[T](c)
		a, _ := source[F](c, 0)
		for i, x := range a {
			if checked && (int64(T(x)) != int64(x) || isFloat && !(math.Abs(float64(x)) < 0x1p63)) {
				return errs.New(errs.ErrRange, "the scalar %v does not fit in %v", x, to)
			}
			dst[i] = T(x)
		}
		return nil
	}
}

func halfLoop(from, to dtype.Type) loop {
	switch {
	case from == dtype.Float16:
		return mapLoop(float16.Float16.Float32)
	case from == dtype.BFloat16:
		return mapLoop(dtype.BF16.Float32)
	case to == dtype.Float16:
		return mapLoop(float16.Fromfloat32)
	}
	return mapLoop(dtype.ToBF16)
}

func mapLoop[F, T any](f func(F) T) loop {
	return func(c *call) error {
		dst := dest[T](c)
		a, _ := source[F](c, 0)
		for i, x := range a {
			dst[i] = f(x)
		}
		return nil
	}
}
