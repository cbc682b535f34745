package loops

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
)

// offsets returns those of the destination and of the operand, in the destination's order.
func offsets(dims []int, strides []array.Strides) (all [][2]int) {
	for i := range array.Count(dims) {
		var at [2]int
		for axis := len(dims) - 1; axis >= 0; axis-- {
			at[0], at[1], i = at[0]+i%dims[axis]*strides[0][axis], at[1]+i%dims[axis]*strides[1][axis], i/dims[axis]
		}
		all = append(all, at)
	}
	slices.SortFunc(all, func(a, b [2]int) int { return a[0] - b[0] })
	return all
}

func TestANestPairsTheSameElements(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		shape, strides := make([]int, r.IntN(5)), make([]array.Strides, 2)
		for axis := range shape {
			shape[axis] = 1 + r.IntN(3)
		}
		for i := range strides {
			stride := 1
			for _, axis := range r.Perm(len(shape)) {
				strides[i][axis], stride = stride*max(1-i, min(r.IntN(4), 1)), stride*shape[axis]
			}
		}
		want, nest := offsets(shape, strides), Make(shape, slices.Clone(strides))
		if !nest.Tile() {
			nest.Lengthen()
		}
		if !slices.Equal(offsets(nest.Dims[:nest.Rank], nest.Strides), want) {
			t.Fatalf("%v with strides of %v gives %+v", shape, strides, nest)
		}
	}
}

func TestLoopsMergeWhereEveryOperandAllows(t *testing.T) {
	for want, operand := range map[int]array.Strides{1: {12, 12, 4, 1}, 2: {0, 0, 0, 1}, 3: {0, 0, 1, 0}} {
		if nest := Make([]int{2, 1, 3, 4}, []array.Strides{{12, 12, 4, 1}, operand}); nest.Rank != want {
			t.Errorf("strides of %v give %d loops", operand, nest.Rank)
		}
	}
}
