// Package gpu runs kernels inside Gorgonia's CUDA tape machine.
//
// That machine's own handling of the device cannot be used: its call queue races, its transfers misread strided and
// empty tensors, its results are device pointers dressed as host tensors, and it drops gradients. So every graph
// with one of our ops gets an anchor, a node that runs first. On a machine's first run the anchor lays a new tape
// (link.go) with the same nodes in the same order, whose instructions move values only where they are needed.
//
// Without -tags cuda there is no device, and what is left of the package does nothing.
package gpu

import G "gorgonia.org/gorgonia"

// Traits are what the tape needs to know of an op beside its arithmetic.
type Traits struct {
	// Name starts the op's errors.
	Name string
	// ShapeOnly means that the op never reads its operands' elements.
	ShapeOnly bool
	// InPlace allows the op to write over its first operand.
	InPlace bool
	// Kept means that the user reads the node's value.
	Kept bool
	// Pinned asks for the host copy of the value to be in page-locked memory.
	Pinned bool
	// Into, if not nil, holds the value when a run ends.
	Into G.Value
}
