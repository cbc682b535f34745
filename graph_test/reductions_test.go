package graph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/ops"
)

var negativeZero = float32(math.Copysign(0, -1))

// reduceMatrix reduces one axis of a matrix in plain loops.
func reduceMatrix(values []float32, rows, cols, axis int, join func(a, b float64) float64, start float64) []float64 {
	results := slices.Repeat([]float64{start}, []int{cols, rows}[axis])
	for i, v := range values {
		at := []int{i % cols, i / cols}[axis]
		results[at] = join(results[at], float64(v))
	}
	return results
}

// TestReductionsOfEverySize has whole numbers, so that every order of a sum is exact. The shapes reach each way to split a reduction.
func TestReductionsOfEverySize(t *testing.T) {
	for _, shape := range [][2]int{{3, 5}, {33, 9}, {257, 70}, {1031, 1030}, {9, 9001}, {70001, 3}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			rows, cols := shape[0], shape[1]
			r, values := rand.New(rand.NewPCG(1, 2)), make([]float32, rows*cols)
			for i := range values {
				values[i] = -float32(1 + r.IntN(100))
			}
			// A NaN beats everything, and 0 beats -0 in either order.
			values[0], values[1], values[cols], values[cols+1] = negativeZero, 0, 0, negativeZero
			values[len(values)-1] = float32(math.NaN())
			everywhere(t, func(t *testing.T, d device) {
				g := G.NewGraph()
				x := variable(g, dense(values, rows, cols))
				sums, largest := G.Nodes{must(G.Sum(x, 0)), must(G.Sum(x, 1))}, G.Nodes{must(G.Max(x, 0)), must(G.Max(x, 1))}
				get(ops.Fuse(g, d.on()))
				run(t, g)
				for axis := range 2 {
					equal(t, sums[axis].Value(), reduceMatrix(values, rows, cols, axis, func(a, b float64) float64 { return a + b }, 0)...)
					equal(t, largest[axis].Value(), reduceMatrix(values, rows, cols, axis, math.Max, math.Inf(-1))...)
				}
			})
		})
	}
}

func TestTheTwoZerosTieForAnIndexButNotForAMinimum(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g, minus := G.NewGraph(), float64(negativeZero)
		x := variable(g, dense([]float64{0, minus, minus, 0}, 2, 2))
		first, last, least := must(ops.ArgMin(x, ops.Along(1))), must(ops.ArgMax(x, ops.Along(1))), must(ops.Min(x, ops.Along(1)))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		equal(t, first.Value(), 0, 0)
		equal(t, last.Value(), 0, 0)
		equal(t, least.Value(), minus, minus)
	})
}

// Equal terms round the same way each time, so the error of a plain sum grows with its length.
func TestALongSumKeepsItsDigits(t *testing.T) {
	long(t)
	const rows, cols, term = 1 << 14, 1 << 10, float32(0.1)
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, dense(slices.Repeat([]float32{term}, rows*cols), rows, cols))
		all, columns := must(ops.Sum(x)), must(ops.Sum(x, ops.Along(0)))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		tolerance := 2e-6
		if d.fake == nil && (d.Device != nil || G.CUDA) { // whose threads compensate, so that only the sum over them rounds
			tolerance = 3e-7
		}
		near(t, all.Value(), []float64{rows * cols * float64(term)}, tolerance)
		near(t, columns.Value(), slices.Repeat([]float64{rows * float64(term)}, cols), 2e-6)
	})
}

// Each thread of a GPU meets the ones first. Unless it compensates, all that follows is too small to change its total.
func TestSmallTermsAfterLargeOnesStillCount(t *testing.T) {
	long(t)
	const rows, cols, ones, small = 32, 1 << 19, 1 << 13, 0x1p-25
	row := slices.Concat(slices.Repeat([]float32{1}, ones), slices.Repeat([]float32{small}, cols-ones))
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		sums := must(ops.Sum(must(G.Abs(variable(g, dense(slices.Repeat(row, rows), rows, cols)))), ops.Along(1)))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		near(t, sums.Value(), slices.Repeat([]float64{ones + (cols-ones)*small}, rows), 3e-7)
	})
}

func TestARowDividedByItsMaximumRoundsCorrectly(t *testing.T) {
	divisors := []float32{3, 0, 1e-42, 1e-20, 1e20, 3e38, float32(math.Inf(1))}
	var values []float32
	var want []float64
	for _, divisor := range divisors {
		for _, v := range []float32{divisor, negativeZero, -1e-44, -1e-30, -0.1, -7, -1e30, float32(math.Inf(-1))} {
			values, want = append(values, v), append(want, float64(v/divisor))
		}
	}
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, dense(values, len(divisors), len(values)/len(divisors)))
		shares := must(G.BroadcastHadamardDiv(x, must(G.Max(x, 1)), nil, []byte{1}))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		equal(t, shares.Value(), want...)
	})
}
