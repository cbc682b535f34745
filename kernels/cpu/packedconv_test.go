package cpu

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

type convCase struct {
	prim.PackedConv
	batch, channels, filters int
	size, positions          [2]int
}

// randomConv gives every other case the window of Winograd's transforms.
func randomConv(r *rand.Rand, winograd bool) (c convCase) {
	c.batch, c.channels, c.filters = 1+r.IntN(3), 1+r.IntN(20), 1+r.IntN(70)
	for i := range 2 {
		c.Kernel[i], c.Pad[i], c.Stride[i], c.Dilation[i] = 1+r.IntN(4), r.IntN(3), 1+r.IntN(2), 1+r.IntN(2)
		if winograd {
			c.Kernel[i], c.Stride[i], c.Dilation[i], c.channels = 3, 1, 1, 16+r.IntN(20)
		}
		span := (c.Kernel[i]-1)*c.Dilation[i] + 1
		c.size[i] = max(span-2*c.Pad[i], 1) + r.IntN(9)
		c.positions[i] = (c.size[i]+2*c.Pad[i]-span)/c.Stride[i] + 1
	}
	c.Planar = c.channels <= 8 && r.IntN(2) == 0
	return c
}

func (c convCase) imageShape() []int {
	if c.Planar {
		return []int{c.batch, c.channels, c.size[0], c.size[1]}
	}
	return []int{c.batch, c.size[0], c.size[1], c.channels}
}

func (c convCase) byLoops(images, filters []float64) []float64 {
	result := make([]float64, c.batch*c.positions[0]*c.positions[1]*c.filters)
	for i := range result {
		position, depth := i/c.filters, c.channels*c.Taps()
		for term, weight := range filters[i%c.filters*depth:][:depth] {
			image, channel := position/(c.positions[0]*c.positions[1]), term/c.Taps()
			y := position/c.positions[1]%c.positions[0]*c.Stride[0] + term%c.Taps()/c.Kernel[1]*c.Dilation[0] - c.Pad[0]
			x := position%c.positions[1]*c.Stride[1] + term%c.Kernel[1]*c.Dilation[1] - c.Pad[1]
			switch {
			case y < 0 || y >= c.size[0] || x < 0 || x >= c.size[1]:
			case c.Planar:
				result[i] += weight * images[((image*c.channels+channel)*c.size[0]+y)*c.size[1]+x]
			default:
				result[i] += weight * images[((image*c.size[0]+y)*c.size[1]+x)*c.channels+channel]
			}
		}
	}
	return result
}

func shaped(t *testing.T, dt dtype.Type, values []float64, shape ...int) *array.Array {
	return new(array.Over(array.Spec{Type: dt, Shape: shape}, laidOut(t, dt, values, "packed", 1, 1, array.Count(shape)).Data))
}

// withEachSet is for the kernels that take the active set.
func withEachSet(t *testing.T, test func(*testing.T)) {
	defer func(active simd.Set) { simd.Active = active }(simd.Active)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for _, simd.Active = range simd.Supported {
		t.Run(simd.Active.Name, test)
	}
}

func TestPackedConvolutionsMatchPlainLoopsOnAnyThreads(t *testing.T) {
	withEachSet(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 2))
		for round := range 60 {
			c, dt := randomConv(r, round%2 == 0), []dtype.Type{dtype.Float32, dtype.Float32, dtype.Float64}[round%3]
			x, w := randomValues(1, array.Count(c.imageShape())), randomValues(2, c.filters*c.channels*c.Taps())
			packed, err := PackConv(c.PackedConv, shaped(t, dt, w, c.filters, c.channels, c.Kernel[0], c.Kernel[1]))
			want, results := c.byLoops(x, w), [2]*array.Array{}
			for i := 0; i < len(results) && err == nil; i++ {
				results[i] = shaped(t, dt, slices.Repeat([]float64{math.NaN()}, len(want)), len(want)/c.filters, c.filters)
				err = packed.Run(&Threads{Most: 1 + 4*i}, results[i], shaped(t, dt, x, c.imageShape()...), c.positions, nil)
			}
			if err != nil || !bytes.Equal(results[0].Data, results[1].Data) {
				t.Fatalf("%+v has other bits on other threads: %v", c, err)
			}
			tolerance := map[dtype.Type]float64{dtype.Float32: 3e-6, dtype.Float64: 1e-13}[dt] * math.Sqrt(float64(c.channels*c.Taps()))
			for i, got := range widened(t, results[0]) {
				if !(math.Abs(got-want[i]) <= tolerance) {
					t.Fatalf("%+v in %v: element %d is %v, want %v", c, dt, i, got, want[i])
				}
			}
		}
	})
}

func TestPanelsAndTransposedWeightsGiveTheBitsOfAPackedProduct(t *testing.T) {
	withEachSet(t, func(t *testing.T) {
		for _, dt := range []dtype.Type{dtype.Float32, dtype.Float64} {
			for _, s := range [][3]int{{1, 37, 260}, {1, 8, 7}, {1, 70, 512}, {5, 33, 300}, {67, 130, 40}} {
				m, n, k := s[0], s[1], s[2]
				a, b, panels := shaped(t, dt, randomValues(1, m*k), m, k), shaped(t, dt, randomValues(2, k*n), k, n), new(Panels)
				byColumns := laidOut(t, dt, randomValues(2, k*n), "transposed", 1, k, n)
				byColumns.Shape, byColumns.Strides = b.Shape, array.Strides{1, k}
				want, fromPanels, fromColumns := shaped(t, dt, nil, m, n), shaped(t, dt, nil, m, n), shaped(t, dt, nil, m, n)
				err := errors.Join(panels.Fill(All, &byColumns), MatMul(All, want, a, b, Extras{}),
					MatMul(All, fromPanels, a, b, Extras{Panels: panels}), MatMul(All, fromColumns, a, &byColumns, Extras{InOrder: true}))
				if err != nil || !bytes.Equal(fromPanels.Data, want.Data) || !bytes.Equal(fromColumns.Data, want.Data) {
					t.Errorf("%v in %v differs: %v", s, dt, err)
				}
			}
		}
	})
}
