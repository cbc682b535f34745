package ops

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// WindowOption is an option of the convolutions and the pools. Those that take numbers take one for all axes of an image, or one for each.
type WindowOption func(*windowSettings)

type windowSettings struct {
	kernel, stride, pad, dilation, extra []int
	groups                               int
	given                                particular
}

// Stride is how far the window moves. The default is 1, and for a pool the size of the window.
func Stride(steps ...int) WindowOption { return func(s *windowSettings) { s.stride = steps } }

// Padding is added on both sides. For a pool it can be half of the window at most.
func Padding(sizes ...int) WindowOption { return func(s *windowSettings) { s.pad = sizes } }

// Dilation is the distance between the elements of the window.
func Dilation(distances ...int) WindowOption {
	return func(s *windowSettings) { s.dilation = distances }
}

// Groups gives each of so many parts of a convolution's filters its own part of the channels. With as many as there are
// channels it is depthwise.
func Groups(count int) WindowOption {
	return func(s *windowSettings) { s.groups, s.given = count, append(s.given, "Groups") }
}

// CeilMode gives a pool a last window that starts inside the image but ends beyond the padding.
func CeilMode() WindowOption {
	return func(s *windowSettings) { s.given = append(s.given, "CeilMode") }
}

// ExcludePadding makes [AvgPool] divide by the number of elements inside the image.
func ExcludePadding() WindowOption {
	return func(s *windowSettings) { s.given = append(s.given, "ExcludePadding") }
}

// OutputPadding is added after the result of [ConvTranspose], which a stride leaves several sizes to choose from.
func OutputPadding(sizes ...int) WindowOption {
	return func(s *windowSettings) { s.extra, s.given = sizes, append(s.given, "OutputPadding") }
}

// perAxis returns a setting for each axis of an image.
func perAxis(what string, given []int, axes, least int) ([]int, error) {
	const most = 1 << 24
	if len(given) != 1 && len(given) != axes || slices.Min(given) < least || slices.Max(given) > most {
		return nil, errs.New(errs.ErrArgument, "the %s is %v, but must be 1 or %d numbers from %d to %d", what, given, axes, least, most)
	}
	return slices.Repeat(given, axes/len(given)), nil
}

// imageAxes returns how many come after the batch and the channels.
func imageAxes(x array.Spec) (int, error) {
	if axes := len(x.Shape) - 2; axes >= 1 && axes <= 3 {
		return axes, lower.Floats(x)
	}
	return 0, errs.New(errs.ErrShape, "images are of (batch, channels) and 1 to 3 more axes, unlike %v", x)
}

func windowOptions(x array.Spec, kernel, stride []int, opts []WindowOption, allowed ...string) (s windowSettings, err error) {
	s, err = configured(windowSettings{kernel: kernel, stride: stride, pad: []int{0}, dilation: []int{1}, extra: []int{0}, groups: 1}, opts)
	axes, failure := imageAxes(x)
	each := func(what string, setting *[]int, least int) {
		if err = cmp.Or(err, failure); err == nil {
			*setting, err = perAxis(what, *setting, axes, least)
		}
	}
	each("window", &s.kernel, 1)
	each("stride", &s.stride, 1)
	each("padding", &s.pad, 0)
	each("dilation", &s.dilation, 1)
	each("output padding", &s.extra, 0)
	if s.groups != 1 || !slices.Contains(s.given, "Groups") { // one group is what every op has
		return s, cmp.Or(err, s.given.only(allowed))
	}
	return s, cmp.Or(err, s.given.only(append(allowed, "Groups")))
}

// sweep returns that of two of the window's axes over a matrix of images. It stays in place along one that is negative.
func (s *windowSettings) sweep(t dtype.Type, images [4]int, down, across int) (lower.Sweep, error) {
	return s.sweepWith(t, images, [2]int{down, across}, func(w prim.Window, i, _ int) int {
		if slices.Contains(s.given, "CeilMode") { // as long as the last window starts inside
			return min(w.Pad[i]+w.Stride[i]-1, w.Span(i)-1)
		}
		return w.Pad[i]
	})
}

// sweepWith asks for the padding after the images, along the i-th of the two axes.
func (s *windowSettings) sweepWith(t dtype.Type, images [4]int, axes [2]int, padding func(w prim.Window, i, axis int) int) (lower.Sweep, error) {
	w, after := prim.Window{Kernel: [2]int{1, 1}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}, [2]int{}
	for i, axis := range axes {
		if axis >= 0 {
			w.Kernel[i], w.Stride[i], w.Pad[i], w.Dilation[i] = s.kernel[axis], s.stride[axis], s.pad[axis], s.dilation[axis]
			after[i] = padding(w, i, axis)
		}
	}
	return lower.NewSweep(w, array.Spec{Type: t, Shape: images[:]}, after)
}

// planes returns the sweep of the window's last one or two axes, over so many images of so many channels.
func (s *windowSettings) planes(x array.Spec, batch, channels int) (lower.Sweep, error) {
	axes, sizes := len(s.kernel), slices.Concat([]int{1}, x.Shape[2:])
	return s.sweep(x.Type, [4]int{batch, channels, sizes[axes-1], sizes[axes]}, axes-2, axes-1)
}
