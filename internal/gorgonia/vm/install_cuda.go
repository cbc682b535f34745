//go:build cuda

package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cuda"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// BuildDevice returns the device that this build uses where the user names none.
func BuildDevice() (*backend.Device, error) { return cuda.Default() }

// anchor is a node that runs first, and lays a new tape: see link.go.
type anchor struct {
	private.Stub
	settings Settings
}

func (a anchor) CUDADo(extern G.External, _ G.Device, _ G.Value, _ ...G.Value) (G.Value, error) {
	return G.NewF64(0), link(extern, a.settings)
}

// Hidden keeps the anchor from being a root, which G.Grad would remove, while nothing reads it.
func (anchor) Hidden() {}

// addAnchor returns the graph's anchor, which keeps its settings if there is one already.
func addAnchor(g *G.ExprGraph, s Settings) *G.Node {
	return private.InsertStub(g, anchor{"GPU", s}, private.FirstID)
}

// transfer stands between an op of ours and an operand that is not ours. As it is
// declared a scalar, Gorgonia does not reserve 2.5 times the operand's size on the device.
// The new tape leaves it out.
type transfer struct{ private.Stub }

func (transfer) DiffWRT(int) []bool { return []bool{true} }

func (transfer) SymDiff(_ G.Nodes, _, grad *G.Node) (G.Nodes, error) { return G.Nodes{grad}, nil }

// children ends with the anchor if an operand is not ours, so that subgraphs have it too.
func (*Op) children(operands G.Nodes) G.Nodes {
	children, transfers := slices.Clone(operands), false
	for i, n := range operands {
		if _, ours := n.Op().(*Op); !ours {
			children[i], transfers = private.InsertStub(n.Graph(), transfer{"to GPU"}, 0, n), true
		}
	}
	if transfers {
		children = append(children, addAnchor(operands[0].Graph(), Settings{}))
	}
	return children
}

// ShortTape has nothing to do, since every tape is laid anew.
func ShortTape(G.VM) {}

// standsBetween reports whether a node only brings an operand to its reader.
func standsBetween(n *G.Node) bool {
	_, ties := n.Op().(transfer)
	return ties
}

// IsPlumbing reports whether the node is there only to make others run.
func IsPlumbing(n *G.Node) bool {
	_, isAnchor := n.Op().(anchor)
	return isAnchor || operandOf(n) != n
}

// Install fills g anew with the drafts, which come after their operands, and makes it run by the settings.
func Install(g *G.ExprGraph, drafts []Draft, s Settings) Account {
	earlier := private.Find(g, private.FirstID)
	r, rebuild := newRegistry(g), private.StartRebuild(g)
	defer rebuild.Finish()
	if r.enclose(); earlier != nil { // which older subgraphs have
		rebuild.Put(earlier, anchor{"GPU", s}, nil, false)
	}
	addAnchor(g, s) // also a graph with no op of ours needs it: on the old tape even G.Read can panic
	for _, d := range drafts {
		children := d.Operands
		if op, ours := d.Op.(*Op); ours && op.Builtin == nil {
			children = op.children(children)
		}
		r.put(rebuild, d, children)
	}
	p := newPlan(drafts, s)
	p.look(drafts)
	return p.account()
}

// SettingsOf returns the settings that g was last given.
func SettingsOf(g *G.ExprGraph) Settings {
	if n := private.Find(g, private.FirstID); n != nil {
		return n.Op().(anchor).settings
	}
	return Settings{}
}

func (s Settings) device() (*backend.Device, error) {
	if s.Device != nil {
		return s.Device, nil
	}
	return BuildDevice()
}

// SetInto gives a node of ours a destination.
func SetInto(n *G.Node, dst G.Value) error {
	op := n.Op().(*Op).Copy()
	op.Into = dst
	private.SetOp(n, op)
	return nil
}

// LookAgain has nothing to do, since each machine finds out by itself who reads what.
func LookAgain(*G.ExprGraph) {}
