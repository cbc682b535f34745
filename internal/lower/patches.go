package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Sweep is a window with the images that it moves over, and how many positions it has along their height and width.
type Sweep struct {
	prim.Window
	images    [4]int
	positions [2]int
}

// NewSweep takes the padding after the images.
func NewSweep(w prim.Window, images array.Spec, after [2]int) (s Sweep, err error) {
	if len(images.Shape) != 4 {
		return s, errs.New(errs.ErrShape, "images have four axes, unlike %v", images)
	}
	s = Sweep{Window: w, images: [4]int(images.Shape)}
	for i := range s.positions {
		room := s.images[2+i] + w.Pad[i] + after[i] - s.Span(i)
		if room < 0 || min(w.Kernel[i], w.Stride[i], w.Dilation[i]) < 1 {
			return s, errs.New(errs.ErrShape, "a window of %+v does not fit images of %v", w, images)
		}
		s.positions[i] = room/w.Stride[i] + 1
	}
	return s, Floats(images)
}

// HidesDilation reports whether another dilation would give as many positions.
func (s Sweep) HidesDilation() bool {
	images := array.Spec{Type: dtype.Float32, Shape: s.images[:]}
	for i := range 4 {
		w, axis := s.Window, i%2
		w.Dilation[axis] += 1 - i/2*2
		if other, err := NewSweep(w, images, w.Pad); err == nil && w.Kernel[axis] > 1 && other.positions == s.positions {
			return true
		}
	}
	return false
}

// Positions returns their numbers along the height and the width.
func (s Sweep) Positions() []int { return s.positions[:] }

// Patches returns the shape that an Overlay takes.
func (s Sweep) Patches() []int {
	return []int{s.images[0], s.images[1], s.positions[0], s.positions[1], s.Kernel[0], s.Kernel[1]}
}

// result returns the shape of images that have an element for each position.
func (s Sweep) result(channels int) []int {
	return []int{s.images[0], channels, s.positions[0], s.positions[1]}
}

// windows returns the view, in the shape of Patches, of what each tap is over. Outside the images that is what fill gives.
func (s Sweep) windows(b *prim.Builder, images prim.View, fill *expr.Program) prim.View {
	images = s.padded(b, b.Reshape(images, s.images[:]), fill)
	t := images.Strides
	return images.Restrided(s.Patches(), t[0], t[1], t[2]*s.Stride[0], t[3]*s.Stride[1], t[2]*s.Dilation[0], t[3]*s.Dilation[1])
}

// padded returns images that hold all windows. Their channels stay last if they are.
func (s Sweep) padded(b *prim.Builder, images prim.View, fill *expr.Program) prim.View {
	shape := s.images
	for i := range 2 {
		shape[2+i] = max(s.Pad[i]+shape[2+i], (s.positions[i]-1)*s.Stride[i]+s.Span(i))
	}
	if shape == s.images {
		return images
	}
	var whole prim.View
	if images.ChannelsLast() {
		whole = b.NewInOrder(array.Spec{Type: images.Type, Shape: shape[:]}, prim.ChannelsLast)
	} else {
		whole = b.New(array.Spec{Type: images.Type, Shape: shape[:]})
	}
	inside := whole
	for i := range 2 {
		axis, end := 2+i, s.Pad[i]+s.images[2+i]
		b.MapInto(inside.Narrow(axis, 0, s.Pad[i]), fill)
		b.MapInto(inside.Narrow(axis, end, shape[axis]), fill)
		inside = inside.Narrow(axis, s.Pad[i], end)
	}
	b.CopyInto(inside, images)
	return whole
}

func (s Sweep) overlay(b *prim.Builder, patches prim.View) prim.View {
	images := b.New(array.Spec{Type: patches.Type.Work(), Shape: s.images[:]})
	return b.Make(&prim.Call{Routine: prim.Overlay{Window: s.Window}, In: []prim.View{b.Widen(patches)}, Out: []prim.View{images}})[0]
}

// Im2Col gives, for each position, what the window is over in all channels.
type Im2Col struct{ Sweep }

func (r Im2Col) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Copy(r.windows(b, in[0], expr.Zero(in[0].Type)).Permuted(0, 2, 3, 1, 4, 5))
}

func (r Im2Col) gradient(op *Op, _ int) *Chain { return inverse(op, Col2Im(r)) }

// Col2Im adds such patches up where they came from.
type Col2Im struct{ Sweep }

func (r Col2Im) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	p := r.Patches()
	return r.overlay(b, b.Reshape(in[0], []int{p[0], p[2], p[3], p[1], p[4], p[5]}).Permuted(0, 3, 1, 2, 4, 5))
}

func (r Col2Im) gradient(op *Op, _ int) *Chain { return inverse(op, Im2Col(r)) }
