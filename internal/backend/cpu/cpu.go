// Package cpu runs primitives on host memory, with the loops and assembly of package kernels.
package cpu

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels"
)

// Kernel is a primitive that is ready to run. It is not safe for concurrent use.
type Kernel interface {
	// Run takes each buffer's memory.
	Run(memory [][]byte) error
}

// CompileAll prepares primitives that run in this order.
func CompileAll(steps []prim.Step) []Kernel {
	const fewestUses, mostRows = 3, 256 // below and above which packing once does not pay for its memory
	all, sharing := make([]Kernel, len(steps)), map[string][]*matMul{}
	for i, step := range steps {
		all[i] = Compile(step.Op)
		if m, ok := step.Op.(*prim.MatMul); ok && len(m.Out.Shape) == 2 && min(m.Out.Shape[0], m.Out.Shape[1]) > 1 && m.Out.Shape[0] <= mostRows {
			sharing[m.B.String()] = append(sharing[m.B.String()], all[i].(*matMul))
		}
	}
	for _, products := range sharing {
		if len(products) >= fewestUses {
			products[0].panels, products[0].packs = new(kernels.Panels), true
		}
		for _, k := range products {
			k.panels = products[0].panels
		}
	}
	return all
}

// Compile prepares a primitive.
func Compile(op prim.Op) Kernel {
	switch op := op.(type) {
	case *prim.Map:
		return newMap(op)
	case *prim.Reduce:
		return &reduce{op: op}
	case *prim.MatMul:
		return newMatMul(op)
	case *prim.Rows:
		return kernels.NewRows(op)
	case *prim.Call:
		return &call{kernels.ForCall(op), newBound(op.Out...), newBound(op.In...)}
	case *prim.Maps:
		all := &maps{program: kernels.ForCPU(op.Each[0].Program)}
		for _, m := range op.Each {
			all.out, all.in = append(all.out, newBound(m.Out...)), append(all.in, newBound(m.In...))
		}
		return all
	}
	panic(fmt.Sprintf("%T is not a primitive", op))
}

// bound is views, and room for their arrays. Those are there only during a run, so that a kernel keeps no memory alive.
type bound struct {
	views  []prim.View
	arrays []array.Array
}

func newBound(views ...prim.View) bound { return bound{views, make([]array.Array, len(views))} }

// bind leaves a buffer that has no memory without Data.
func (b bound) bind(memory [][]byte) []array.Array {
	for i := range b.views {
		if v := &b.views[i]; memory[v.Buffer] == nil {
			b.arrays[i] = array.Array{Spec: v.Spec, Strides: v.Strides}
		} else {
			b.arrays[i] = v.In(memory[v.Buffer])
		}
	}
	return b.arrays
}

func (b bound) release() { clear(b.arrays) }

type maps struct {
	program *kernels.CPU
	out, in []bound
	bundle  kernels.Bundle
}

func (k *maps) Run(memory [][]byte) error {
	for i := range k.out {
		k.bundle.Add(k.program, k.out[i].bind(memory), k.in[i].bind(memory))
		k.out[i].release()
		k.in[i].release()
	}
	return k.bundle.Run()
}

// call is a Map or a Call.
type call struct {
	run     kernels.Routine
	out, in bound
}

func newMap(op *prim.Map) *call {
	return &call{kernels.ForCPU(op.Program).RunAll, newBound(op.Out...), newBound(op.In...)}
}

func (k *call) Run(memory [][]byte) error {
	defer k.out.release()
	defer k.in.release()
	return k.run(k.out.bind(memory), k.in.bind(memory))
}

type reduce struct {
	op      *prim.Reduce
	out, in array.Array
}

func (k *reduce) Run(memory [][]byte) error {
	k.out, k.in = k.op.Out.In(memory[k.op.Out.Buffer]), k.op.In.In(memory[k.op.In.Buffer])
	defer func() { k.out.Data, k.in.Data = nil, nil }()
	if k.op.Fold == prim.Max {
		return kernels.Max(&k.out, &k.in, k.op.Extents)
	}
	return kernels.Sum(&k.out, &k.in, k.op.Extents)
}

type matMul struct {
	matrices bound
	then     *call
	epilogue *kernels.Epilogue
	// panels are shared by the products that have the same second operand. The first of them packs it.
	panels *kernels.Panels
	packs  bool
}

func newMatMul(op *prim.MatMul) *matMul {
	k := &matMul{matrices: newBound(op.Out, op.A, op.B)}
	if op.Then != nil {
		k.then = newMap(op.Then)
		k.epilogue = &kernels.Epilogue{
			Program: kernels.ForCPU(op.Then.Program), Results: k.then.out.arrays, Operands: k.then.in.arrays,
			Product: slices.IndexFunc(op.Then.In, op.Out.Equal),
		}
	}
	return k
}

func (k *matMul) Run(memory [][]byte) error {
	if k.then != nil {
		k.then.out.bind(memory)
		k.then.in.bind(memory)
		defer k.then.out.release()
		defer k.then.in.release()
	}
	defer k.matrices.release()
	m := k.matrices.bind(memory)
	for i := 1; i < len(m) && m[i].Type.IsHalf(); i++ {
		var err error
		if m[i], err = kernels.Convert(&m[i], m[0].Type); err != nil {
			return err
		}
	}
	if k.packs {
		if err := k.panels.Fill(&m[2]); err != nil {
			return err
		}
	}
	return kernels.MatMulPacked(&m[0], &m[1], &m[2], k.panels, k.epilogue)
}
