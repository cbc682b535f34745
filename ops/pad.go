package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// PadOption is an option of [Pad].
type PadOption func(*padSettings)

type padSettings struct {
	fill float64
	// source, unless it is nil, says which index of an axis of some size stands for one that may be outside it.
	source func(at term, size int) term
	// reach returns the most that it can add to such an axis.
	reach func(size int) int
	// wraps means that elements which are cut off are no source.
	wraps bool
}

// Constant pads with a number. The default is 0.
func Constant(fill float64) PadOption { return func(s *padSettings) { *s = padSettings{fill: fill} } }

// Reflect mirrors the elements at the first and the last, which are not repeated.
func Reflect() PadOption {
	return padBy(func(size int) int { return size - 1 }, func(at term, size int) term {
		last := at.Int(size - 1)
		return last.Sub(last.Sub(at.Do("abs")).Do("abs"))
	})
}

// Replicate repeats the first element and the last.
func Replicate() PadOption {
	return padBy(func(size int) int { return min(size, 1) * mostSize }, func(at term, size int) term { return at.Do("clamp", at.Int(0), at.Int(size-1)) })
}

// Circular goes on with the elements of the other end.
func Circular() PadOption {
	wrap := padBy(func(size int) int { return size }, func(at term, size int) term { return at.Do("remainder", at.Int(size)) })
	return func(s *padSettings) {
		wrap(s)
		s.wraps = true
	}
}

func padBy(reach func(size int) int, source func(at term, size int) term) PadOption {
	return func(s *padSettings) { *s = padSettings{source: source, reach: reach} }
}

// Pad adds elements before and after the last axes. As in PyTorch, the first two numbers are for the last axis, the next two for
// the one before, and so on. A negative number cuts elements off.
func Pad(x *G.Node, padding []int, opts ...PadOption) (*G.Node, error) {
	return write("Pad", func(v []term) term {
		s, x, rank := options(padSettings{}, opts), v[0], len(v[0].Shape)
		need(len(padding)%2 == 0 && len(padding) <= 2*rank, errs.ErrArgument, "the padding %v does not have two numbers for each of some axes", padding)
		sizes("a padding", -mostSize, padding...)
		before, after := make([]int, rank), make([]int, rank)
		for i := range len(padding) / 2 {
			axis := rank - 1 - i
			before[axis], after[axis] = padding[2*i], padding[2*i+1]
			need(x.Shape[axis]+min(before[axis], 0)+min(after[axis], 0) >= 0, errs.ErrShape, "the padding %v cuts off more than axis %d has", padding, axis)
		}
		if s.source == nil || s.wraps {
			x = cutOff(x, before, after)
		}
		if s.source != nil {
			return s.repeat(x, before, after)
		}
		needFit("the constant", s.fill, x.Type)
		return x.Frame(before, after, s.fill)
	}, x)
}

// cutOff uses up the negative paddings.
func cutOff(x term, before, after []int) term {
	for axis, size := range x.Shape {
		x = x.Narrow(axis, max(-before[axis], 0), size+min(before[axis], 0)+min(after[axis], 0))
		before[axis], after[axis] = max(before[axis], 0), max(after[axis], 0)
	}
	return x
}

// needFit refuses a number that bools or integers cannot hold.
func needFit(what string, number float64, t dtype.Type) {
	if !t.IsFloat() {
		least, greatest := t.Range()
		need(number == math.Trunc(number) && number >= float64(least) && number < float64(greatest)+1, errs.ErrRange, "%s is %v, which %v cannot hold", what, number, t)
	}
}

func (s padSettings) repeat(x term, before, after []int) term {
	from := map[int]term{}
	for axis, size := range x.Shape {
		if before[axis] != 0 || after[axis] != 0 {
			need(max(before[axis], after[axis]) <= max(s.reach(size), 0), errs.ErrShape, "axis %d is too short for a padding of %d", axis, max(before[axis], after[axis]))
			from[axis] = s.source(x.Positions(before[axis]+size+after[axis], dtype.Int64).Plus(-before[axis]), size)
		}
	}
	return x.Reindex(from)
}
