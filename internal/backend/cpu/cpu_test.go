package cpu

import (
	"slices"
	"sync"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

func filled(s array.Spec, values ...float64) array.Array {
	a := array.Over(s, make([]byte, s.Bytes()))
	copy(array.Elements[float64](&a), values)
	return a
}

var square = array.Spec{Type: dtype.Float64, Shape: []int{2, 2}}

// powers multiplies its first input by its second, three times.
func powers() (*prim.Builder, prim.View) {
	b := new(prim.Builder)
	x, w := b.Input(square, prim.OnHost), b.Input(square, prim.OnHost)
	return b, b.MatMul(b.MatMul(b.MatMul(x, w), w), w)
}

func run(t *testing.T, b *prim.Builder, kernels []Kernel, result prim.View, inputs ...[]byte) []float64 {
	f := &Frame{Memory: inputs}
	for _, s := range b.Buffers[len(inputs):] {
		f.Memory = append(f.Memory, filled(s).Data)
	}
	for _, k := range kernels {
		if err := k.Run(f); err != nil {
			t.Error(err)
		}
	}
	return array.Elements[float64](new(result.In(f.Memory[result.Buffer])))
}

func TestRunsOfTheSameKernelsGoSideBySide(t *testing.T) {
	b, result := powers()
	kernels, _, err := CompileAll(b.Steps, nil)
	if err != nil {
		t.Fatal(err)
	}
	var runs sync.WaitGroup
	for i := range 8 {
		runs.Go(func() {
			for w := float64(i); w < 400; w += 8 {
				if got := run(t, b, kernels, result, filled(square, 1, 0, 0, 1).Data, filled(square, 1, w, 0, 1).Data); !slices.Equal(got, []float64{1, 3 * w, 0, 1}) {
					t.Errorf("got %v for %v", got, w)
				}
			}
		})
	}
	runs.Wait()
}

func TestAConstantIsPackedOnceAndNeedsNoMemoryAfterwards(t *testing.T) {
	weights := &Constant{Array: filled(square, 1, 2, 0, 1)}
	for range 2 {
		b, result := powers()
		kernels, read, err := CompileAll(b.Steps, map[prim.Buffer]*Constant{1: weights})
		if err != nil || read[1] || len(weights.forms) != 1 {
			t.Fatalf("it reads %v, and the constant has %d forms: %v", read, len(weights.forms), err)
		}
		if got := run(t, b, kernels, result, filled(square, 1, 0, 0, 1).Data, nil); !slices.Equal(got, []float64{1, 6, 0, 1}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestARoutineTakesItsScratchMemoryFromTheFrame(t *testing.T) {
	b, ones := new(prim.Builder), [2]int{1, 1}
	images := array.Spec{Type: dtype.Float64, Shape: []int{1, 1, 2, 2}}
	filters := array.Spec{Type: dtype.Float64, Shape: []int{1, 1, 1, 1}}
	op := &prim.Call{
		Routine: prim.ConvFilters{Window: prim.Window{Kernel: ones, Stride: ones, Dilation: ones}, Groups: 1},
		In:      []prim.View{b.Input(images, prim.OnHost), b.Input(images, prim.OnHost)}, Out: []prim.View{b.Input(filters, prim.OnHost)},
	}
	k, result := Compile(op), filled(filters)
	for range 2 {
		f := &Frame{Memory: [][]byte{filled(images, 1, 2, 3, 4).Data, filled(images, 1, 1, 1, 2).Data, result.Data}}
		if err := k.Run(f); err != nil || array.Elements[float64](&result)[0] != 14 || f.Bytes() == 0 {
			t.Errorf("got %v with a workspace of %d bytes: %v", array.Elements[float64](&result), f.Bytes(), err)
		}
	}
}
