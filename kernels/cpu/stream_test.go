package cpu

import (
	"cmp"
	"math/rand/v2"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

func matrixOf(t *testing.T, r *rand.Rand, rows, cols, skipped int) array.Array {
	spec := array.Spec{Type: dtype.Float32, Shape: []int{rows, cols}}
	memory := guarded(t, spec.Bytes()+4*skipped)
	a := array.Over(spec, memory[len(memory)-spec.Bytes()-4*skipped:])
	for i := range array.Elements[float32](&a) {
		array.Elements[float32](&a)[i] = float32(r.IntN(64) - 32)
	}
	return a
}

// rowOfMatrix is too small to bypass the cache.
func rowOfMatrix(a *array.Array, row int) array.Array {
	return array.Over(array.Spec{Type: a.Type, Shape: []int{1, a.Shape[1]}}, a.Data[4*row*a.Shape[1]:])
}

func TestChainsThatBypassTheCacheGiveThePortableBits(t *testing.T) {
	p, _ := expr.Formula(dtype.Float32, 2, func(v []expr.Value) []expr.Value {
		product := v[0].Mul(v[1])
		return []expr.Value{product, product.Add(v[0]).Neg(), v[1].Sub(product)}
	})
	r := rand.New(rand.NewPCG(7, 8))
	for _, c := range []struct{ cols, skipped int }{{4096, 0}, {4096, 1}, {784, 0}, {1001, 0}} {
		rows := streamBytes/12/c.cols + 3
		operands := []array.Array{matrixOf(t, r, rows, c.cols, 0), matrixOf(t, r, rows, 1, 0)}
		operands[1].Shape, operands[1].Strides = operands[0].Shape, array.Strides{1, 0}
		var got, want []array.Array
		for range p.Results {
			got, want = append(got, matrixOf(t, r, rows, c.cols, c.skipped)), append(want, matrixOf(t, r, rows, c.cols, 0))
		}
		if err := cmp.Or(Compile(p).RunAll(All, got, operands), compile(p, simd.Supported[0]).RunAll(All, want, operands)); err != nil {
			t.Fatal(err)
		}
		for i := range got {
			if at := differ(dtype.Float32, got[i].Data, want[i].Data); at >= 0 {
				t.Errorf("%+v: result %d differs at %d", c, i, at)
			}
		}
	}
}

func TestAProductThatBypassesTheCacheGivesTheSameRows(t *testing.T) {
	const cols, depth = 3001, 5
	r, rows := rand.New(rand.NewPCG(9, 10)), streamBytes/4/cols+1
	a, b, got, want := matrixOf(t, r, rows, depth, 0), matrixOf(t, r, depth, cols, 0), matrixOf(t, r, rows, cols, 0), matrixOf(t, r, rows, cols, 0)
	err := MatMul(All, &got, &a, &b, Extras{})
	for row := range rows {
		err = cmp.Or(err, MatMul(All, new(rowOfMatrix(&want, row)), new(rowOfMatrix(&a, row)), &b, Extras{}))
	}
	if at := differ(dtype.Float32, got.Data, want.Data); err != nil || at >= 0 {
		t.Errorf("it differs at %d: %v", at, err)
	}
}
