package cpu

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cpu"
)

// fused is the views of a step that may have an epilogue: its result, its two operands, and then the epilogue's results
// and operands.
type fused struct {
	views   []view
	then    *kernels.Map
	results int // of the epilogue
	own     int // the step's result, among the epilogue's operands
}

func newFused(op prim.WithEpilogue, a, b prim.View) fused {
	result, epilogue := op.Result()
	own, m := []prim.View{result, a, b}, epilogue.Then
	if m == nil {
		return fused{views: viewsOf(own)}
	}
	return fused{viewsOf(own, m.Out, m.In), kernels.Compile(m.Program), len(m.Out), slices.IndexFunc(m.In, result.Equal)}
}

// bind returns the first three arrays, and any epilogue.
func (k *fused) bind(f *Frame) ([]array.Array, *kernels.Epilogue) {
	all := f.bind(k.views)
	if k.then == nil {
		return all, nil
	}
	f.epilogue = kernels.Epilogue{Program: k.then, Results: all[3:][:k.results], Operands: all[3+k.results:], Product: k.own}
	return all[:3], &f.epilogue
}

// convolve can run once it has packed its filters.
type convolve struct {
	fused
	op     *prim.Convolve
	packed *kernels.PackedConv
}

func (k *convolve) pack(c *Constant, filters prim.View) (_ bool, err error) {
	k.packed, err = formOf(c, filters, k.op.PackedConv, func(a *array.Array) (*kernels.PackedConv, error) {
		return kernels.PackConv(k.op.PackedConv, a)
	})
	return true, err
}

func (k *convolve) Run(f *Frame) error {
	arrays, then := k.bind(f)
	return k.packed.Run(&f.Threads, &arrays[0], &arrays[1], k.op.Positions, then)
}
