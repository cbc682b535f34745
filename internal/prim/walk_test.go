package prim

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
)

func (w Walk) offsets() []int {
	all := []int{0}
	for _, r := range w {
		inner := slices.Clone(all)
		for i := 1; i < r.Size; i++ {
			for _, offset := range inner {
				all = append(all, offset+i*r.Stride)
			}
		}
	}
	return all
}

// shuffled reads 24 elements in some order, each of them so many times.
func shuffled(r *rand.Rand, times int) Walk {
	shapes := [][]int{{24, 1, 1}, {4, 6, 1}, {2, 3, 4}, {3, 2, 4}, {6, 2, 2}}
	v := Whole(0, array.Spec{Shape: shapes[r.IntN(len(shapes))]})
	return v.Broadcast(append([]int{times}, v.Shape...)).Permuted(r.Perm(4)...).Walk()
}

func TestAWalkThroughAnotherReadsTheSameElements(t *testing.T) {
	r, composed := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		inner, outer := shuffled(r, 1), shuffled(r, 1+r.IntN(3))
		both, ok := inner.Through(outer)
		if !ok {
			continue
		}
		want := outer.offsets()
		for i, at := range want {
			want[i] = inner.offsets()[at]
		}
		if composed++; !slices.Equal(both.offsets(), want) {
			t.Fatalf("%v through %v is not %v", inner, outer, both)
		}
	}
	if composed < 500 {
		t.Errorf("only %d were composed", composed)
	}
}
