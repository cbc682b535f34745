package ops

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// outsideMode is what GridSample sees outside the images.
type outsideMode int

const (
	outsideZeros outsideMode = iota
	outsideBorder
	outsideReflection
)

// BorderPadding makes [GridSample] see the nearest element outside the images, and not zeros.
func BorderPadding() SampleOption { return func(s *sampleSettings) { s.outside = outsideBorder } }

// ReflectionPadding makes it see their mirror images there.
func ReflectionPadding() SampleOption {
	return func(s *sampleSettings) { s.outside = outsideReflection }
}

// GridSample reads images of (batch, channels, ...), which have 1 to 3 more axes, at the places of a grid. That is of (batch, ...)
// with as many more axes, and a last one with the coordinates: that along the images' last axis first. They run from -1 to 1.
func GridSample(x, grid *G.Node, opts ...SampleOption) (*G.Node, error) {
	return write("GridSample", func(v []term) term {
		s, x, grid := options(sampleSettings{taps: 2}, opts), floating(v[0]), v[1].Widen()
		sizes, batch := spatial(x), x.Shape[0]
		sameType(v[0], v[1])
		need(s.factors == nil, errs.ErrArgument, "ops.ScaleFactors is for ops.Resize")
		need(len(grid.Shape) == len(x.Shape) && grid.Shape[0] == batch && grid.Shape[len(sizes)+1] == len(sizes), errs.ErrShape,
			"the grid must have the images' rank and batch, and %d coordinates", len(sizes))
		shape, places := slices.Concat(x.Shape[:2], grid.Shape[1:len(sizes)+1]), array.Count(grid.Shape[1:len(sizes)+1])
		indices, weights := s.corners(grid.Reshape(batch*places, len(sizes)), sizes)
		byPlace := func(v term) term { return v.Permute(1, 0).Reshape(batch, places, v.Shape[0]) }
		if x = x.Reshape(batch, x.Shape[1], array.Count(sizes)); x.Shape[1] < manyChannels {
			return x.Blend(2, byPlace(indices), byPlace(weights)).Reshape(shape...).Cast(v[0].Type)
		}
		return x.Permute(0, 2, 1).Blend(1, byPlace(indices), byPlace(weights)).Permute(0, 2, 1).Reshape(shape...).Cast(v[0].Type)
	}, x, grid)
}

// manyChannels are worth putting last, so that each place reads neighbouring elements.
const manyChannels = 32

// corners returns the elements that each place is read from, and their weights, as (taps, places). One outside the images has
// a negative index.
func (s *sampleSettings) corners(grid term, sizes []int) (indices, weights term) {
	places, whole := grid.Shape[0], array.Count(sizes)
	indices, weights = grid.Int(0).Expand(1, places), grid.Num(1).Expand(1, places)
	for i, size := range sizes {
		at := grid.Narrow(1, len(sizes)-1-i, 1).Flat().Plus(1)
		if s.aligned {
			at = at.Mul(at.Num(float64(size-1) / 2))
		} else {
			at = at.Times(size).Plus(-1).Over(2)
		}
		if s.taps < 4 {
			at = s.inside(at, size)
		}
		index, weight := s.around(at, at.Positions(s.taps, at.Type).Reshape(s.taps, 1))
		if index = index.Detach(); s.taps == 4 {
			index = s.inside(index, size)
		}
		// A NaN reads the first element, with a weight of NaN.
		index = index.Within(size).Pick(index, at.Num(0)).Cast(dtype.Int64).Sub(index.Within(size).Do("or", index.Do("is_nan")).Pick(at.Int(0), at.Int(whole)))
		taps := indices.Shape[0]
		indices = indices.Reshape(taps, 1, places).Times(size).Add(index).Reshape(taps*s.taps, places)
		weights = weights.Reshape(taps, 1, places).Mul(weight).Reshape(taps*s.taps, places)
	}
	return indices, weights
}

// inside brings places into an axis of some size, unless there are zeros outside it. Its ends pass no gradient on.
func (s *sampleSettings) inside(at term, size int) term {
	if s.outside == outsideZeros {
		return at
	}
	low, span := -0.5, float64(size)
	if s.aligned {
		low, span = 0, span-1
	}
	if s.outside == outsideReflection && span > 0 {
		turned := at.Sub(at.Num(low)).Do("abs").Do("fmod", at.Num(2*span))
		at = turned.Do("lt", at.Num(span)).Pick(turned, at.Num(2*span).Sub(turned)).Add(at.Num(low))
	}
	first, last := at.Num(0), at.Num(float64(size-1))
	return at.Do("lte", first).Pick(first, at.Do("gte", last).Pick(last, at))
}
