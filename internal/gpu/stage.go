//go:build cuda

package gpu

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/upstream"
)

// Op is an op of ours. Its CUDADo hands its arguments to Run.
type Op interface {
	G.Op
	G.CUDADoer
	Traits() Traits
	Job() *Job
}

// anchor lays the new tape.
type anchor struct{ upstream.Stub }

func (anchor) CUDADo(extern G.External, _ G.Device, _ G.Value, _ ...G.Value) (G.Value, error) {
	return G.NewF64(0), link(extern)
}

// Hidden keeps the anchor from being a root, which G.Grad would remove, while nothing reads it.
func (anchor) Hidden() {}

// Anchor makes sure that machines of g get the new tape.
func Anchor(g *G.ExprGraph) *G.Node { return upstream.InsertStub(g, anchor{"GPU"}, upstream.FirstID) }

// SetTraining is the only call that an op gets from NewTapeMachine once the engine exists.
func (anchor) SetTraining(bool) error {
	upstream.AwaitEngines()
	return nil
}

// stage stands between an op of ours and an operand that is not ours. It ties the anchor to the graph, subgraphs
// included. And as it is declared a scalar, Gorgonia does not reserve 2.5 times the operand's size on the device.
// The new tape leaves it out.
type stage struct{ upstream.Stub }

func (stage) DiffWRT(int) []bool { return []bool{true, false} }

func (stage) SymDiff(_ G.Nodes, _, grad *G.Node) (G.Nodes, error) { return G.Nodes{grad, nil}, nil }

// Stage returns the children of a node of ours that has the given operands.
func Stage(operands G.Nodes) G.Nodes {
	children := make(G.Nodes, len(operands))
	for i, n := range operands {
		if _, ours := n.Op().(Op); !ours {
			n = upstream.InsertStub(n.Graph(), stage{"to GPU"}, 0, n, Anchor(n.Graph()))
		}
		children[i] = n
	}
	return children
}

// Unstage returns the operand that a child stands for.
func Unstage(child *G.Node) *G.Node {
	if _, ok := child.Op().(stage); ok {
		return upstream.Children(child)[0]
	}
	return child
}

// IsPlumbing reports whether Stage made the node.
func IsPlumbing(n *G.Node) bool {
	switch n.Op().(type) {
	case stage, anchor:
		return true
	}
	return false
}
