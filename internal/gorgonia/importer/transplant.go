package importer

import (
	"cmp"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// constructor is a call of Gorgonia's.
type constructor func(g *G.ExprGraph, operands G.Nodes) (*G.Node, error)

// Transplant adds what a constructor builds to g, as nodes of ours. The operands have passed vm.Check.
func Transplant(g *G.ExprGraph, operands G.Nodes, build constructor) (*G.Node, error) {
	specs := make([]array.Spec, len(operands))
	for i, o := range operands {
		specs[i], _ = private.Spec(o)
	}
	built, err := buildApart(specs, build)
	if err != nil {
		return nil, err
	}
	return copyItems(built, operands, func(it *item, operands []*G.Node) *G.Node { return it.addTo(g, operands) })[built.result], nil
}

// apart is what a constructor has built in a graph of its own, where it can merge with nothing, after the swaps.
type apart struct {
	items, standIns []*item
	result          *item
}

func buildApart(operands []array.Spec, build constructor) (*apart, error) {
	scratch := G.NewGraph()
	standIns := variables(scratch, "operand ", operands)
	result, err := guarded(func() (*G.Node, error) { return build(scratch, standIns) })
	if err != nil {
		return nil, err
	}
	m, err := load(scratch, Options{Keep: G.Nodes{result}})
	if err != nil {
		return nil, err
	}
	for _, it := range m.items { // a constructor may leave nodes that nothing reads
		it.kept = it.asked || it.op == nil
	}
	if m.swapAll(); len(m.Left) > 0 {
		return nil, cmp.Or(m.byNode[m.Left[0].Node].refusal, errs.New(errs.ErrArgument, "%s", m.Left[0].Reason))
	}
	built := &apart{items: m.items, result: m.byNode[result]}
	for _, n := range standIns {
		built.standIns = append(built.standIns, m.byNode[n])
	}
	return built, nil
}

func variables(g *G.ExprGraph, prefix string, specs []array.Spec) G.Nodes {
	nodes := make(G.Nodes, len(specs))
	for i, spec := range specs {
		nodes[i] = G.NewTensor(g, spec.Type.Dtype(), len(spec.Shape), G.WithShape(spec.Shape...), G.WithName(fmt.Sprint(prefix, i)))
	}
	return nodes
}

// copyItems returns a copy of each item, with the given operands in place of the stand-ins.
func copyItems[T any](built *apart, operands []T, add func(it *item, operands []T) T) map[*item]T {
	copies := map[*item]T{}
	for i, standIn := range built.standIns {
		copies[standIn] = operands[i]
	}
	for _, it := range built.items {
		if _, done := copies[it]; !done {
			args := make([]T, len(it.operands))
			for i, o := range it.operands {
				args[i] = copies[o]
			}
			copies[it] = add(it, args)
		}
	}
	return copies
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

func (it *item) addTo(g *G.ExprGraph, operands G.Nodes) *G.Node {
	if value, isConstant := scalarConstant(it); isConstant {
		return private.Constant(g, &value, private.Value(&value, 0))
	}
	if len(it.operands) == 0 {
		return private.Insert(g, it.op, nil, private.Type(it.spec), it.spec.Shape)
	}
	return vm.Add(it.op.(*vm.Op), operands...)
}
