package lower

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Im2Col] = family{"conv", func(n *Builtin) (Rule, []int, error) {
		s, err := recogniseSweep(n.Op, n.In[0])
		return im2col{s}, []int{0}, err
	}}
	families[upstream.Col2Im] = family{"conv", func(n *Builtin) (Rule, []int, error) {
		s, err := recogniseSweep(n.Op, n.Out)
		if err == nil && n.In[0].Count() != array.Count(s.patches()) {
			err = n.misfit()
		}
		return col2im{s}, []int{0}, err
	}}
}

// sweep is a window with the images that it moves over, and how many positions it has along their height and width.
type sweep struct {
	prim.Window
	images    [4]int
	positions [2]int
}

// newSweep takes the padding after the images.
func newSweep(w prim.Window, images array.Spec, after [2]int) (s sweep, err error) {
	if len(images.Shape) != 4 {
		return s, errs.New(errs.ErrShape, "images have four axes, unlike %v", images)
	}
	s = sweep{Window: w, images: [4]int(images.Shape)}
	for i := range s.positions {
		room := s.images[2+i] + w.Pad[i] + after[i] - s.span(i)
		if room < 0 || min(w.Kernel[i], w.Stride[i], w.Dilation[i]) < 1 {
			return s, errs.New(errs.ErrShape, "a window of %+v does not fit images of %v", w, images)
		}
		s.positions[i] = room/w.Stride[i] + 1
	}
	return s, wideFloat(images)
}

func recogniseSweep(op G.Op, images array.Spec) (sweep, error) {
	d, err := upstream.Describe[upstream.Im2ColOp](op)
	if err != nil {
		return sweep{}, err
	}
	w := prim.Window{
		Kernel: [2]int{d.H, d.W}, Pad: [2]int{d.PadH, d.PadW}, Stride: [2]int{d.StrideH, d.StrideW}, Dilation: [2]int{d.DilationH, d.DilationW},
	}
	return newSweep(w, images, w.Pad)
}

// HidesDilation reports whether a built-in Im2Col would have the same shape with another dilation.
func HidesDilation(n *Builtin) bool {
	s, err := recogniseSweep(n.Op, n.In[0])
	for i := 0; i < 4 && err == nil; i++ {
		w, axis := s.Window, i%2
		w.Dilation[axis] += 1 - i/2*2
		if other, err := newSweep(w, n.In[0], w.Pad); err == nil && w.Kernel[axis] > 1 && other.positions == s.positions {
			return true
		}
	}
	return false
}

// span returns how many elements a window reaches over along an axis.
func (s sweep) span(axis int) int { return (s.Kernel[axis]-1)*s.Dilation[axis] + 1 }

// patches returns the shape that an Overlay takes.
func (s sweep) patches() []int {
	return []int{s.images[0], s.images[1], s.positions[0], s.positions[1], s.Kernel[0], s.Kernel[1]}
}

// result returns the shape of images that have an element for each position.
func (s sweep) result(channels int) []int {
	return []int{s.images[0], channels, s.positions[0], s.positions[1]}
}

// windows returns the view, in the shape of patches, of what each tap is over. Outside the images that is zero.
func (s sweep) windows(b *prim.Builder, images prim.View) prim.View {
	images = b.Reshape(images, s.images[:])
	shape := s.images
	for i := range 2 {
		shape[2+i] = max(s.Pad[i]+shape[2+i], (s.positions[i]-1)*s.Stride[i]+s.span(i))
	}
	if shape != s.images {
		whole, zero := b.New(array.Spec{Type: images.Type, Shape: shape[:]}), expr.Zero(images.Type)
		inside := whole
		for i := range 2 {
			axis, end := 2+i, s.Pad[i]+s.images[2+i]
			b.MapInto(inside.Narrow(axis, 0, s.Pad[i]), zero)
			b.MapInto(inside.Narrow(axis, end, shape[axis]), zero)
			inside = inside.Narrow(axis, s.Pad[i], end)
		}
		b.CopyInto(inside, images)
		images = whole
	}
	t := images.Strides
	return images.Restrided(s.patches(), t[0], t[1], t[2]*s.Stride[0], t[3]*s.Stride[1], t[2]*s.Dilation[0], t[3]*s.Dilation[1])
}

func (s sweep) overlay(b *prim.Builder, patches prim.View) prim.View {
	return b.Call(prim.Overlay{Window: s.Window}, []prim.View{patches}, array.Spec{Type: patches.Type, Shape: s.images[:]})[0]
}

// im2col gives, for each position, what the window is over in all channels.
type im2col struct{ sweep }

func (r im2col) String() string { return fmt.Sprint("im2col ", r.sweep) }

func (r im2col) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Copy(r.windows(b, in[0]).Permuted(0, 2, 3, 1, 4, 5))
}

func (r im2col) gradient(op *Op, _ int) *Chain { return inverse(op, col2im(r)) }

// col2im adds such patches up where they came from.
type col2im struct{ sweep }

func (r col2im) String() string { return fmt.Sprint("col2im ", r.sweep) }

func (r col2im) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	p := r.patches()
	return r.overlay(b, b.Reshape(in[0], []int{p[0], p[2], p[3], p[1], p[4], p[5]}).Permuted(0, 3, 1, 2, 4, 5))
}

func (r col2im) gradient(op *Op, _ int) *Chain { return inverse(op, im2col(r)) }
