package prim

import (
	"fmt"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
)

// Call runs a routine, which is a primitive that nothing fuses with. Its results are packed, and so are its operands
// unless the routine says otherwise.
type Call struct {
	Routine Routine
	In, Out []View
}

// Routine is one of the types in this file.
type Routine interface{ name() string }

// Reads returns the operands.
func (c *Call) Reads() []View { return c.In }

// Writes returns the results.
func (c *Call) Writes() []View { return c.Out }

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
	c, empty := &Call{Routine: r}, false
	_, takesViews := r.(Overlay)
	for _, v := range in {
		if empty = empty || v.Count() == 0; !takesViews {
			v = b.Pack(v)
		}
		c.In = append(c.In, v)
	}
	for _, s := range out {
		if empty {
			c.Out = append(c.Out, b.Zeros(s))
		} else {
			c.Out = append(c.Out, b.New(s))
		}
	}
	if !empty {
		b.emit(c)
	}
	return c.Out
}

// CallOr is Call for a routine of one result that a backend may lack. The fallback writes the same in other primitives.
func (b *Builder) CallOr(r Routine, in []View, out array.Spec, fallback func() View) View {
	if !b.Supports(r) {
		return fallback()
	}
	return b.Call(r, in, out)[0]
}

// Window moves over images of (batch, channels, height, width). Each field has the height's number, then the width's.
// At position p, tap k is over the element p×Stride + k×Dilation - Pad, which may be outside the image.
type Window struct{ Kernel, Pad, Stride, Dilation [2]int }

// Taps returns how many elements the window has.
func (w Window) Taps() int { return w.Kernel[0] * w.Kernel[1] }

// Conv takes images and filters of (filters, channels, height, width), and gives images with a channel for each filter.
type Conv struct {
	Window
	Precision Precision
}

// ConvImages takes the gradient of a Conv's result and the filters, and gives the gradient of the images.
type ConvImages Conv

// ConvFilters takes the images and the gradient of a Conv's result, and gives the gradient of the filters.
type ConvFilters Conv

// MaxPool gives the largest element in each window, and as an int32 the first tap that has it. A NaN beats everything.
// A window outside the image gives -∞.
type MaxPool struct{ Window }

// MaxUnpool takes a value and a tap for each window, and gives images with the sums of the values at those taps.
type MaxUnpool struct{ Window }

// Overlay takes any view of (batch, channels, rows of windows, columns of windows, rows of taps, columns of taps), and
// gives images with the sum of what lies over each element.
type Overlay struct{ Window }

// Gather takes an array of Extents and a vector of ints, and picks those indices along the middle axis. It fails on one
// that is out of range.
type Gather struct{ Extents }

// Scatter takes what such a Gather gives and the indices, and adds the elements to zeros at those indices, in order.
// It passes over one that is out of range.
type Scatter struct{ Extents }

// Uniform takes two int64, a key and a count of draws, and gives floats from 0 up to 1. They are the Philox-4x32-10
// generator's, with the number of each block of 16 bytes and the count as its counter.
type Uniform struct{}

func (Conv) name() string        { return "conv" }
func (ConvImages) name() string  { return "conv ∂images" }
func (ConvFilters) name() string { return "conv ∂filters" }
func (MaxPool) name() string     { return "max pool" }
func (MaxUnpool) name() string   { return "max unpool" }
func (Overlay) name() string     { return "overlay" }
func (Gather) name() string      { return "gather" }
func (Scatter) name() string     { return "scatter" }
func (Uniform) name() string     { return "uniform" }

// Precision is what the operands of a float32 product or convolution may be rounded to.
type Precision uint8

// The precisions.
const (
	Exact Precision = iota
	TF32
	BF16
)
