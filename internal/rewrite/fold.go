package rewrite

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// foldSizes turns SizeOf into a constant. As a reader it would stop fusion, and pull its operand off the device.
func foldSizes(m *model) {
	for _, it := range m.items {
		if upstream.Kind(it.op) != upstream.SizeOf || it.readers == 0 || !m.eligible(it) {
			continue
		}
		of, axis := it.operands[0], upstream.Axes(it.op)[0]
		if axis >= len(of.spec.Shape) {
			continue
		}
		size := of.spec.Shape[axis]
		value, ok := map[dtype.Type]G.Value{
			dtype.Float32: G.NewF32(float32(size)), dtype.Float64: G.NewF64(float64(size)), dtype.Int: G.NewI(size),
		}[it.spec.Type]
		if ok {
			m.Swapped = append(m.Swapped, Change{it.node, "size", "now a constant"})
			it.become(upstream.ConstantOp(value), nil, "")
			of.kept = of.kept || of.readers == 0
		}
	}
}

// view returns how a node that only rearranges its first operand reads it.
func (m *model) view(it *item) (axes array.Axes, ok bool) {
	if p := node.AsPointwise(it.op); p != nil {
		return p.Axes[0], m.Fuse && p.Program.IsCopy() && !it.readsChanging()
	}
	kind := upstream.Kind(it.op)
	if kind != upstream.Repeat && kind != upstream.Reshape && kind != upstream.Transpose || !m.eligible(it) {
		return nil, false
	}
	from, shape := it.operands[0].spec.Shape, it.spec.Shape
	switch kind {
	case upstream.Reshape:
		axes, ok = array.Matched(from, shape)
		it.leftFor = "only a reshape that adds or drops sizes of 1 for pointwise readers becomes strides"
	case upstream.Transpose:
		axes, ok = array.Axes(upstream.Axes(it.op)).Through(array.Aligned(from, len(from))), true
		it.leftFor = "only Fuse turns it into strides, for pointwise readers"
	default: // Repeat also takes an axis longer than 1, and then it is no broadcast
		along := upstream.Axes(it.op)[0]
		axes, ok = array.Aligned(from, len(shape)), len(from) == 0 || len(from) == len(shape) && from[along] == 1
		it.leftFor = "only a repeat of an axis of size 1 for pointwise readers becomes strides"
	}
	return axes, ok
}

// foldViews makes pointwise nodes read through broadcasts, and under Fuse through transposes and reshapes too.
// Replace leaves those, except for the reshape inside a broadcast, because the user may hold their handles.
func foldViews(m *model) {
	type source struct {
		*item
		axes array.Axes
	}
	sources := map[*item]source{} // what each view reads in the end
	for _, it := range m.items {
		if p := node.AsPointwise(it.op); p != nil {
			operands, axes, in, changed := slices.Clone(it.operands), slices.Clone(p.Axes), []array.Spec{}, false
			for i, o := range operands {
				if s, ok := sources[o]; ok && (m.Fuse || upstream.Kind(o.op) == upstream.Repeat) {
					operands[i], axes[i], changed = s.item, axes[i].Through(s.axes), true
				}
				in = append(in, operands[i].spec)
			}
			if changed {
				op := node.NewPointwise(it.op.(*node.Op).Name(), p.Program, it.spec.Shape, in, axes)
				it.become(op, operands, "its readers use strides instead")
			}
		}
		if axes, ok := m.view(it); ok {
			s := source{it.operands[0], axes}
			inner, ok := sources[s.item]
			if ok && (m.Fuse || upstream.Kind(it.op) == upstream.Repeat && upstream.Kind(s.op) != upstream.Transpose) {
				s = source{inner.item, axes.Through(inner.axes)}
			}
			sources[it] = s
		}
	}
}
