// Package graph is a model as ops of ours, free of Gorgonia and of any run's state. It has the passes that see whole ops:
// the walk that differentiates, and the folding of constants. Lower hands a graph on to the scheduler.
package graph

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/structure"
)

// Op is an op with its fingerprint.
type Op struct {
	*lower.Op
	Fingerprint [sha256.Size]byte
}

// NewOp takes an op's fingerprint, which is worth doing once for many nodes.
func NewOp(op *lower.Op) Op { return Op{op, op.Fingerprint()} }

// Value is one of a graph's inputs, or the result of one of its nodes.
type Value struct {
	IsInput bool
	Index   int
}

// Layout is how a run gives an input.
type Layout struct {
	Place prim.Place
	// Strides are those of an input that is given AsItLies.
	Strides array.Strides
}

// Input is a value that each run is given.
type Input struct {
	array.Spec
	Layout
	// Constant means that the host is given the value when it compiles the graph.
	Constant bool
}

// Node applies an op.
type Node struct {
	Op
	Operands []Value
	Origin   prim.Origin
	// Stage is the part of the run that it belongs to. An input is given to the stage that reads it first.
	Stage int
}

// Output is a value that each run gives. It comes from the stage of its node.
type Output struct {
	Node  int
	Place prim.Place
	// Copied keeps it apart from what later stages read, so that the caller may overwrite it meanwhile.
	Copied bool
	// OfWeight marks a gradient that mixed precision leaves in float32.
	OfWeight bool
	// Bucket is that of its prim.Port.
	Bucket int
}

// Graph has its nodes by stage, and each after its operands.
type Graph struct {
	Inputs  []Input
	Nodes   []Node
	Outputs []Output
	// Precision is for products and convolutions.
	Precision prim.Precision
}

// AddInput returns a new input.
func (g *Graph) AddInput(in Input) Value {
	g.Inputs = append(g.Inputs, in)
	return Value{IsInput: true, Index: len(g.Inputs) - 1}
}

// Add returns a new node's result.
func (g *Graph) Add(n Node) Value {
	g.Nodes = append(g.Nodes, n)
	return Value{Index: len(g.Nodes) - 1}
}

// Spec returns a value's type and shape.
func (g *Graph) Spec(v Value) array.Spec {
	if v.IsInput {
		return g.Inputs[v.Index].Spec
	}
	return g.Nodes[v.Index].Out
}

// Key is the same for graphs that are the same.
func (g *Graph) Key() [sha256.Size]byte {
	key := structure.Append(make([]byte, 0, 96*len(g.Nodes)), []any{g.Inputs, g.Outputs, g.Precision})
	put := func(n int) { key = binary.AppendVarint(key, int64(n)) }
	for i := range g.Nodes { // by hand, since a model may build a large graph for each batch
		n := &g.Nodes[i]
		for _, number := range [...]int{n.Stage, int(n.Origin.ID), len(n.Origin.Op), len(n.Origin.Name)} {
			put(number)
		}
		key = append(append(append(key, n.Origin.Op...), n.Origin.Name...), n.Fingerprint[:]...)
		for _, v := range n.Operands {
			if v.IsInput {
				put(^v.Index)
			} else {
				put(v.Index)
			}
		}
	}
	return sha256.Sum256(key)
}
