// Package cpu runs primitives on host memory, with the loops and assembly of package kernels/cpu.
package cpu

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cpu"
)

// Kernel is a primitive that is ready to run. It is immutable: all that a run changes is in its Frame.
type Kernel interface {
	Run(f *Frame) error
}

// Frame is the state of one run. Runs of any kernels can take turns in it.
type Frame struct {
	// Memory has each buffer's.
	Memory  [][]byte
	Threads kernels.Threads

	arrays    []array.Array
	bundle    kernels.Bundle
	epilogue  kernels.Epilogue
	workspace kernels.Workspace
	// panels are those that products share within a run.
	panels []*kernels.Panels
}

// bind returns the arrays of some views, until the next call. A buffer that has no memory gives one without Data.
func (f *Frame) bind(views []view) []array.Array {
	f.arrays = slices.Grow(f.arrays[:0], len(views))[:len(views)]
	for i := range views {
		v, a := &views[i], &f.arrays[i]
		rank := len(v.axes) / 2
		a.Type, a.Shape, a.Strides = v.dtype, v.axes[:rank:rank], array.Strides{}
		copy(a.Strides[:], v.axes[rank:])
		if a.Data = f.Memory[v.buffer]; a.Data != nil {
			a.Data = a.Data[v.start:v.end]
		}
	}
	return f.arrays
}

// Release lets go of the memory that the kernels have seen.
func (f *Frame) Release() { clear(f.arrays[:cap(f.arrays)]) }

// Bytes returns the size of the routines' workspace.
func (f *Frame) Bytes() int { return f.workspace.Bytes() }

// view is a prim.View in few cache lines. A function of many shapes finds none of them in the cache.
type view struct {
	dtype  dtype.Type
	buffer int32
	// start and end are in bytes.
	start, end int
	// axes has the shape, and then the strides.
	axes []int
}

func viewsOf(lists ...[]prim.View) []view {
	all, count := slices.Concat(lists...), 0
	for i := range all {
		count += 2 * len(all[i].Shape)
	}
	views, axes := make([]view, len(all)), make([]int, 0, count)
	for i := range all {
		v, first := &all[i], len(axes)
		axes = append(append(axes, v.Shape...), v.Strides[:len(v.Shape)]...)
		views[i] = view{v.Type, int32(v.Buffer), v.Offset * v.Type.Size(), v.End() * v.Type.Size(), axes[first:]}
	}
	return views
}

// Compile prepares a primitive.
func Compile(op prim.Op) Kernel {
	switch op := op.(type) {
	case *prim.Map:
		return newMap(op)
	case *prim.Reduce:
		return &reduce{op, viewsOf(op.Writes(), op.Reads())}
	case *prim.MatMul:
		return &matMul{fused: newFused(op, op.A, op.B), inOrder: op.InOrder, streams: op.Streams()}
	case *prim.Convolve:
		return &convolve{fused: newFused(op, op.Images, op.Filters), op: op}
	case *prim.Rows:
		return rows{kernels.NewRows(op)}
	case *prim.Call:
		return newCall(op)
	case *prim.Maps:
		all := make(maps, len(op.Each))
		for i, m := range op.Each {
			all[i] = newMap(m)
		}
		return all
	}
	panic(fmt.Sprintf("%T is not a primitive", op))
}

type pointwise struct {
	program *kernels.Map
	views   []view // the results, and then the operands
	results int
}

func newMap(op *prim.Map) *pointwise {
	return &pointwise{kernels.Compile(op.Program), viewsOf(op.Out, op.In), len(op.Out)}
}

func (k *pointwise) Run(f *Frame) error {
	arrays := f.bind(k.views)
	return k.program.RunAll(&f.Threads, arrays[:k.results], arrays[k.results:])
}

type maps []*pointwise

func (all maps) Run(f *Frame) error {
	for _, k := range all {
		arrays := f.bind(k.views)
		f.bundle.Add(k.program, arrays[:k.results], arrays[k.results:])
	}
	return f.bundle.RunInAnyOrder(&f.Threads)
}

type rows struct{ *kernels.Rows }

func (k rows) Run(f *Frame) error { return k.Rows.Run(&f.Threads, f.Memory) }

// call keeps a routine for each run that is under way, since one has state. The pool may hold one for each
// processor, so their memory is the frame's.
type call struct {
	routines sync.Pool
	views    []view
	results  int
}

func newCall(op *prim.Call) *call {
	return &call{sync.Pool{New: func() any { return kernels.ForCall(op) }}, viewsOf(op.Out, op.In), len(op.Out)}
}

func (k *call) Run(f *Frame) error {
	routine, arrays := k.routines.Get().(kernels.Routine), f.bind(k.views)
	defer k.routines.Put(routine)
	return routine(&f.Threads, &f.workspace, arrays[:k.results], arrays[k.results:])
}

type reduce struct {
	op    *prim.Reduce
	views []view
}

func (k *reduce) Run(f *Frame) error {
	arrays := f.bind(k.views)
	if k.op.Reduction != prim.Sum {
		return kernels.Extreme(&f.Threads, k.op.Reduction, &arrays[0], &arrays[1], k.op.Extents)
	}
	return kernels.Sum(&f.Threads, &arrays[0], &arrays[1], k.op.Extents)
}
