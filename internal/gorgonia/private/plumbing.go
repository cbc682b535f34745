package private

import (
	"hash"
	"hash/fnv"
	"io"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Stub is the base of small ops that only steer the VM. It is the op's name, and its node is a float64 scalar.
type Stub string

// Arity accepts any number of operands.
func (Stub) Arity() int { return -1 }

// Type is that of the result.
func (Stub) Type() hm.Type { return G.Float64 }

// InferShape gives a scalar.
func (Stub) InferShape(...G.DimSizer) (tensor.Shape, error) { return tensor.ScalarShape(), nil }

// Do returns a new zero.
func (Stub) Do(...G.Value) (G.Value, error) { return G.NewF64(0), nil }

// ReturnsPtr is false.
func (Stub) ReturnsPtr() bool { return false }

// CallsExtern is false.
func (Stub) CallsExtern() bool { return false }

// OverwritesInput names no operand.
func (Stub) OverwritesInput() int { return -1 }

// WriteHash writes the name.
func (s Stub) WriteHash(h hash.Hash) { _, _ = io.WriteString(h, "gorgems "+string(s)) }

// Hashcode hashes the name.
func (s Stub) Hashcode() uint32 { return Hashcode(s) }

func (s Stub) String() string { return string(s) }

// DiffWRT is false for every operand. G.Grad fails on an op that gives nil.
func (Stub) DiffWRT(inputs int) []bool { return make([]bool, inputs) }

// SymDiff gives no gradients.
func (Stub) SymDiff(inputs G.Nodes, _, _ *G.Node) (G.Nodes, error) {
	return make(G.Nodes, len(inputs)), nil
}

// Hashcode is the usual Op.Hashcode, from WriteHash.
func Hashcode(op interface{ WriteHash(hash.Hash) }) uint32 {
	h := fnv.New32a()
	op.WriteHash(h)
	return h.Sum32()
}

// Failed is the op of a node that cannot be used. Running the node, or building on it, gives the error.
type Failed struct {
	Stub
	Err error
}

// Do returns the error.
func (f Failed) Do(...G.Value) (G.Value, error) { return nil, f.Err }

// FailedNode returns a node outside any graph that carries an error, for a constructor that cannot return one.
func FailedNode(err error) *G.Node {
	n := new(G.Node)
	G.WithOp(Failed{"failed", err})(n)
	return n
}

// OnHost hides an op's CUDADo, so that a machine runs it on the CPU. It never overwrites an operand by itself.
type OnHost struct{ G.Op }

// CallsExtern is false.
func (OnHost) CallsExtern() bool { return false }

// OverwritesInput names no operand.
func (OnHost) OverwritesInput() int { return -1 }

// UnsafeDo passes the call on if the op can work in place.
func (o OnHost) UnsafeDo(inputs ...G.Value) (G.Value, error) {
	if op, ok := o.Op.(G.UnsafeDoer); ok {
		return op.UnsafeDo(inputs...)
	}
	return o.Do(inputs...)
}
