package opstest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// precision is what a float's dtype says of its errors.
type precision struct{ epsilon, tolerance float64 }

var precisions = map[dtype.Type]precision{
	dtype.Float64: {0x1p-53, 1e-9}, dtype.Float32: {0x1p-24, 1e-4}, dtype.Float16: {0x1p-11, 0x1p-8}, dtype.BFloat16: {0x1p-8, 0x1p-5},
}

// floats returns a copy of the elements. A float64 holds those of every other dtype, but for the largest integers.
func floats(a *array.Array) []float64 {
	wide, _ := cpu.Convert(a, dtype.Float64) // of a shape that has been checked
	return array.Elements[float64](&wide)
}

// rounded returns elements in a dtype of floats.
func rounded(elements []float64, spec array.Spec) *array.Array {
	wide := array.Over(array.Spec{Type: dtype.Float64, Shape: spec.Shape}, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), 8*len(elements)))
	a, _ := cpu.Convert(&wide, spec.Type) // which is no larger
	return &a
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

func isAllNaN(a *array.Array) bool {
	return a.Count() > 0 && !slices.ContainsFunc(floats(a), func(f float64) bool { return !math.IsNaN(f) })
}

// size measures some numbers by the largest finite magnitude, and by the root mean square.
type size struct{ largest, rms float64 }

func sizeOf(elements []float64) (s size) {
	for _, e := range elements {
		if isFinite(e) {
			s.largest = max(s.largest, math.Abs(e))
		}
	}
	for _, e := range elements {
		if isFinite(e) && e != 0 {
			s.rms += (e / s.largest) * (e / s.largest)
		}
	}
	s.rms = s.largest * math.Sqrt(s.rms/float64(max(len(elements), 1)))
	return s
}

func (s size) max(other size) size { return size{max(s.largest, other.largest), max(s.rms, other.rms)} }

// gap is how two values of one shape differ.
type gap struct {
	got, want *array.Array
	// size is that of the differences. It is infinite if only one side has a NaN or an infinity.
	size
	// scale is the largest finite magnitude that is wanted.
	scale float64
	// worst is the element with the largest difference, and unequal counts those whose bits differ.
	worst, unequal int
}

func gapOf(got, want *array.Array) gap {
	g := gap{got: got, want: want}
	a, b, width := floats(got), floats(want), got.Type.Size()
	g.scale = sizeOf(b).largest
	worst := -1.0
	for i := range a {
		if math.IsNaN(a[i]) && math.IsNaN(b[i]) || bytes.Equal(got.Data[i*width:][:width], want.Data[i*width:][:width]) {
			a[i] = 0
			continue
		}
		if a[i] = math.Abs(a[i] - b[i]); math.IsNaN(a[i]) {
			a[i] = math.Inf(1)
		}
		if g.unequal++; a[i] > worst {
			g.worst, worst = i, a[i]
		}
	}
	if g.size = sizeOf(a); math.IsInf(worst, 1) {
		g.size = size{worst, worst}
	}
	return g
}

// within takes a tolerance of 0 to ask for the same bits.
func (g gap) within(tolerance float64) bool {
	return g.unequal == 0 || tolerance > 0 && g.largest <= tolerance*g.scale
}

// show gives both values of the worst element.
func (g gap) show(got, want string) string {
	at := func(a *array.Array) any {
		one := array.Over(array.Spec{Type: a.Type}, a.Data[g.worst*a.Type.Size():])
		return one.Dense(0).ScalarValue()
	}
	values := fmt.Sprintf("%s has %v, %s has %v", got, at(g.got), want, at(g.want))
	if len(g.got.Shape) == 0 {
		return values
	}
	return fmt.Sprintf("at element %v %s; the largest magnitude is %.3g", coordinates(g.worst, g.got.Shape), values, g.scale)
}

func coordinates(index int, shape []int) tensor.Shape {
	at := make(tensor.Shape, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		at[axis], index = index%shape[axis], index/shape[axis]
	}
	return at
}
