package ops

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// MaxPool gives the largest element in each window of images of (batch, channels, ...), which have 1 to 3 more axes. The
// window has one size for all those, or one for each. The first of several largest elements gets the gradient.
func MaxPool(x *G.Node, window []int, opts ...WindowOption) (*G.Node, error) {
	return construct("MaxPool", "max_pool", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		in := specOf(x)
		s, err := windowOptions(in, window, window, opts)
		if err = cmp.Or(err, s.checkPool()); err != nil {
			return nil, err
		}
		leading := in.Shape[:max(len(s.kernel), 2)] // a volume is pooled slice by slice, and then along its depth
		sweep, err := s.planes(in, leading[0], array.Count(leading[1:]))
		shape := slices.Concat(leading, sweep.Positions()[max(2-len(s.kernel), 0):])
		switch {
		case err != nil:
			return nil, err
		case len(leading) == 2:
			return c.maxPool(sweep, x, shape), nil
		}
		deep, err := s.sweep(in.Type, [4]int{shape[0], shape[1], shape[2], shape[3] * shape[4]}, 0, -1)
		if err != nil {
			return nil, err
		}
		return c.maxPool(deep, c.maxPool(sweep, x, shape), slices.Concat(shape[:2], deep.Positions()[:1], shape[3:])), nil
	})
}

func (s *windowSettings) checkPool() error {
	for i := 0; i < len(s.pad) && i < len(s.kernel); i++ {
		if 2*s.pad[i] > s.kernel[i] {
			return errs.New(errs.ErrArgument, "a padding of %v is more than half of a window of %v", s.pad, s.kernel)
		}
	}
	if s.groups != 1 {
		return errs.New(errs.ErrArgument, "ops.Groups is for convolutions")
	}
	return nil
}

func (c construction) maxPool(sweep lower.Sweep, x *G.Node, shape []int) *G.Node {
	return c.add(lower.Result{Of: lower.MaxPool{Sweep: sweep}}, shape, x)
}

// AdaptiveAvgPool averages images of (batch, channels, ...), which have 1 to 3 more axes, down or up to one size for all
// those, or one for each. Of n results along an axis, the i-th is the mean from ⌊i × size / n⌋ up to ⌈(i+1) × size / n⌉.
func AdaptiveAvgPool(x *G.Node, sizes ...int) (*G.Node, error) {
	return construct("AdaptiveAvgPool", "adaptive_avg_pool", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		in := specOf(x)
		axes, err := imageAxes(in)
		if err == nil {
			sizes, err = perAxis("size", sizes, axes, 1)
		}
		if err != nil {
			return nil, err
		}
		shape := slices.Concat(in.Shape[:2], sizes)
		if err = array.CheckShape(shape); err != nil || array.Count(in.Shape[2:]) == 0 {
			return nil, cmp.Or(err, errs.New(errs.ErrShape, "images of %v are empty", in))
		}
		if array.Count(sizes) == 1 {
			return c.add(&lower.Mean{Along: append([]bool{false, false}, slices.Repeat([]bool{true}, axes)...)}, shape, x), nil
		}
		y := c.cast(x, in.Type.Work())
		for axis, size := range sizes {
			y = c.averageAlong(y, 2+axis, size)
		}
		return c.cast(y, in.Type), nil
	})
}

// averageAlong gathers the windows if they are not simply equal parts. The short ones are filled up with zeros.
func (c construction) averageAlong(x *G.Node, axis, count int) *G.Node {
	in := specOf(x)
	e, shape, along := prim.ExtentsAlong(in.Shape, axis), slices.Clone(in.Shape), []bool{false, false, true, false}
	if shape[axis] = count; e.Length%count == 0 {
		return c.add(&lower.Mean{Along: along}, shape, c.reshape(x, e.Outer, count, e.Length/count, e.Inner))
	}
	longest := e.Length/count + 2
	indices, lengths := slices.Repeat([]int{e.Length}, count*longest), make([]float64, count)
	for i := range count {
		first, end := i*e.Length/count, ((i+1)*e.Length+count-1)/count
		for j := first; j < end; j++ {
			indices[i*longest+j-first] = j
		}
		lengths[i] = float64(end - first)
	}
	padded := c.add(lower.Pad{Range: lower.Range{Axis: 1, Count: e.Length, Step: 1}}, []int{e.Outer, e.Length + 1, e.Inner}, c.reshape(x, e.Outer, e.Length, e.Inner))
	e.Length++
	windows := c.add(lower.Gather{Extents: e}, []int{e.Outer, count, longest, e.Inner}, padded, table(c, indices, dtype.Int))
	sums := c.add(&lower.Reduction{Kind: prim.Sum, Along: along}, []int{e.Outer, count, e.Inner}, windows)
	return c.reshape(c.binary("div", sums, c.reshape(table(c, lengths, in.Type), count, 1)), shape...)
}
