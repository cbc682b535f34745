package prim

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
)

// PackedConv says how a Convolve reads its images. Unless they are Planar they are of (batch, height, width, channels).
type PackedConv struct {
	Window
	Planar bool
}

// Convolve is a convolution on the host whose filters are constant, so that it can keep them in a form of its own. Its
// images are packed, and its result is of (positions in all images, filters).
type Convolve struct {
	PackedConv
	// Positions has their numbers along the height and the width of one image.
	Positions            [2]int
	Images, Filters, Out View
	Epilogue
}

// Reads returns the operands, and those of Then that come from outside.
func (c *Convolve) Reads() []View { return c.reads([]View{c.Images, c.Filters}, c.Out) }

// Writes returns the results that have memory.
func (c *Convolve) Writes() []View { return c.writes([]View{c.Out}) }

// Work names the shapes and the epilogue.
func (c *Convolve) Work() string {
	return fmt.Sprintf("packed conv %v, %v%s", c.Images.Shape, c.Filters.Shape, c.work())
}

func (c *Convolve) String() string {
	return fmt.Sprintf("%v = packed conv%v(%v, %v)%s", c.Out, c.PackedConv, c.Images, c.Filters, c.text())
}

// Result implements WithEpilogue.
func (c *Convolve) Result() (View, Epilogue) { return c.Out, c.Epilogue }

// With implements WithEpilogue.
func (c *Convolve) With(e Epilogue) Op {
	changed := *c
	changed.Epilogue = e
	return &changed
}

// Convolve takes images of (batch, channels, height, width) that are not empty, and gives such a view of a result whose
// channels are last in memory.
func (b *Builder) Convolve(w Window, positions [2]int, images, filters View) View {
	const mostPlanes = 8 // of images that are not worth a transpose
	c := &Convolve{PackedConv: PackedConv{w, images.Shape[1] <= mostPlanes && !images.ChannelsLast()}, Positions: positions, Filters: filters}
	if c.Images = images; !c.Planar {
		c.Images = images.Permuted(0, 2, 3, 1)
	}
	batch := images.Shape[0]
	c.Images, c.Out = b.Pack(c.Images), b.New(array.Spec{Type: images.Type, Shape: []int{batch * positions[0] * positions[1], filters.Shape[0]}})
	b.emit(c)
	return b.Reshape(c.Out, []int{batch, positions[0], positions[1], filters.Shape[0]}).Permuted(0, 3, 1, 2)
}
