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
		s, err := windowOptions(in, window, window, opts, "CeilMode")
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
	return nil
}

func (c construction) maxPool(sweep lower.Sweep, x *G.Node, shape []int) *G.Node {
	return c.add(lower.Result{Of: lower.MaxPool{Sweep: sweep}}, shape, x)
}

// AvgPool is [MaxPool] with the mean of each window, in which the padding counts as zeros.
func AvgPool(x *G.Node, window []int, opts ...WindowOption) (*G.Node, error) {
	return write("AvgPool", func(v []term) term {
		s, x := lower.Must(windowOptions(v[0].Spec, window, window, opts, "CeilMode", "ExcludePadding")), v[0].Widen()
		lower.Check(s.checkPool())
		var windows, divisors []term
		for i, size := range spatial(x) {
			count := lower.Must(s.sweep(x.Type, [4]int{1, 1, size, 1}, i, -1)).Positions()[0]
			starts := x.Positions(count, dtype.Int64).Reshape(count, 1).Times(s.stride[i]).Plus(-s.pad[i])
			at := starts.Add(x.Positions(s.kernel[i], dtype.Int64).Times(s.dilation[i]))
			counts := at.Do("lt", x.Int(size+s.pad[i]))
			if slices.Contains(s.given, "ExcludePadding") {
				counts = at.Within(size)
			}
			windows, divisors = append(windows, at.Within(size).Pick(at, x.Int(-1))), append(divisors, counts.Widen().Sum(1))
		}
		return average(x, windows, divisors).Cast(v[0].Type)
	}, x)
}

// average takes, for each axis of images, a row of indices for each mean and a column of divisors. A negative index stands for none.
// Small windows take one pass, and others one for each axis.
func average(x term, windows, divisors []term) term {
	const fewTaps = 9
	if len(windows) == 2 && windows[0].Shape[1]*windows[1].Shape[1] <= fewTaps {
		down, across := pairedWith(windows[0], windows[1])
		at := down.Do("min", across).Do("lt", x.Int(0)).Pick(x.Int(-1), down.Times(x.Shape[3]).Add(across))
		count := divisors[0].Mul(divisors[1].Flat())
		planes := x.Reshape(x.Shape[0], x.Shape[1], x.Shape[2]*x.Shape[3])
		return average(planes, []term{joined(at)}, []term{count.Reshape(count.Count(), 1)}).Reshape(x.Shape[0], x.Shape[1], count.Shape[0], count.Shape[1])
	}
	for i, at := range windows {
		x = x.Blend(2+i, at, x.Num(1).Div(divisors[i].Cast(x.Type)))
	}
	return x
}

// pairedWith gives two matrices of (results, taps) the shapes that broadcast to (results, results, taps, taps).
func pairedWith(first, second term) (_, _ term) {
	return first.Reshape(first.Shape[0], 1, first.Shape[1], 1), second.Reshape(second.Shape[0], 1, second.Shape[1])
}

// joined makes one matrix of (results, taps) of such a pair.
func joined(pair term) term {
	return pair.Reshape(pair.Shape[0]*pair.Shape[1], pair.Shape[2]*pair.Shape[3])
}

// AdaptiveAvgPool averages images of (batch, channels, ...), which have 1 to 3 more axes, down or up to one size for all
// those, or one for each. Of n results along an axis, the i-th is the mean from ⌊i × size / n⌋ up to ⌈(i+1) × size / n⌉.
func AdaptiveAvgPool(x *G.Node, sizes ...int) (*G.Node, error) {
	return write("AdaptiveAvgPool", func(v []term) term {
		x, sizes := v[0], adaptedSizes(v[0], sizes)
		if array.Count(sizes) == 1 {
			along := append([]bool{false, false}, slices.Repeat([]bool{true}, len(sizes))...)
			return lower.Apply(&lower.Mean{Along: along}, array.Spec{Type: x.Type, Shape: prim.Reduced(x.Shape, along)}, x)
		}
		var windows, divisors []term
		for i, count := range sizes {
			at, end := adaptiveWindows(x, 2+i, count)
			windows, divisors = append(windows, at.Do("lt", end).Pick(at, x.Int(-1))), append(divisors, end.Sub(at.Narrow(1, 0, 1)))
		}
		return average(x.Widen(), windows, divisors).Cast(x.Type)
	}, x)
}

// AdaptiveMaxPool is [AdaptiveAvgPool] with the largest element of each window. The first of several gets the gradient.
func AdaptiveMaxPool(x *G.Node, sizes ...int) (*G.Node, error) {
	return write("AdaptiveMaxPool", func(v []term) term {
		x, sizes := v[0], adaptedSizes(v[0], sizes)
		if window, stride := evenWindows(x, sizes); window != nil && x.Count() > 0 {
			s := lower.Must(windowOptions(x.Spec, window, stride, nil))
			pool := lower.MaxPool{Sweep: lower.Must(s.planes(x.Spec, x.Shape[0], x.Shape[1]))}
			return lower.Apply(lower.Result{Of: pool}, array.Spec{Type: x.Type, Shape: slices.Concat(x.Shape[:2], sizes)}, x)
		}
		return largestAlongEach(x.Detach(), sizes).WithGradientOf(firstLargest(x, sizes))
	}, x)
}

// evenWindows returns nil unless the adaptive windows of one or two axes are those of a plain pool with small strides, which is faster.
func evenWindows(x term, counts []int) (window, stride []int) {
	const longestStride = 2
	for i, count := range counts {
		size := x.Shape[2+i]
		if i == 2 || size < count || size%count > 1 || size/count > longestStride {
			return nil, nil
		}
		window, stride = append(window, (size+count-1)/count), append(stride, size/count)
	}
	return window, stride
}

// coveringWindows is adaptiveWindows, but the short ones repeat their last index.
func coveringWindows(x term, axis, count int) term {
	at, end := adaptiveWindows(x, axis, count)
	return at.Do("min", end.Plus(-1))
}

// largestAlongEach takes one axis after the other.
func largestAlongEach(x term, sizes []int) term {
	images := x.Widen()
	for i, count := range sizes {
		images = images.LargestOf(2+i, coveringWindows(x, 2+i, count))
	}
	return images.Cast(x.Type)
}

// firstLargest gathers the whole windows, and picks an element from each.
func firstLargest(x term, sizes []int) term {
	planes, indices := x.Shape[0]*x.Shape[1], x.Int(0).Reshape(1, 1)
	for i, count := range sizes {
		outer, inner := pairedWith(indices, coveringWindows(x, 2+i, count))
		indices = joined(outer.Times(x.Shape[2+i]).Add(inner))
	}
	rows := x.Reshape(planes, array.Count(x.Shape[2:])).Gather(1, indices).Reshape(planes*indices.Shape[0], indices.Shape[1])
	return rows.Take(1, rows.Widen().ArgMax(false, 1)).Reshape(slices.Concat(x.Shape[:2], sizes)...)
}

func adaptedSizes(x term, given []int) []int {
	lower.Check(lower.Floats(x.Spec))
	return lower.Must(perAxis("size", given, len(spatial(x)), 1))
}

// adaptiveWindows returns a row of indices for each, as long as the longest, and a column of their ends.
func adaptiveWindows(x term, axis, count int) (indices, ends term) {
	size, longest := x.Shape[axis], 0
	for i := range count {
		longest = max(longest, ((i+1)*size+count-1)/count-i*size/count)
	}
	scaled := x.Positions(count, dtype.Int64).Reshape(count, 1).Times(size)
	return scaled.Do("trunc_div", x.Int(count)).Add(x.Positions(longest, dtype.Int64)), scaled.Plus(size+count-1).Do("trunc_div", x.Int(count))
}
