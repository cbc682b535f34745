package prim

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
)

// Reduction is how a Reduce combines elements.
type Reduction string

// The reductions.
const (
	Sum Reduction = "sum"
	Max Reduction = "max"
	Min Reduction = "min"
)

// Extents describes a packed array as (Outer, Length, Inner).
type Extents struct{ Outer, Length, Inner int }

// ExtentsAlong returns those of a shape with one axis as the middle one.
func ExtentsAlong(shape []int, axis int) Extents {
	return Extents{array.Count(shape[:axis]), shape[axis], array.Count(shape[axis+1:])}
}

// Reduce reduces a packed operand along the middle one of its Extents, into a packed result.
type Reduce struct {
	Reduction Reduction
	Extents
	In, Out View
}

// Reads returns the operand.
func (r *Reduce) Reads() []View { return []View{r.In} }

// Writes returns the result.
func (r *Reduce) Writes() []View { return []View{r.Out} }

// AsRows returns the Reduce as the one part of a Rows, or false if it cannot be one.
func (r *Reduce) AsRows() (Rows, bool) {
	const fewestLong = 32 // rows; fewer are better cut into parts
	fits := r.Inner == 1 && r.Length > 1 && max(r.Outer, r.Length) <= MostRows && (r.Length <= ShortRow || r.Outer >= fewestLong)
	return Rows{Count: r.Outer, Length: r.Length, Parts: []Op{r}}, fits && r.In.Type.IsFloat()
}

// Work names the reduction and the extents.
func (r *Reduce) Work() string {
	return fmt.Sprintf("%s %d×[%d]×%d", r.Reduction, r.Outer, r.Length, r.Inner)
}

func (r *Reduce) String() string {
	return fmt.Sprintf("%v = %s{%d×[%d]×%d}(%v)", r.Out, r.Reduction, r.Outer, r.Length, r.Inner, r.In)
}

// Reduced returns a shape with 1 in place of each marked axis.
func Reduced(shape []int, along []bool) []int {
	rest := slices.Clone(shape)
	for i := range rest {
		if along[i] {
			rest[i] = 1
		}
	}
	return rest
}

// Reduce reduces v along the marked axes, which get a size of 1. It takes one pass for each group of neighbouring
// axes, innermost first. A reduction of no elements gives zero, and one of 16-bit floats a float32.
func (b *Builder) Reduce(reduction Reduction, v View, along []bool) View {
	if b.TensorCores && v.ChannelsLast() {
		return b.Reduce(reduction, v.Permuted(ChannelsLast...), []bool{along[0], along[2], along[3], along[1]}).Permuted(Inverse(ChannelsLast)...)
	}
	v = b.Widen(v)
	shape := v.Shape
	result := array.Spec{Type: v.Type, Shape: Reduced(shape, along)}
	if v.Count() == 0 {
		return b.Zeros(result)
	}
	v = b.Pack(v)
	pass := func(e Extents) {
		out := b.New(array.Spec{Type: v.Type, Shape: []int{e.Outer, e.Inner}})
		b.emit(&Reduce{reduction, e, v, out})
		v = out
	}
	inner := 1
	for axis := len(shape) - 1; axis >= 0; {
		if !along[axis] {
			inner *= shape[axis]
			axis--
			continue
		}
		length := 1
		for ; axis >= 0 && (along[axis] || shape[axis] == 1); axis-- {
			length *= shape[axis]
		}
		if length > 1 {
			pass(Extents{array.Count(shape[:axis+1]), length, inner})
		}
	}
	return b.Reshape(v, result.Shape)
}
