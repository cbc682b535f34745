package ops

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// SampleOption is an option of [Resize] and [GridSample].
type SampleOption func(*sampleSettings)

type sampleSettings struct {
	taps             int // along each axis
	centred, aligned bool
	factors          []float64
	outside          outsideMode
}

// Nearest takes one element, as [Resize] does by default. There it is the one at ⌊i × scale⌋.
func Nearest() SampleOption { return func(s *sampleSettings) { s.taps, s.centred = 1, false } }

// NearestExact makes [Resize] take the element at ⌊(i + ½) × scale⌋.
func NearestExact() SampleOption { return func(s *sampleSettings) { s.taps, s.centred = 1, true } }

// Linearly interpolates between two elements along each axis, as [GridSample] does by default.
func Linearly() SampleOption { return func(s *sampleSettings) { s.taps = 2 } }

// Cubically interpolates among four elements along each axis, by Keys's kernel with a of -0.75.
func Cubically() SampleOption { return func(s *sampleSettings) { s.taps = 4 } }

// AlignCorners takes the centres of the first and the last element for the ends of an axis, and not their outer edges.
func AlignCorners() SampleOption { return func(s *sampleSettings) { s.aligned = true } }

// ScaleFactors stand for the sizes of [Resize], which are then those of x times these, rounded down. There is one for all axes,
// or one for each.
func ScaleFactors(factors ...float64) SampleOption {
	return func(s *sampleSettings) { s.factors = factors }
}

// Resize gives images of (batch, channels, ...), which have 1 to 3 more axes, one new size for all those, or one for each.
// It is PyTorch's interpolate. Only [Nearest] and [NearestExact] take bools and integers.
func Resize(x *G.Node, sizes []int, opts ...SampleOption) (*G.Node, error) {
	return write("Resize", func(v []term) term {
		s, x := options(sampleSettings{taps: 1}, opts), v[0]
		need(s.outside == outsideZeros, errs.ErrArgument, "padding is for ops.GridSample")
		need(s.taps > 1 || !s.aligned, errs.ErrArgument, "ops.AlignCorners needs ops.Linearly or ops.Cubically")
		sizes, scales := s.resized(x, sizes)
		if s.taps == 1 {
			return s.nearest(x, sizes, scales)
		}
		x = floating(x)
		for _, i := range passes(x, sizes) {
			x = s.interpolate(x, 2+i, sizes[i], scales[i])
		}
		return x.Cast(v[0].Type)
	}, x)
}

// spatial returns the sizes of images after the batch and the channels.
func spatial(x term) []int {
	lower.Must(imageAxes(array.Spec{Type: dtype.Float32, Shape: x.Shape}))
	need(array.Count(x.Shape[2:]) > 0, errs.ErrShape, "the images are empty")
	return x.Shape[2:]
}

// resized returns the new sizes, and how many old elements there are to a new one.
func (s *sampleSettings) resized(x term, given []int) (sizes []int, scales []float64) {
	old := spatial(x)
	need(len(given) == 0 != (len(s.factors) == 0), errs.ErrArgument, "it takes either sizes or ops.ScaleFactors")
	need(len(s.factors) < 2 || len(s.factors) == len(old), errs.ErrArgument, "there must be 1 or %d scale factors", len(old))
	for i := 0; i < len(old) && len(s.factors) > 0; i++ {
		factor := s.factors[i%len(s.factors)]
		need(factor > 0 && factor <= math.MaxInt32/float64(old[i]), errs.ErrArgument, "a scale factor is %v", factor)
		given, scales = append(slices.Clip(given), int(float64(old[i])*factor)), append(scales, 1/factor)
	}
	sizes = lower.Must(perAxis("size", given, len(old), 1))
	for i := len(scales); i < len(old); i++ {
		scales = append(scales, float64(old[i])/float64(sizes[i]))
	}
	return sizes, scales
}

// passes returns the order in which to resize the axes. The last is the slowest to go along, so it comes when the images are smallest.
func passes(x term, sizes []int) []int {
	order := []int{0, 1, 2}[:len(sizes)]
	if array.Count(sizes) > array.Count(x.Shape[2:]) {
		slices.Reverse(order)
	}
	return order
}

// nearest rounds in float32, as PyTorch does.
func (s *sampleSettings) nearest(x term, sizes []int, scales []float64) term {
	from := map[int]term{}
	for i, size := range sizes {
		at := x.Positions(size, dtype.Float32)
		if s.centred {
			at = at.Add(at.Num(0.5))
		}
		from[2+i] = at.Mul(at.Num(scales[i])).Cast(dtype.Int64).Do("min", x.Int(x.Shape[2+i]-1))
	}
	return x.Reindex(from)
}

func (s *sampleSettings) interpolate(x term, axis, size int, scale float64) term {
	old, at := x.Shape[axis], x.Positions(size, dtype.Float64).Reshape(size, 1)
	switch {
	case size == old && (scale == 1 || s.aligned):
		return x
	case s.aligned:
		at = at.Mul(at.Num(float64(old-1) / float64(max(size-1, 1))))
	default:
		if at = at.Add(at.Num(0.5)).Mul(at.Num(scale)).Sub(at.Num(0.5)); s.taps == 2 {
			at = at.Do("max", at.Num(0))
		}
	}
	indices, weights := s.around(at, x.Positions(s.taps, dtype.Float64))
	return x.Blend(axis, indices.Do("clamp", at.Num(0), at.Num(float64(old-1))).Cast(dtype.Int64), weights)
}

// around returns the whole numbers around some places, and their weights. The numbers of the taps broadcast with the places.
func (s *sampleSettings) around(at, tap term) (indices, weights term) {
	const a = -0.75
	if s.taps == 1 {
		return at.Do("round").Add(tap), at.Do("is_nan").Pick(at, at.Num(1)).Add(tap)
	}
	below, step := at.Do("floor"), tap.Plus(1-s.taps/2)
	// The distance has no kink at a tap: it is one-sided there.
	d := step.Do("gt", at.Num(0)).Pick(at.Num(-1), at.Num(1)).Mul(at.Sub(below).Sub(step))
	if s.taps == 2 {
		return below.Add(step), at.Num(1).Sub(d)
	}
	inner := d.Mul(at.Num(a + 2)).Sub(at.Num(a + 3)).Mul(d).Mul(d).Plus(1)
	outer := d.Plus(-5).Mul(d).Plus(8).Mul(d).Plus(-4).Mul(at.Num(a))
	return below.Add(step), step.Within(2).Pick(inner, outer)
}
