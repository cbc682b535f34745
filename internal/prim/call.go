package prim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// Call runs a routine, which is a primitive that nothing fuses with. Its results and its operands are packed, and hold no
// 16-bit floats, unless the routine says otherwise.
type Call struct {
	Routine Routine
	In, Out []View
	// Trusted says that its indices are in range unless an earlier step has failed, so that nothing waits for its verdict.
	Trusted bool
}

// Routine is one of the types in this file, in index.go, order.go or attention.go.
type Routine interface{ name() string }

// Reads returns the operands.
func (c *Call) Reads() []View { return c.In }

// Writes returns the results.
func (c *Call) Writes() []View { return c.Out }

// Fallible reports whether some operand values make it fail.
func (c *Call) Fallible() bool {
	switch r := c.Routine.(type) {
	case Gather, Scatter, ScatterOnto, Take, Put, Update, Bags:
		return !c.Trusted
	case Attention:
		return r.Limited
	}
	return false
}

// Work names the routine and its shapes.
func (c *Call) Work() string {
	shapes := make([]string, len(c.In))
	for i, v := range c.In {
		shapes[i] = fmt.Sprint(v.Shape)
	}
	return fmt.Sprintf("%s %s to %v", c.Routine.name(), strings.Join(shapes, ", "), c.Out[0].Shape)
}

func (c *Call) String() string {
	return fmt.Sprintf("%s = %s%v(%s)", List(c.Out), c.Routine.name(), c.Routine, List(c.In))
}

// Call returns the results of a routine. With an empty operand they are zeros.
func (b *Builder) Call(r Routine, in []View, out ...array.Spec) []View {
	return b.Make(b.Packed(r, in, out...))
}

// Packed returns a call of a routine on packed operands, with new results.
func (b *Builder) Packed(r Routine, in []View, out ...array.Spec) *Call {
	c := &Call{Routine: r}
	for _, v := range in {
		c.In = append(c.In, b.Pack(v))
	}
	for _, s := range out {
		c.Out = append(c.Out, b.New(s))
	}
	return c
}

// Make is Call for views that the caller has laid out. The results must be new.
func (b *Builder) Make(c *Call) []View {
	if !c.isEmpty() {
		b.emit(c)
		return c.Out
	}
	for _, v := range c.Out {
		b.MapInto(v, expr.Zero(v.Type))
	}
	return c.Out
}

func (c *Call) isEmpty() bool {
	return slices.ContainsFunc(slices.Concat(c.In, c.Out), func(v View) bool { return v.Count() == 0 })
}

// CallOr is Make for a call that a backend may be unable to run. The fallback writes the same in other primitives.
func (b *Builder) CallOr(c *Call, fallback func() []View) []View {
	if !c.isEmpty() && !b.Supports(c) {
		return fallback()
	}
	return b.Make(c)
}

// Positions returns a vector of 0, 1 and so on, in int64 or in a float type that holds them exactly.
func (b *Builder) Positions(count int, t dtype.Type) View {
	v := b.Once(func() []View { return b.Call(Positions{}, nil, array.Spec{Type: t, Shape: []int{count}}) }, "positions", count, t)[0]
	v.Counts = true
	return v
}

// Window moves over images of (batch, channels, height, width). Each field has the height's number, then the width's.
// At position p, tap k is over the element p×Stride + k×Dilation - Pad, which may be outside the image.
type Window struct{ Kernel, Pad, Stride, Dilation [2]int }

// Taps returns how many elements the window has.
func (w Window) Taps() int { return w.Kernel[0] * w.Kernel[1] }

// Span returns how many elements it reaches over along an axis.
func (w Window) Span(axis int) int { return (w.Kernel[axis]-1)*w.Dilation[axis] + 1 }

// Conv takes images and filters of (filters, channels in a group, height, width), and gives images with a channel for each
// filter. With Builder.TensorCores all three may have 16-bit floats, and their channels last.
type Conv struct {
	Window
	Groups    int
	Precision Precision
}

// ConvImages takes the gradient of a Conv's result and the filters, and gives the gradient of the images.
type ConvImages Conv

// ConvFilters takes the images and the gradient of a Conv's result, and gives the gradient of the filters.
type ConvFilters Conv

// MaxPool gives the largest element in each window, and as an int32 the first tap that has it. A NaN beats everything.
// A window outside the image gives -∞. With Builder.TensorCores the elements may be 16-bit floats, the taps uint8, and all
// three may have their channels last.
type MaxPool struct{ Window }

// MaxUnpool takes a value and a tap for each window, and gives images with the sums of the values at those taps.
type MaxUnpool struct{ Window }

// Overlay takes any view of (batch, channels, rows of windows, columns of windows, rows of taps, columns of taps), and
// gives images with the sum of what lies over each element.
type Overlay struct{ Window }

// Positions takes nothing, and gives each element of a vector its index.
type Positions struct{}

// Uniform takes two int64, a key and a count of draws, and gives floats from 0 up to 1. They are the Philox-4x32-10
// generator's, with the number of each block of 16 bytes and the count as its counter.
//
// Or it gives int64: Low, plus the upper half of the product of Span and 64 random bits.
type Uniform struct {
	Low  int64
	Span uint64
}

func (Conv) name() string        { return "conv" }
func (ConvImages) name() string  { return "conv ∂images" }
func (ConvFilters) name() string { return "conv ∂filters" }
func (MaxPool) name() string     { return "max pool" }
func (MaxUnpool) name() string   { return "max unpool" }
func (Overlay) name() string     { return "overlay" }
func (Positions) name() string   { return "positions" }
func (Uniform) name() string     { return "uniform" }

// Precision is what the operands of a float32 product or convolution may be rounded to.
type Precision uint8

// The precisions.
const (
	Exact Precision = iota
	TF32
	BF16
	// MixedBF16 also stores in bfloat16 what layers read and give, and lets pointwise functions be a few ulp off.
	MixedBF16
)
