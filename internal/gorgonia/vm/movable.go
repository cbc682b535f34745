package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// G.UnsafeLet moves a slice only if its node has the built-in op. So such a node keeps that op, and reads a carrier in
// place of its operand. A tape gets our op instead. For any other machine the carrier hands over the operand, packed and
// in its declared shape, of which the built-in op is right.
type carrier struct {
	private.Stub
	op *Op
}

// put returns a draft's node to the graph.
func (r *registry) put(rebuild *private.Rebuild, d Draft, children G.Nodes) {
	dropPlaceholder(d.Node)
	op, ours := d.Op.(*Op)
	if ours {
		op = op.Copy()
		if op.attach(r, d.Node); op.member != nil {
			op.member.op.site = op.site
		}
	}
	switch {
	case !ours:
		rebuild.Put(d.Node, d.Op, children, false)
	case op.Builtin == nil:
		children = withAdded(d.Node, children)
		op.site.readsAdded = len(children) > len(op.In)
		rebuild.Put(d.Node, op, children, op.member != nil)
	default:
		c := &carrier{private.Stub(fmt.Sprint("operand of slice ", d.Node.ID())), op}
		rebuild.Put(d.Node, op.Builtin, G.Nodes{private.Insert(r.graph, c, children, private.Type(op.In[0]), op.In[0].Shape)}, true)
	}
	if d.Orphan {
		private.HideRoot(d.Node)
	}
}

// skipCarrier lets a slice read its operand during a loan. A later G.Grad gives the carrier another reader.
func (s *site) skipCarrier() {
	children := private.Children(s.node)
	if s.scan().count[children[0]] == 1 {
		s.standAside(children[0])
	}
	private.SetChildren(s.node, private.Children(children[0]))
	s.undo = append(s.undo, func() { private.SetChildren(s.node, children) })
}

// OpOf returns the op that a node stands for.
func OpOf(n *G.Node) G.Op {
	if r, ok := n.Op().(*retired); ok {
		return r.Op
	}
	if children := private.Children(n); len(children) == 1 {
		if c, ok := children[0].Op().(*carrier); ok && n.Op() == c.op.Builtin {
			return c.op
		}
	}
	return n.Op()
}

// operandOf returns the operand that a child stands for.
func operandOf(child *G.Node) *G.Node {
	if _, carries := child.Op().(*carrier); carries || standsBetween(child) {
		return operandOf(private.Children(child)[0])
	}
	return child
}

func (c *carrier) Do(inputs ...G.Value) (G.Value, error) {
	c.op.site.ranUntaped()
	a, err := packed(inputs[0], c.op.In[0])
	if err != nil {
		return nil, err
	}
	return a.Dense(0), nil
}

// ReturnsPtr is true, and keeps the operand's memory from the next op.
func (c *carrier) ReturnsPtr() bool { return c.op.ReturnsPtr() }

// OverwritesInput starts the slice's loan.
func (c *carrier) OverwritesInput() int { return c.op.OverwritesInput() }

func (c *carrier) CallsExtern() bool {
	c.op.site.locked(func() { c.op.site.asked = false })
	return false
}

func (c *carrier) SetTraining(training bool) error { return c.op.SetTraining(training) }

func (c *carrier) siteOf() *site { return c.op.site }

func (c *carrier) detached(own *modes) G.Op { return &carrier{c.Stub, c.op.detached(own).(*Op)} }

func (*carrier) DiffWRT(inputs int) []bool { return append([]bool{true}, make([]bool, inputs-1)...) }

func (*carrier) SymDiff(inputs G.Nodes, _, grad *G.Node) (G.Nodes, error) {
	return append(G.Nodes{grad}, make(G.Nodes, len(inputs)-1)...), nil
}

func (c *carrier) DoDiff(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	part, err := output.Grad()
	if err != nil {
		return err
	}
	return addToGradient(inputs[0], part, c.op.In[0])
}

// copySlice is runAlone for a slice that may move, and so can have no executable.
func (op *Op) copySlice(operand G.Value) (G.Value, error) {
	whole, err := value.HostArray(operand, op.In[0])
	if err != nil {
		return nil, err
	}
	now, err := op.Live.current(op.Op.Op, nil)
	if err != nil {
		return nil, err
	}
	r, _, _ := now.Range()
	part := array.Array{Spec: whole.Clone(), Strides: whole.Strides}
	if part.Shape[r.Axis] = r.Count; part.Count() > 0 {
		part.Data = whole.Data[r.Start*whole.Strides[r.Axis]*whole.Type.Size():]
		part.Strides[r.Axis] *= r.Step
	}
	result, err := cpu.Convert(&part, part.Type)
	result = array.Over(op.Out, result.Data)
	return private.Value(&result, 0), err
}

// samples returns the slices that pick a small part of a variable on the host that is not trained. That may be a whole
// data set, which must not go to a device, and whose slices move in every run. So they stay out of the schedule.
func samples(drafts []Draft) map[*G.Node]bool {
	slicesOf := map[*G.Node][]*Draft{}
	for i := range drafts {
		d := &drafts[i]
		if op, ours := d.Op.(*Op); ours && op.Builtin != nil {
			if v := d.Operands[0]; v.IsVar() && v.Deriv() == nil && value.ResidentOf(v.Value()) == nil {
				slicesOf[v] = append(slicesOf[v], d)
			}
		}
	}
	small := map[*G.Node]bool{}
	for _, list := range slicesOf {
		picked := 0
		for _, d := range list {
			picked += d.Op.(*Op).Out.Count()
		}
		for _, d := range list {
			small[d.Node] = 2*picked <= d.Op.(*Op).In[0].Count()
		}
	}
	return small
}
