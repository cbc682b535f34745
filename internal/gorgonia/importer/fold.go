package importer

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// foldSizes turns SizeOf into a constant. As a reader it would stop fusion, and pull its operand off the device.
func foldSizes(m *model) {
	for _, it := range m.items {
		if it.kind != private.SizeOf || it.readers == 0 || !m.eligible(it) {
			continue
		}
		of := it.operands[0]
		op, err := private.Describe[private.SizeOp](it.op)
		if err != nil || op.Axis >= len(of.spec.Shape) {
			continue
		}
		size := of.spec.Shape[op.Axis]
		value, ok := map[dtype.Type]G.Value{
			dtype.Float32: G.NewF32(float32(size)), dtype.Float64: G.NewF64(float64(size)), dtype.Int: G.NewI(size),
		}[it.spec.Type]
		if ok {
			m.Swapped = append(m.Swapped, Change{it.node, "size", "now a constant"})
			it.become(private.ConstantOp(value), nil, "")
			of.kept = of.kept || of.readers == 0
		}
	}
}

// source is what a broadcast reads in the end, and how.
type source struct {
	*item
	axes array.Axes
}

// foldBroadcasts makes pointwise nodes read through broadcasts, and through the reshapes inside them. Otherwise a node
// that runs on its own would read a full copy.
func foldBroadcasts(m *model) {
	sources := map[*item]source{}
	for _, it := range m.items {
		if vm.AsPointwise(it.op) != nil {
			it.readThrough(sources)
		}
		kind := it.kind
		if kind != private.Repeat && kind != private.Reshape || !m.eligible(it) {
			continue
		}
		if axes, err := rearranges(it.builtin()); err == nil {
			s := source{it.operands[0], axes}
			if inner, ok := sources[s.item]; ok && kind == private.Repeat {
				s = source{inner.item, axes.Through(inner.axes)}
			}
			sources[it] = s
		}
	}
}

func (it *item) readThrough(sources map[*item]source) {
	isBroadcast := func(o *item) bool { return o.kind == private.Repeat && sources[o].item != nil }
	if !slices.ContainsFunc(it.operands, isBroadcast) {
		return
	}
	p := vm.AsPointwise(it.op)
	operands, axes, in := slices.Clone(it.operands), slices.Clone(p.Axes), []array.Spec{}
	for i, o := range operands {
		if s := sources[o]; isBroadcast(o) {
			operands[i], axes[i] = s.item, axes[i].Through(s.axes)
		}
		in = append(in, operands[i].spec)
	}
	op := lower.NewPointwise(it.op.(*vm.Op).Name, p.Program, it.spec.Shape, in, axes)
	it.become(vm.New(op), operands, "its readers use strides instead")
}

// foldTransposes makes a product read the operand of a transposed factor, where it would otherwise need a copy: if the
// other factor is a vector, or in a Function, whose weights may be packed.
func foldTransposes(m *model) {
	for _, it := range m.items {
		op, ours := it.op.(*vm.Op)
		if !ours {
			continue
		}
		r, multiplies := op.Rule.(lower.Product)
		if !multiplies || r.Batch != 1 || r.K == 1 || r.M > 1 && r.N > 1 && !m.exporting {
			continue
		}
		operands := slices.Clone(it.operands)
		if r.M > 1 && operands[0].isTranspose() {
			operands[0], r.TransA = operands[0].operands[0], !r.TransA
		}
		if r.N > 1 && operands[1].isTranspose() {
			operands[1], r.TransB = operands[1].operands[0], !r.TransB
		}
		if !slices.Equal(operands, it.operands) {
			folded := &lower.Op{Name: op.Name, Rule: r, In: []array.Spec{operands[0].spec, operands[1].spec}, Out: op.Out}
			it.become(vm.New(folded), operands, "its readers use strides instead")
		}
	}
}

// isTranspose reports whether an item of ours gives that of a matrix.
func (it *item) isTranspose() bool {
	p := vm.AsPointwise(it.op)
	return p != nil && p.Program.IsCopy() && len(it.operands[0].spec.Shape) == 2 && slices.Equal(p.Axes[0], array.Axes{1, 0})
}
