package ops

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Reshape returns x's elements in row-major order, in a new shape. One size may be -1, and is then worked out.
// Like the other views it moves no data in a fused graph.
func Reshape(x *G.Node, shape ...int) (*G.Node, error) {
	return construct("Reshape", "reshape", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		shape, err := array.ViewShape(specOf(x).Shape, shape)
		if err != nil {
			return nil, err
		}
		return c.reshape(x, shape...), nil
	})
}

// Permute returns the view whose i-th axis is x's axes[i]-th.
func Permute(x *G.Node, axes ...int) (*G.Node, error) {
	return construct("Permute", "permute", G.Nodes{x}, nil, func(c construction) (_ *G.Node, err error) {
		s, order := specOf(x), make([]int, len(axes))
		for i, axis := range axes {
			if order[i], err = lower.AxisOf(s, axis); err != nil {
				return nil, err
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(order)), prim.InOrder(len(s.Shape))) {
			return nil, errs.New(errs.ErrShape, "the axes %v do not name each of %v once", axes, s)
		}
		return c.permute(x, order...), nil
	})
}

// Narrow returns so many indices along an axis, from start on. A negative start counts from the end. The axis stays,
// even with one index.
func Narrow(x *G.Node, axis, start, length int) (*G.Node, error) {
	return construct("Narrow", "narrow", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		s, first := specOf(x), start
		axis, err := lower.AxisOf(s, axis)
		if err != nil {
			return nil, err
		}
		if first < 0 {
			first += s.Shape[axis]
		}
		if first < 0 || length < 0 || length > s.Shape[axis]-first {
			return nil, errs.New(errs.ErrShape, "axis %d of %v has no %d indices from %d on", axis, s, length, start)
		}
		return c.narrow(x, axis, first, length), nil
	})
}

func (c construction) narrow(x *G.Node, axis, start, length int) *G.Node {
	out := specOf(x).Clone()
	out.Shape[axis] = length
	return c.add(lower.Cut{Range: lower.Range{Axis: axis, Start: start, Count: length, Step: 1}}, out.Shape, x)
}

// Split cuts x along an axis. With one size the parts all have that, but for a shorter last one. Several sizes must add up
// to the axis, and one of them may be -1.
func Split(x *G.Node, axis int, sizes ...int) (G.Nodes, error) {
	return construct("Split", "split", G.Nodes{x}, nil, func(c construction) (parts G.Nodes, err error) {
		s, start := specOf(x), 0
		if axis, err = lower.AxisOf(s, axis); err != nil {
			return nil, err
		}
		lengths, ok := partsOf(s.Shape[axis], sizes)
		if !ok {
			return nil, errs.New(errs.ErrShape, "axis %d of %v cannot be cut into parts of %v", axis, s, sizes)
		}
		for _, length := range lengths {
			parts, start = append(parts, c.narrow(x, axis, start, length)), start+length
		}
		return parts, nil
	})
}

func partsOf(whole int, sizes []int) (lengths []int, ok bool) {
	if len(sizes) == 1 && sizes[0] > 0 {
		for ; whole > sizes[0]; whole -= sizes[0] {
			lengths = append(lengths, sizes[0])
		}
		return append(lengths, whole), true
	}
	lengths = slices.Clone(sizes)
	free := slices.Index(lengths, -1)
	for i, size := range sizes {
		if i != free && (size < 0 || size > whole) {
			return nil, false
		}
		whole -= max(size, 0)
	}
	if free >= 0 {
		lengths[free], whole = whole, 0
	}
	return lengths, whole == 0 && len(lengths) > 0
}
