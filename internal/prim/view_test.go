package prim

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gorgems/gorgems/internal/array"
)

// offsets lists where a view's elements are, in row-major order.
func offsets(v View) []int {
	all := []int{v.Offset}
	for axis, size := range v.Shape {
		var next []int
		for _, at := range all {
			for i := range size {
				next = append(next, at+i*v.Strides[axis])
			}
		}
		all = next
	}
	return all
}

// someView transposes, narrows and broadcasts a packed value.
func someView(t *rapid.T, shape []int) View {
	v := Whole(0, array.Spec{Shape: shape})
	for range rapid.IntRange(0, 3).Draw(t, "changes") {
		axis := rapid.IntRange(0, len(v.Shape)-1).Draw(t, "axis")
		switch change := rapid.IntRange(0, 2).Draw(t, "change"); {
		case change == 0 && len(v.Shape) > 1:
			v = v.Transposed()
		case change == 1:
			start := rapid.IntRange(0, v.Shape[axis]-1).Draw(t, "start")
			v = v.Narrow(axis, start, rapid.IntRange(start+1, v.Shape[axis]).Draw(t, "end"))
		default:
			v = v.Broadcast(append([]int{2}, v.Shape...))
		}
	}
	return v
}

func TestThroughReadsWhatACopyWouldGive(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	tried, expressed := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tried++
		inner := someView(t, rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 3, 4, 6}), 1, 3).Draw(t, "shape"))
		shape := rapid.Permutation(inner.Shape[max(len(inner.Shape)-4, 0):]).Draw(t, "new shape")
		outer := someView(t, append([]int{inner.Count() / array.Count(shape)}, shape...))
		through, ok := inner.Through(outer)
		if !ok {
			return
		}
		expressed++
		copied, want := offsets(inner), offsets(outer)
		for i, at := range want {
			want[i] = copied[at]
		}
		if got := offsets(through); !slices.Equal(got, want) {
			t.Fatalf("%v through %v is %v, which reads %v and not %v", inner, outer, through, got, want)
		}
	})
	if 5*expressed < tried {
		t.Errorf("only %d of %d cases were views", expressed, tried)
	}
}
