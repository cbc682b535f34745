package cuda

import (
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Package backend/cuda compiles the sources, and runs them where there is a GPU.

func someLaunches() (all []*Launch) {
	for _, t := range []dtype.Type{dtype.Float32, dtype.Float64} {
		for _, shape := range [][]int{{1, 1}, {3, 5}, {64, 64}, {100, 4097}, {1 << 16, 1 << 16}} {
			b, spec := new(prim.Builder), array.Spec{Type: t, Shape: shape}
			x, flipped := b.Input(spec, prim.OnDevice), b.Input(array.Spec{Type: t, Shape: []int{shape[1], shape[0]}}, prim.OnDevice)
			for _, y := range []prim.View{x, flipped.Transposed(), x.Narrow(0, 0, 1).Broadcast(shape), x.Narrow(1, 0, 1).Broadcast(shape)} {
				b.Formula(func(x []expr.Value) expr.Value { return x[0].Div(x[1]) }, x, y)
			}
			b.Reduce(prim.Sum, x, []bool{true, false})
			b.Reduce(prim.Max, x, []bool{false, true})
			for _, step := range b.Steps {
				switch op := step.Op.(type) {
				case *prim.Map:
					all = append(all, Pointwise(op))
				case *prim.Reduce:
					all = append(all, Reduce(op)...)
				}
			}
		}
	}
	return all
}

func TestLaunchesOfOneKeyHaveOneSource(t *testing.T) {
	all, sources := someLaunches(), map[string]string{}
	for _, l := range all {
		if known, ok := sources[l.Key]; ok && known != l.Source() {
			t.Errorf("%s has two sources", l.Key)
		}
		sources[l.Key] = l.Source()
	}
	if len(sources) > len(all)*2/3 {
		t.Errorf("%d launches need %d kernels", len(all), len(sources))
	}
}

func TestLaunchesAreWithinCUDAsLimits(t *testing.T) {
	for _, l := range someLaunches() {
		outside := slices.ContainsFunc(l.Views, func(v Bound) bool { return v.Arg >= len(l.Args) })
		if l.Blocks < 1 || l.Blocks >= 1<<31 || l.Threads < 1 || l.Threads > 1024 || 8*len(l.Args) > 4096 || outside {
			t.Errorf("%s has %d blocks of %d threads, and %d arguments", l.Key, l.Blocks, l.Threads, len(l.Args))
		}
	}
}
