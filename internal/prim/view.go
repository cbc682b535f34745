package prim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
)

// Buffer is an index into Graph.Buffers.
type Buffer int

func (b Buffer) String() string { return fmt.Sprint("b", int(b)) }

// View is a way of reading or writing a buffer. Reshapes, transposes, slices and broadcasts make views, and move no data.
type View struct {
	array.Spec
	Buffer Buffer
	// Strides and Offset count elements. An axis of size 1 has a stride of 0.
	Strides array.Strides
	Offset  int
	// Immediate marks a view of such a port. It has no memory, so only a Map can read it.
	Immediate bool
	// Counts marks a view of Builder.Positions, whose elements a kernel may work out rather than read.
	Counts bool
}

// Whole returns the packed view of a buffer.
func Whole(b Buffer, s array.Spec) View {
	return View{Spec: s, Buffer: b}.with(s.Shape, array.RowMajor(s.Shape))
}

func (v View) with(shape []int, strides array.Strides) View {
	v.Shape, v.Strides = shape, array.Strides{}
	for i, d := range shape {
		if d != 1 {
			v.Strides[i] = strides[i]
		}
	}
	return v
}

// Equal reports whether both views are the same.
func (v View) Equal(o View) bool {
	return v.Buffer == o.Buffer && v.Offset == o.Offset && v.Strides == o.Strides && v.Spec.Equal(o.Spec)
}

// Packed reports whether the elements lie in row-major order from the buffer's start, with no gaps.
func (v View) Packed() bool { return !v.Immediate && v.Equal(Whole(v.Buffer, v.Spec)) }

// Contiguous is Packed for a view that may start anywhere.
func (v View) Contiguous() bool {
	v.Offset = 0
	return v.Packed()
}

// ChannelsLast reports whether the view is of images that lie in the order (batch, height, width, channels), and not in its own.
func (v View) ChannelsLast() bool {
	return len(v.Shape) == 4 && !v.Contiguous() && v.Permuted(ChannelsLast...).Contiguous()
}

// ChannelsLast is that order of the axes of images.
var ChannelsLast = []int{0, 2, 3, 1}

// Order returns the axes as they lie in memory, outermost first. Those without a stride come first.
func (v View) Order() []int {
	order := InOrder(len(v.Shape))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(uint(v.Strides[b]-1), uint(v.Strides[a]-1)) })
	return order
}

// InOrder returns 0, 1 and so on.
func InOrder(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// Inverse returns the order that undoes another.
func Inverse(order []int) []int { return array.Axes(order).Inverse(len(order)) }

// Aligned reports whether the first element is as aligned as a buffer.
func (v View) Aligned() bool { return v.Offset*v.Type.Size()%256 == 0 }

// Restrided returns the view of another shape and strides from the same first element.
func (v View) Restrided(shape []int, strides ...int) View {
	var all array.Strides
	copy(all[:], strides)
	return v.with(shape, all)
}

// Permuted returns the view whose i-th axis is v's order[i]-th.
func (v View) Permuted(order ...int) View {
	shape := make([]int, len(order))
	for i, axis := range order {
		shape[i] = v.Shape[axis]
	}
	return v.Along(order, shape)
}

// Repeats reports whether the view reads some element more than once.
func (v View) Repeats() bool {
	for i, d := range v.Shape {
		if d > 1 && v.Strides[i] == 0 {
			return true
		}
	}
	return false
}

// End returns the index after that of the last element, in a view that is not empty.
func (v View) End() int {
	end := v.Offset + 1
	for i, d := range v.Shape {
		end += (d - 1) * v.Strides[i]
	}
	return end
}

// In returns the view as an array, given its buffer's memory.
func (v *View) In(memory []byte) array.Array {
	size := v.Type.Size()
	return array.Array{Spec: v.Spec, Strides: v.Strides, Data: memory[v.Offset*size : v.End()*size]}
}

// Along returns v as it is read by axes, for a result of the given shape.
func (v View) Along(axes array.Axes, shape []int) View {
	return v.with(shape, axes.Strides(&v.Strides))
}

// Broadcast stretches v to a shape, by NumPy's rules.
func (v View) Broadcast(shape []int) View { return v.Along(array.Aligned(v.Shape, len(shape)), shape) }

// Transposed exchanges the last two axes.
func (v View) Transposed() View {
	i, shape, strides := len(v.Shape)-2, slices.Clone(v.Shape), v.Strides
	shape[i], shape[i+1], strides[i], strides[i+1] = shape[i+1], shape[i], strides[i+1], strides[i]
	return v.with(shape, strides)
}

// Narrow keeps the indices from start up to end along one axis.
func (v View) Narrow(axis, start, end int) View { return v.Pick(axis, start, end-start, 1) }

// Pick keeps count indices along one axis, which are step apart from start on.
func (v View) Pick(axis, start, count, step int) View {
	shape := slices.Clone(v.Shape)
	shape[axis], v.Offset = count, v.Offset+start*v.Strides[axis]
	v.Strides[axis] *= step
	return v.with(shape, v.Strides)
}

// Reshaped returns v's elements in row-major order in another shape, or false if strides cannot express that.
func (v View) Reshaped(shape []int) (View, bool) {
	return v.Through(Whole(v.Buffer, array.Spec{Shape: shape}))
}

// Through returns the view that reads from v's buffer what outer would read from a packed copy of v, or false if
// strides cannot express that.
func (v View) Through(outer View) (View, bool) {
	if outer.Count() == 0 {
		return v.with(outer.Shape, array.Strides{}), true
	}
	var strides array.Strides
	unit := 1 // the distance in the copy between neighbours along a run
	for _, r := range v.Walk() {
		first := outer.Offset / unit % r.Size
		last := first
		for i, d := range outer.Shape {
			if s := outer.Strides[i]; s >= unit && s < unit*r.Size {
				if s%unit != 0 {
					return v, false
				}
				strides[i], last = s/unit*r.Stride, last+(d-1)*s/unit
			}
		}
		if last >= r.Size { // outer would step from this run into the next
			return v, false
		}
		v.Offset, unit = v.Offset+first*r.Stride, unit*r.Size
	}
	return v.with(outer.Shape, strides), true
}

// String shows the strides and the offset only of a view that is not packed.
func (v View) String() string {
	text := fmt.Sprint(v.Buffer, v.Shape)
	if !v.Packed() {
		text += fmt.Sprint(":", v.Strides[:len(v.Shape)])
	}
	if v.Offset != 0 {
		text += fmt.Sprint("+", v.Offset)
	}
	return strings.Replace(text, " ", "", 1)
}
