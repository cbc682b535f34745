package ops

import (
	"cmp"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// RotaryOption is an option of [Rotary].
type RotaryOption func(*rotarySettings)

type rotarySettings struct {
	lower.Rotary
	base        float64
	frequencies []float64
	positions   G.Nodes
}

// Base makes base^(-2i/size) the frequency of the i-th pair. The default is 10,000.
func Base(base float64) RotaryOption { return func(s *rotarySettings) { s.base = base } }

// Frequencies gives each pair's, for a model that has scaled them.
func Frequencies(frequencies ...float64) RotaryOption {
	return func(s *rotarySettings) { s.frequencies = append([]float64{}, frequencies...) }
}

// Positions are numbers of (length), or of (batch, length), in place of 0, 1 and so on. They get no gradient.
func Positions(positions *G.Node) RotaryOption {
	return func(s *rotarySettings) { s.positions = G.Nodes{positions} }
}

// Interleaved pairs neighbouring elements, as Meta's own Llama and GPT-J do.
func Interleaved() RotaryOption { return func(s *rotarySettings) { s.Interleaved = true } }

// Rotary turns pairs of elements along the last axis of x, which is of (batch, ..., length, size), by their position times
// their frequency. As in Hugging Face's Llama, it pairs the first half with the second, and the angles are in float32 unless
// x is in float64.
func Rotary(x *G.Node, opts ...RotaryOption) (*G.Node, error) {
	s, err := configured(rotarySettings{base: 1e4}, opts)
	if err != nil {
		return nil, errs.In("ops.Rotary", err)
	}
	return construct("Rotary", "rotary", append(G.Nodes{x}, s.positions...), nil, func(c construction) (*G.Node, error) {
		in := specOf(x)
		rank := len(in.Shape)
		if rank < 2 || rank == MaxRank || in.Shape[rank-1]%2 != 0 {
			return nil, errs.New(errs.ErrShape, "it takes from 2 to %d axes, of which the last has an even size, unlike %v", MaxRank-1, in)
		}
		if err := cmp.Or(sameFloats(x), s.complete(in.Shape[rank-1]/2)); err != nil {
			return nil, err
		}
		positions, err := s.positionsIn(c, in.Shape)
		if err != nil {
			return nil, err
		}
		return c.add(s.Rotary, in.Shape, x, positions, table(c, s.frequencies, in.Type.Work())), nil
	})
}

func (s *rotarySettings) complete(pairs int) error {
	if !(s.base > 0) || math.IsInf(s.base, 0) {
		return errs.New(errs.ErrArgument, "the base is %v", s.base)
	}
	if s.frequencies == nil {
		for i := range pairs {
			s.frequencies = append(s.frequencies, math.Pow(s.base, -float64(i)/float64(pairs)))
		}
	}
	if len(s.frequencies) != pairs {
		return errs.New(errs.ErrShape, "there are %d frequencies for %d pairs", len(s.frequencies), pairs)
	}
	return nil
}

// positionsIn returns them in a shape that broadcasts to all axes but the last.
func (s *rotarySettings) positionsIn(c construction, shape []int) (*G.Node, error) {
	length := shape[len(shape)-2]
	if s.positions == nil {
		return table(c, prim.InOrder(length), dtype.Int32), nil
	}
	given := specOf(s.positions[0]).Shape
	switch {
	case slices.Equal(given, []int{length}):
		return s.positions[0], nil
	case len(shape) > 2 && (slices.Equal(given, []int{shape[0], length}) || slices.Equal(given, []int{1, length})):
		return c.reshape(s.positions[0], slices.Concat(given[:1], slices.Repeat([]int{1}, len(shape)-3), given[1:])...), nil
	}
	return nil, errs.New(errs.ErrShape, "positions of %v do not fit an operand of %v", tensor.Shape(given), tensor.Shape(shape))
}
