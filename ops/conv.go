package ops

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Conv convolves images of (batch, channels, ...), which have 1 to 3 more axes, with filters of (filters, channels / groups,
// ...), and adds a bias of (filters) unless that is nil.
func Conv(x, filters, bias *G.Node, opts ...WindowOption) (*G.Node, error) {
	return construct("Conv", "conv", G.Nodes{x, filters}, G.Nodes{bias}, func(c construction) (y *G.Node, err error) {
		in, f := specOf(x), specOf(filters).Shape
		s, err := windowOptions(in, f[min(len(f), 2):], []int{1}, opts, "Groups")
		switch {
		case len(f) != len(in.Shape) || err == nil && (s.groups < 1 || f[0]%s.groups != 0 || f[1]*s.groups != in.Shape[1] || s.groups > max(f[0], 1)):
			return nil, errs.New(errs.ErrShape, "filters of %v in %d groups do not fit images of %v", specOf(filters), s.groups, in)
		case err == nil:
			err = cmp.Or(sameFloats(x, filters, bias), floatsOfShape("the bias", bias, f[0]))
		}
		if err != nil {
			return nil, err
		}
		if len(s.kernel) == 3 {
			y, err = c.convolveVolumes(&s, x, filters)
		} else {
			y, err = c.convolvePlanes(&s, x, filters)
		}
		if err != nil || bias == nil {
			return y, err
		}
		return c.binary("add", y, c.reshape(bias, slices.Concat(f[:1], slices.Repeat([]int{1}, len(s.kernel)))...)), nil
	})
}

func (c construction) convolve(sweep lower.Sweep, groups int, images, filters *G.Node) *G.Node {
	op, _ := lower.NewConv(sweep, specOf(images), specOf(filters), groups) // Conv has checked the filters
	op.Name = c.name
	return vm.Add(vm.New(op), images, filters)
}

func (c construction) convolvePlanes(s *windowSettings, x, filters *G.Node) (*G.Node, error) {
	in := specOf(x)
	sweep, err := s.planes(in, in.Shape[0], in.Shape[1])
	shape := slices.Concat(in.Shape[:1], specOf(filters).Shape[:1], sweep.Positions()[2-len(s.kernel):])
	if err = cmp.Or(err, array.CheckShape(shape)); err != nil {
		return nil, err
	}
	return c.reshape(c.convolve(sweep, s.groups, x, filters), shape...), nil
}

// convolveVolumes makes an image of each position along the depth, whose channels are those of all slices under the window.
func (c construction) convolveVolumes(s *windowSettings, x, filters *G.Node) (*G.Node, error) {
	in := specOf(x)
	batch, channels, plane := in.Shape[0], in.Shape[1], array.Count(in.Shape[3:])
	deep, err := s.sweep(in.Type, [4]int{batch, channels, in.Shape[2], plane}, 0, -1)
	depth := deep.Positions()[0]
	sweep, failure := s.planes(in, batch*depth, channels*s.kernel[0])
	shape := slices.Concat([]int{batch, depth}, specOf(filters).Shape[:1], sweep.Positions())
	if err = cmp.Or(err, failure, array.CheckShape(deep.Patches()), array.CheckShape(shape)); err != nil {
		return nil, err
	}
	stacked := c.permute(c.add(lower.Im2Col{Sweep: deep}, []int{batch, depth, plane, channels * s.kernel[0]}, x), 0, 1, 3, 2)
	return c.permute(c.reshape(c.convolve(sweep, s.groups, stacked, filters), shape...), 0, 2, 1, 3, 4), nil
}
