package sched

import (
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

func TestBucketsAreAveragedInTurnOnceNothingReadsThem(t *testing.T) {
	b := new(prim.Builder)
	x := b.Input(array.Spec{Type: dtype.Float32, Shape: []int{4, 4}}, prim.OnDevice)
	first, second := b.MatMul(x, x), b.MatMul(x.Permuted(1, 0), x)
	for i, v := range []prim.View{first, second, b.MatMul(first, x)} {
		b.Output(v, prim.OnDevice)
		b.Outputs[i].Bucket = []int{1, 2, 0}[i]
	}
	s := schedules(t, b, Device, "matmul", "matmul", "matmul", "average", "average")
	memory := make([]int, len(s.Buffers))
	for buffer := range memory {
		memory[buffer] = buffer
	}
	turns := SideBySide(s, s.Steps, memory, func(int) bool { return false })
	if !s.Steps[3].Writes()[0].Equal(first) || !slices.Contains(turns[3].After, 2) || !slices.Contains(turns[4].After, 3) {
		t.Errorf("got the turns %v of\n%v", turns, s)
	}
}
