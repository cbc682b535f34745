package exec

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/graph"
)

// Model is a graph with all that gives its inputs. Its outputs are on the host, and each is a node of its own that only
// copies. The first of them are the results, and the others are for its HostOps and its Stores.
type Model struct {
	*graph.Graph
	// Sources has one for each input.
	Sources []Source
	// Arguments describes those of a run.
	Arguments []Parameter
	Results   int
	Stores    []Store
	// Check, unless it is nil, says why the graph no longer computes what it was made for.
	Check func() error
}

// Parameter is an argument as the user has declared it.
type Parameter struct {
	Name string
	array.Spec
}

// Source is one of the types below.
type Source interface{ source() }

// Argument is the one that has this index.
type Argument int

// Weight is a value that the user may change between runs.
type Weight struct {
	Name string
	Read func() (backend.Value, error)
	// Anonymous means that each graph has a tensor of its own for it, so that only its elements tell it from others.
	Anonymous bool
	// Immediate marks a scalar that a device takes as an argument of its kernels.
	Immediate bool
}

// Draw is a value that is new in each run.
type Draw struct {
	Spec array.Spec
	Next func(into *array.Array)
}

// HostOp computes an input from some outputs of earlier stages.
type HostOp struct {
	Name    string
	Outputs []int
	Do      func(operands []array.Array) (array.Array, error)
}

func (Argument) source()  {}
func (*Weight) source()   {}
func (Draw) source()      {}
func (*HostOp) source()   {}
func (*constant) source() {}
