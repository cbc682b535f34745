package fake

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend/cpu"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// onHost returns a kernel for any primitive of a device. What the CPU lacks goes by way of packed copies in wider types.
func onHost(op prim.Op) cpu.Kernel {
	switch op := op.(type) {
	case *prim.Call:
		if _, gathers := op.Routine.(prim.Gather); !gathers {
			return plainCall(op)
		}
	case *prim.MatMul:
		if op.A.Type.IsHalf() {
			return plainProduct(op)
		}
	case *prim.Columns:
		return plainColumns(op)
	}
	return cpu.Compile(op)
}

// detour is primitives that have buffers of their own, which come after those of the step that they stand for.
type detour struct {
	first   int
	buffers []array.Spec
	kernels []cpu.Kernel
}

func newDetour(op prim.Op, unlisted ...prim.View) *detour {
	last := slices.MaxFunc(append(slices.Concat(op.Reads(), op.Writes()), unlisted...), func(a, b prim.View) int { return cmp.Compare(a.Buffer, b.Buffer) })
	return &detour{first: int(last.Buffer) + 1}
}

func (d *detour) add(op prim.Op) { d.kernels = append(d.kernels, cpu.Compile(op)) }

// like returns a packed buffer for the elements of v, in the type that the CPU's routines have for them.
func (d *detour) like(v prim.View) prim.View {
	spec := array.Spec{Type: v.Type.Work(), Shape: v.Shape}
	if v.Type == dtype.Uint8 { // the taps of a pool
		spec.Type = dtype.Int32
	}
	d.buffers = append(d.buffers, spec)
	return prim.Whole(prim.Buffer(d.first+len(d.buffers)-1), spec)
}

func (d *detour) copy(to, from prim.View) prim.View {
	d.add(&prim.Map{Program: expr.Convert(from.Type, to.Type), In: []prim.View{from}, Out: []prim.View{to}})
	return to
}

func (d *detour) widened(v prim.View) prim.View { return d.copy(d.like(v), v) }

func (d *detour) Run(f *cpu.Frame) (err error) {
	f.Memory = slices.Clip(f.Memory[:d.first])
	for _, spec := range d.buffers {
		f.Memory = append(f.Memory, make([]byte, spec.Bytes()))
	}
	for i := 0; i < len(d.kernels) && err == nil; i++ {
		err = d.kernels[i].Run(f)
	}
	return err
}

func plainCall(op *prim.Call) *detour {
	d, plain := newDetour(op), &prim.Call{Routine: op.Routine}
	for _, v := range op.In {
		plain.In = append(plain.In, d.widened(v))
	}
	for _, v := range op.Out {
		plain.Out = append(plain.Out, d.like(v))
	}
	d.add(plain)
	for i, v := range op.Out {
		d.copy(v, plain.Out[i])
	}
	return d
}

func plainProduct(op *prim.MatMul) *detour {
	d := newDetour(op, op.Out)
	plain := &prim.MatMul{A: d.widened(op.A), B: d.widened(op.B), Out: op.Out, Epilogue: op.Epilogue}
	if !op.Out.Type.IsHalf() {
		d.add(plain)
		return d
	}
	plain.Out = d.like(op.Out)
	d.add(plain)
	for _, bias := range op.Bias {
		sum, _ := expr.Formula(dtype.Float32, 2, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Add(x[1])} })
		d.add(&prim.Map{Program: sum, In: []prim.View{plain.Out, d.widened(bias).Broadcast(op.Out.Shape)}, Out: []prim.View{plain.Out}})
	}
	d.copy(op.Out, plain.Out)
	return d
}

func plainColumns(op *prim.Columns) *detour {
	d, m := newDetour(op), &prim.Map{Program: op.Map.Program, In: op.Map.In, Out: slices.Clone(op.Map.Out)}
	for i := range op.Sums {
		m.Out[i] = d.like(m.Out[i])
	}
	d.add(m)
	for i, sum := range op.Sums {
		d.add(&prim.Reduce{Reduction: prim.Sum, Extents: prim.ExtentsAlong(m.Shape(), 0), In: m.Out[i], Out: sum})
	}
	return d
}
