package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// G.UnsafeLet moves a slice only if its node has the built-in op. So such a node keeps that op, and reads a carrier in
// place of its operand. Where a Plan has computed the slice, the carrier hands the built-in op a value whose every slice
// is that result. Elsewhere it hands over the operand, packed and in its declared shape, of which the built-in op is right.
type carrier struct {
	private.Stub
	op   *Op
	node *G.Node
}

// put returns a draft's node to the graph.
func put(r *private.Rebuild, d Draft, children G.Nodes) {
	switch op, ours := d.Op.(*Op); {
	case !ours:
		r.Put(d.Node, d.Op, children, false)
	case op.Builtin == nil:
		if op.member == nil { // a member has a copy already
			op = op.Copy()
		}
		op.site = &site{node: d.Node}
		r.Put(d.Node, op, children, op.member != nil)
	default:
		c := &carrier{Stub: private.Stub(fmt.Sprint("operand of slice ", d.Node.ID())), op: op}
		c.node = private.Insert(d.Node.Graph(), c, children, private.Type(op.In[0]), op.In[0].Shape)
		r.Put(d.Node, op.Builtin, G.Nodes{c.node}, true)
	}
	if d.Orphan {
		private.HideRoot(d.Node)
	}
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
	if m := c.op.member; m != nil && inputs[len(inputs)-1] == G.Value(&m.plan.mark) {
		// A later G.Grad adds a reader that needs the operand, but not to a tape that leaves the operand out.
		if m.computed() && (len(private.Readers(c.node)) == 1 || inputs[0] == nil) {
			m.handedIn = m.plan.run
			v, err := m.result()
			return &sliced{nothing, c.op.In[0].Shape, v}, err
		}
		m.plan.anyAlone = true
		if err := placeTotals(m.weights, nil); err != nil {
			return nil, err
		}
	}
	a, err := packed(inputs[0], c.op.In[0])
	if err != nil {
		return nil, err
	}
	return a.Dense(0), nil
}

// ReturnsPtr is true, and keeps the operand's memory from the next op.
func (*carrier) ReturnsPtr() bool { return true }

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

// nothing lends its methods to values that only steer a built-in op or the machine.
var nothing = tensor.New(tensor.Of(tensor.Bool), tensor.WithShape(1))

// sliced answers the calls that the built-in op makes.
type sliced struct {
	tensor.View
	shape  tensor.Shape
	result G.Value
}

func (s *sliced) Shape() tensor.Shape                        { return s.shape }
func (s *sliced) Slice(...tensor.Slice) (tensor.View, error) { return s, nil }
func (s *sliced) ScalarValue() any                           { return s.result.Data() }

func (s *sliced) IsScalar() bool {
	_, is := s.result.(G.Scalar)
	return is
}

func (s *sliced) Materialize() tensor.Tensor {
	t, _ := s.result.(tensor.Tensor)
	return t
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
