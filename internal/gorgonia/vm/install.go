//go:build !cuda

package vm

import (
	"cmp"
	"maps"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
)

// BuildDevice returns the device that this build uses where the user names none: nil, which is the CPU.
func BuildDevice() (*backend.Device, error) { return nil, nil }

// Install fills g anew with the drafts, which come after their operands, and makes it run by the settings.
func Install(g *G.ExprGraph, drafts []Draft, s Settings) (a Account) {
	if d := driverOf(g); d != nil && d.graph == g {
		d.unload()
		d.replaced, d.tape = true, nil
	}
	r, rebuild := newRegistry(g), private.StartRebuild(g)
	defer rebuild.Finish()
	defer hold(g, drafts)
	defer refreshFirst(g, drafts)
	if r.enclose(); s.Device == nil && !s.Fuse && !s.Reuse {
		for _, draft := range drafts {
			r.put(rebuild, draft, viaStore(draft, draft.Operands))
		}
		return a
	}
	d, changing := &driver{Plan: newPlan(drafts, s), registry: r}, Changing(drafts)
	d.look(drafts)
	for _, draft := range drafts {
		children := draft.Operands
		if d.memberOf[draft.Node] == nil && d.Device != nil {
			children = d.viaHost(draft, changing)
		}
		r.put(rebuild, draft, viaStore(draft, children))
	}
	d.addSteps()
	d.hostReaders = hostReaders(drafts)
	return d.account()
}

// holder reads values at the end of a run, so that the register allocator lets no op overwrite them.
type holder struct{ private.Stub }

func (holder) Hidden() {}

func hold(g *G.ExprGraph, drafts []Draft) {
	var held G.Nodes
	for _, d := range drafts {
		if d.Held {
			held = append(held, d.Node)
		}
	}
	if len(held) > 0 {
		private.InsertStub(g, holder{"hold"}, private.LateID/2-1, held...)
	}
}

// refresher runs before any op that is not ours, and brings up to date the host tensors that those read.
type refresher struct{ private.Stub }

func (refresher) Hidden() {}

func (refresher) Do(inputs ...G.Value) (G.Value, error) {
	for _, v := range inputs {
		if err := value.Refresh(v); err != nil {
			return nil, err
		}
	}
	return G.NewF64(0), nil
}

func refreshFirst(g *G.ExprGraph, drafts []Draft) {
	read := slices.SortedFunc(maps.Keys(hostReaders(drafts)), func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
	if len(read) > 0 {
		private.InsertStub(g, refresher{"refresh"}, private.FirstID/2, read...)
	}
}

// store stands between a G.Set and its value, which it copies to its second child.
type store struct{ private.Stub }

func (store) Do(inputs ...G.Value) (G.Value, error) {
	return G.NewF64(0), assign("G.Set", inputs[1], inputs[0])
}

// viaStore returns the children that make a G.Set work, and those of any other node as they are.
func viaStore(d Draft, children G.Nodes) G.Nodes {
	if private.Kind(d.Op) != private.Set || StoresItself(d.Operands[0], d.Operands[1]) {
		return children
	}
	return G.Nodes{children[0], private.InsertStub(d.Node.Graph(), store{"store"}, 0, children[1], children[0])}
}

// hostCopy is the name of the op that stands between a built-in op and a variable that may be on a device.
var hostCopy = lower.Named("to the host")

// viaHost returns the children of an opaque node of a graph on a device. A slice of a variable that is not trained
// stays as it is, since that may be a whole data set.
func (r *registry) viaHost(d Draft, changing map[*G.Node]bool) G.Nodes {
	_, ours := d.Op.(*Op)
	_, hidden := d.Op.(private.Hidden)
	children := slices.Clone(d.Operands)
	for i, o := range children {
		spec, err := private.Spec(o)
		data := private.Kind(d.Op) == private.Slice && o.Deriv() == nil && value.ResidentOf(o.Value()) == nil
		if o.IsVar() && err == nil && len(spec.Shape) > 0 && !ours && !hidden && !changing[o] && !data {
			children[i] = r.add(New(lower.NewReshape(hostCopy, spec, spec.Shape)), o)
			private.MarkAdded(children[i])
		}
	}
	return children
}

func (*Op) children(operands G.Nodes) G.Nodes { return operands }

// standsBetween reports whether a node only brings an operand to its reader.
func standsBetween(n *G.Node) bool {
	op, ours := n.Op().(*Op)
	_, stores := n.Op().(store)
	return stores || ours && op.Name == hostCopy
}

// IsPlumbing reports whether the node is there only to make others run.
func IsPlumbing(n *G.Node) bool {
	_, drives := n.Op().(interface{ drives() *driver })
	_, holds := n.Op().(holder)
	_, refreshes := n.Op().(refresher)
	return drives || holds || refreshes || operandOf(n) != n
}

// driverOf returns what drives g, or the graph that g is a clone of.
func driverOf(g *G.ExprGraph) *driver {
	if n := private.Find(g, private.FirstID); n != nil {
		return n.Op().(*detector).driver
	}
	return nil
}

// SettingsOf returns the settings that g was last given.
func SettingsOf(g *G.ExprGraph) Settings {
	if d := driverOf(g); d != nil {
		return d.Settings
	}
	return Settings{}
}

// SetInto gives a node of ours a destination.
func SetInto(n *G.Node, dst G.Value) error {
	m := n.Op().(*Op).member
	if m == nil || m.node != n {
		return errs.New(errs.ErrArgument, "node %s is in no schedule: call ops.Fuse or ops.Replace with ops.On first", n.Name())
	}
	m.op.Into = dst
	private.SetOp(n, n.Op().(*Op).Delivering(m.op.Delivery))
	LookAgain(n.Graph())
	return nil
}

// LookAgain has the next run find out anew who reads what.
func LookAgain(g *G.ExprGraph) {
	if d := driverOf(g); d != nil && d.graph == g {
		d.size = 0
	}
}
