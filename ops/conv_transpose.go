package ops

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// ConvTranspose spreads each element of images of (batch, channels, ...), which have 1 to 3 more axes, over a window of the
// result: it is the gradient of [Conv]. The filters are of (channels, results' channels / groups, ...), and the bias has one
// element for each channel of the result, or is nil.
func ConvTranspose(x, filters, bias *G.Node, opts ...WindowOption) (*G.Node, error) {
	return written{name: "ConvTranspose", operands: G.Nodes{x, filters}, optional: G.Nodes{bias}}.one(func(v []term) term {
		x, f, bias := v[0], v[1], v[2]
		need(len(f.Shape) == len(x.Shape) && len(f.Shape) > 2 && f.Shape[0] == x.Shape[1], errs.ErrShape, "the filters must be of (channels, ...), with the images' rank")
		s := lower.Must(windowOptions(x.Spec, f.Shape[2:], []int{1}, opts, "Groups", "OutputPadding"))
		need(s.groups > 0 && s.groups <= max(f.Shape[0], 1) && f.Shape[0]%s.groups == 0, errs.ErrShape, "the channels do not make %d groups", s.groups)
		shape := []int{x.Shape[0], f.Shape[1] * s.groups}
		for axis, size := range x.Shape[2:] {
			need(s.extra[axis] < max(s.stride[axis], s.dilation[axis]), errs.ErrArgument, "the output padding %v must be below the stride or the dilation", s.extra)
			lower.Check(array.CheckShape([]int{size, s.stride[axis]}))
			shape = append(shape, (size-1)*s.stride[axis]-2*s.pad[axis]+s.dilation[axis]*(s.kernel[axis]-1)+s.extra[axis]+1)
			need(size > 0 && shape[2+axis] > 0, errs.ErrShape, "the result would be empty along axis %d", 2+axis)
		}
		lower.Check(array.CheckShape(shape))
		sameType(x, f, bias)
		ofShape("the bias", bias, shape[1])
		y := s.spread(x, f, shape)
		if bias.Absent() {
			return y
		}
		return y.Add(byChannel(bias, y))
	})
}

// spread undoes the steps of Conv: see convolveVolumes.
func (s *windowSettings) spread(x, filters term, shape []int) term {
	in, channels := x.Shape, x.Shape[1]
	transposed := func(images [4]int, x term, out ...int) term {
		sweep := s.exactSweep(x.Type, images, len(s.kernel)-2, len(s.kernel)-1)
		return lower.Apply(lower.NewConvTranspose(sweep, channels, s.groups), array.Spec{Type: x.Type, Shape: out}, x, filters)
	}
	if len(s.kernel) < 3 {
		return transposed([4]int(slices.Insert(slices.Clone(shape), 2, slices.Repeat([]int{1}, 2-len(s.kernel))...)), x, shape...)
	}
	stacked, plane := shape[1]*s.kernel[0], shape[3]*shape[4]
	slabs := transposed([4]int{in[0] * in[2], stacked, shape[3], shape[4]}, x.Permute(0, 2, 1, 3, 4), in[0], in[2], stacked, plane)
	deep := s.exactSweep(x.Type, [4]int{shape[0], shape[1], shape[2], plane}, 0, -1)
	return lower.Apply(lower.Col2Im{Sweep: deep}, array.Spec{Type: x.Type, Shape: shape}, slabs.Permute(0, 1, 3, 2))
}

// exactSweep is sweep for a result of ConvTranspose, whose output padding has no position of its own.
func (s *windowSettings) exactSweep(t dtype.Type, images [4]int, down, across int) lower.Sweep {
	return lower.Must(s.sweepWith(t, images, [2]int{down, across}, func(w prim.Window, i, axis int) int { return w.Pad[i] - s.extra[axis] }))
}
