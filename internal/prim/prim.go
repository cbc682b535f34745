// Package prim holds the primitives: the few things that a backend must know how to do. Every op is written in them.
// They are pure data, which package lower makes and package sched arranges.
package prim

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
)

// Op is a primitive. It is immutable, and no view that it reads or writes is empty.
type Op interface {
	fmt.Stringer
	Reads() []View
	Writes() []View
	// Work describes it without its buffers.
	Work() string
}

// Map runs a program on every element. All its views have one shape.
type Map struct {
	Program *expr.Program
	In, Out []View
}

// Reads returns the operands.
func (m *Map) Reads() []View { return m.In }

// Writes returns the results.
func (m *Map) Writes() []View { return m.Out }

// Shape returns the shape that the program runs over.
func (m *Map) Shape() []int { return m.Out[0].Shape }

// Work names the program's ops and the shape.
func (m *Map) Work() string { return fmt.Sprintf("map{%s} %v", m.Program.Summary(), m.Shape()) }

func (m *Map) String() string {
	return fmt.Sprintf("%s = map{%s}(%s)", List(m.Out), m.Program.Summary(), List(m.In))
}

// List prints values with commas between them.
func List[T fmt.Stringer](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.String()
	}
	return strings.Join(texts, ", ")
}

// Step is a primitive in its place.
type Step struct {
	Op
	// Stage is the part of the run that it belongs to. Between two stages the host does work of its own.
	Stage int
	// Origins says which nodes it computes, as indices into Graph.Origins.
	Origins []int
}

// Port is a buffer that the caller gives or gets, whole.
type Port struct {
	Buffer Buffer
	// Stage is the one that an input is given to, or that an output comes from.
	Stage int
	Place Place
	// Bucket, unless it is 0, has an output averaged over the ranks of a world, at once with the others of that number. Buckets take
	// their turns by their numbers, and no later stage reads what they have.
	Bucket int
}

// Place says where the caller has a port's value. On the CPU a port is OnHost or AsItLies.
type Place uint8

// The places.
const (
	OnHost    Place = iota // and so is transferred
	OnDevice               // already, or from now on
	Immediate              // one element on the host, which kernels get as an argument
	AsItLies               // on the host, and not packed: the buffer is all the memory from its first element to its last
)

// Graph is primitives in an order in which they can run. Every element of a buffer is written once.
type Graph struct {
	Buffers         []array.Spec
	Inputs, Outputs []Port
	Numbers         []Number
	Steps           []Step
	Origins         []Origin
}

// Number is a buffer of one element that never changes. Like an Immediate port, it has no memory on a device.
type Number struct {
	Buffer Buffer
	Bits   uint64
}

// Origin is a node that primitives come from.
type Origin struct {
	// Op starts its errors.
	Op string
	// Name is the one that the user gave it, if any. ID is 0 for work that is in no graph.
	Name string
	ID   int64
}

func (o Origin) String() string {
	if o.Name != "" || o.ID == 0 {
		return cmp.Or(o.Name, o.Op)
	}
	return fmt.Sprintf("%s #%d", o.Op, o.ID)
}
