package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

func TestPoolKernelsChooseAsTheirTwin(t *testing.T) {
	inf := float32(math.Inf(1))
	values := []float32{0, float32(math.Copysign(0, -1)), -1, -1, -2.5, -inf, -inf, 1e-42, 3, inf} // few, so that they tie
	sameBits := func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
	memory, r := guarded(t, 4096), rand.New(rand.NewPCG(1, 2))
	for round := range 2000 {
		stride, count, offsets := 1+round%2, 1+r.IntN(40), [][]int{{0}, {0, 1}, {0, 1, 90, 91}, {0, 1, 2, 95, 96, 97}}[r.IntN(4)]
		length := (count-1)*stride + slices.Max(offsets) + 1
		from := unsafe.Slice((*float32)(unsafe.Pointer(&memory[len(memory)-4*length])), length)
		for i := range from {
			from[i] = values[r.IntN(len(values))]
		}
		if r.IntN(3) == 0 {
			from[r.IntN(length)] = float32(math.NaN())
		}
		want, wantTaps, got, taps := make([]float32, count), make([]int32, count), make([]float32, count), make([]int32, count)
		wantClean := chooseInside(simd.Pool{}, want, wantTaps, from, offsets, stride)
		clean := chooseInside(simd.Active.Pool[stride], got, taps, from, offsets, stride)
		if clean != wantClean || clean && (!slices.EqualFunc(got, want, sameBits) || !slices.Equal(taps, wantTaps)) {
			t.Fatalf("stride %d, offsets %v: %v at %v, clean %v; want %v at %v, clean %v", stride, offsets, got, taps, clean, want, wantTaps, wantClean)
		}
	}
}
