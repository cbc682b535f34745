package rewrite

import (
	"cmp"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Transplant calls one of Gorgonia's constructors in a graph of its own, where it can merge with nothing, and adds the
// swapped nodes to g. The operands have passed node.Check.
func Transplant(g *G.ExprGraph, operands G.Nodes, build func(g *G.ExprGraph, standIns G.Nodes) (*G.Node, error)) (*G.Node, error) {
	scratch, copies, standIns := G.NewGraph(), map[*G.Node]*G.Node{}, make(G.Nodes, len(operands))
	for i, o := range operands {
		spec, _ := upstream.Spec(o)
		standIns[i] = G.NewTensor(scratch, spec.Type.Dtype(), len(spec.Shape), G.WithShape(spec.Shape...), G.WithName(fmt.Sprint("operand ", i)))
		copies[standIns[i]] = o
	}
	result, err := guarded(func() (*G.Node, error) { return build(scratch, standIns) })
	if err != nil {
		return nil, err
	}
	m, err := load(scratch, Options{Keep: G.Nodes{result}})
	if err != nil {
		return nil, err
	}
	if m.swapAll(); len(m.Left) > 0 {
		return nil, cmp.Or(m.byNode[m.Left[0].Node].refusal, errs.New(errs.ErrArgument, "%s", m.Left[0].Reason))
	}
	for _, it := range m.items {
		if copies[it.node] == nil {
			copies[it.node] = it.copyInto(g, copies)
		}
	}
	return copies[result], nil
}

// guarded turns a constructor's errors and panics, which are all about its arguments, into ours.
func guarded(build func() (*G.Node, error)) (n *G.Node, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = errs.New(errs.ErrShape, "%v", r)
		}
	}()
	if n, err = build(); err != nil {
		return nil, errs.New(errs.ErrShape, "%v", err)
	}
	return n, nil
}

func (it *item) copyInto(g *G.ExprGraph, copies map[*G.Node]*G.Node) *G.Node {
	if value, isConstant := scalarConstant(it); isConstant {
		return upstream.Constant(g, &value, upstream.Value(&value, 0))
	}
	if len(it.operands) == 0 {
		return upstream.Insert(g, it.op, nil, upstream.Type(it.spec), it.spec.Shape)
	}
	operands := make(G.Nodes, len(it.operands))
	for i, o := range it.operands {
		operands[i] = copies[o.node]
	}
	return node.Add(it.op.(*node.Op), operands...)
}
