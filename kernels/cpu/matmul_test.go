package cpu

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

var layouts = []string{"packed", "transposed", "strided"}

// laidOut returns a stack of matrices whose memory ends at a guard page.
func laidOut(t *testing.T, dt dtype.Type, values []float64, layout string, stack, rows, cols int) array.Array {
	a := array.Array{Spec: array.Spec{Type: dt, Shape: []int{stack, rows, cols}}}
	a.Strides = map[string]array.Strides{
		"packed": {rows * cols, cols, 1}, "transposed": {rows * cols, 1, rows}, "strided": {rows*(2*cols+1) + 3, 2*cols + 1, 2},
	}[layout]
	size := ((stack-1)*a.Strides[0] + (rows-1)*a.Strides[1] + (cols-1)*a.Strides[2] + 1) * dt.Size()
	memory := guarded(t, size)
	a.Data = memory[len(memory)-size:]
	for i, v := range values {
		if at := i/(rows*cols)*a.Strides[0] + i/cols%rows*a.Strides[1] + i%cols*a.Strides[2]; dt == dtype.Float32 {
			array.Elements[float32](&a)[at] = float32(v)
		} else {
			array.Elements[float64](&a)[at] = v
		}
	}
	return a
}

func randomValues(seed uint64, n int) []float64 {
	r, values := rand.New(rand.NewPCG(seed, 3)), make([]float64, n)
	for i := range values {
		values[i] = float64(float32(r.NormFloat64()))
	}
	return values
}

func multiplyWith(t *testing.T, set simd.Set, dst, a, b *array.Array, then *Epilogue) {
	p := new(product)
	p.prepare(&set, dst, a, b, then)
	if err := p.run(All, dst, then); err != nil {
		t.Fatal(err)
	}
}

func widened(t *testing.T, a *array.Array) []float64 {
	wide, err := Convert(a, dtype.Float64)
	if err != nil {
		t.Fatal(err)
	}
	return array.Elements[float64](&wide)
}

// productShapes has the stack, m, n and k of each case: edges of tiles, several layers and blocks, vectors and splits.
var productShapes = [][4]int{
	{1, 1, 1, 1}, {1, 5, 3, 2}, {3, 7, 17, 5}, {1, 13, 8, 259}, {2, 23, 41, 70}, {1, 12, 64, 33}, {1, 101, 48, 300}, {1, 3, 300, 20},
	{1, 530, 10, 9}, {2, 1, 531, 270}, {1, 67, 1, 130}, {1, 1, 1, 9001}, {2, 9, 11, 4400}, {1, 50, 70, 1},
	{1, 1, 10, 600}, {1, 30, 3, 257}, {1, 14, 3, 261}, {2, 5, 7, 514},
}

func eachProduct(t *testing.T, test func(t *testing.T, set simd.Set, dt dtype.Type, stack, m, n, k int)) {
	for _, set := range simd.Supported {
		for _, dt := range []dtype.Type{dtype.Float32, dtype.Float64} {
			for _, s := range productShapes {
				t.Run(fmt.Sprint(set.Name, "/", dt, s), func(t *testing.T) { test(t, set, dt, s[0], s[1], s[2], s[3]) })
			}
		}
	}
}

func TestProductsMatchPlainLoopsInEveryLayout(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachProduct(t, func(t *testing.T, set simd.Set, dt dtype.Type, stack, m, n, k int) {
		x, y, want := randomValues(1, stack*m*k), randomValues(2, stack*k*n), make([]float64, stack*m*n)
		for i := range want {
			for term := range k {
				want[i] += x[i/n*k+term] * y[(i/(m*n)*k+term)*n+i%n]
			}
		}
		tolerance := map[dtype.Type]float64{dtype.Float32: 3e-6, dtype.Float64: 1e-13}[dt] * math.Sqrt(float64(k))
		var first []byte
		for i := range len(layouts) * len(layouts) {
			runtime.GOMAXPROCS([]int{1, 2, 7}[(i+i/3)%3])
			a, b := laidOut(t, dt, x, layouts[i/3], stack, m, k), laidOut(t, dt, y, layouts[i%3], stack, k, n)
			dst := laidOut(t, dt, slices.Repeat([]float64{math.NaN()}, len(want)), "packed", stack, m, n)
			multiplyWith(t, set, &dst, &a, &b, nil)
			for at, got := range widened(t, &dst) {
				if !(math.Abs(got-want[at]) <= tolerance) {
					t.Fatalf("%s by %s: element %d is %v, want %v", layouts[i/3], layouts[i%3], at, got, want[at])
				}
			}
			if first == nil {
				first = dst.Data
			} else if min(m, n) > 1 && !bytes.Equal(dst.Data, first) {
				t.Errorf("%s by %s on %d threads has other bits", layouts[i/3], layouts[i%3], runtime.GOMAXPROCS(0))
			}
		}
	})
}

func TestAnEpilogueGivesWhatASeparatePassGives(t *testing.T) {
	eachProduct(t, func(t *testing.T, set simd.Set, dt dtype.Type, stack, m, n, k int) {
		a := laidOut(t, dt, randomValues(1, stack*m*k), "packed", stack, m, k)
		b := laidOut(t, dt, randomValues(2, stack*k*n), "packed", stack, k, n)
		bias := laidOut(t, dt, randomValues(3, n), "packed", 1, 1, n)
		bias.Shape, bias.Strides = []int{stack, m, n}, array.Strides{0, 0, 1}
		p, _ := expr.Formula(dt, 2, func(x []expr.Value) []expr.Value {
			return []expr.Value{x[0].Add(x[1]).Do("tanh"), x[0].Add(x[1]), x[0]}
		})
		results := func() (all []array.Array) {
			for _, layout := range layouts {
				all = append(all, laidOut(t, dt, nil, layout, stack, m, n))
			}
			return all
		}
		raw, want := laidOut(t, dt, nil, "packed", stack, m, n), results()
		multiplyWith(t, set, &raw, &a, &b, nil)
		if err := Compile(p).RunAll(All, want, []array.Array{bias, raw}); err != nil {
			t.Fatal(err)
		}
		if last := len(widened(t, &raw)) - 1; math.Abs(widened(t, &want[1])[last]-widened(t, &raw)[last]-widened(t, &bias)[last]) > 1e-4 {
			t.Fatal("the separate pass does not add the bias")
		}
		for _, memory := range [][]byte{nil, make([]byte, raw.Bytes())} {
			dst, got := array.Array{Spec: raw.Spec, Strides: raw.Strides, Data: memory}, results()
			multiplyWith(t, set, &dst, &a, &b, &Epilogue{Compile(p), got, []array.Array{bias, {Spec: raw.Spec}}, 1})
			if !slices.EqualFunc(got, want, func(x, y array.Array) bool { return bytes.Equal(x.Data, y.Data) }) {
				t.Error("the results differ")
			}
		}
	})
}
