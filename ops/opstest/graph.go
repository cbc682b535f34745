package opstest

import (
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// built is a graph as the model's builder has left it. Every call of one builder gives its nodes the same places.
type built struct {
	graph   *G.ExprGraph
	nodes   []node
	placeOf map[*G.Node]int
	outputs []int
	// swaps has the names of the ops that a rewrite has given each node.
	swaps map[int][]string
}

type node struct {
	*G.Node
	op    G.Op
	label string
	spec  array.Spec
	// hasValue is false for a statement, and for a dtype that we lack.
	hasValue bool
	// differentiated means that the cost depends on it, and it on a weight.
	differentiated    bool
	operands, readers []int
}

func newBuilt(model Model) (*built, error) {
	if model == nil {
		return nil, errs.New(errs.ErrArgument, "the model is nil")
	}
	b := &built{placeOf: map[*G.Node]int{}, swaps: map[int][]string{}}
	_, outputs, err := importer.Build(nil, func(g *G.ExprGraph, _ ...*G.Node) (G.Nodes, error) {
		b.graph = g
		return model(g)
	})
	if err != nil {
		return nil, err
	}
	sorted, err := private.Sorted(b.graph, outputs...)
	if err != nil {
		return nil, err
	}
	for _, d := range vm.Drafts(sorted) {
		b.add(d)
	}
	return b, b.setOutputs(outputs)
}

func (b *built) add(d vm.Draft) {
	place := len(b.nodes)
	spec, err := private.Spec(d.Node)
	n := node{Node: d.Node, op: d.Op, label: importer.Label(d.Op), spec: spec, hasValue: err == nil && !private.IsStatement(d.Node)}
	n.differentiated = d.Node.Deriv() != nil
	for _, operand := range d.Operands {
		o := b.placeOf[operand]
		n.operands, b.nodes[o].readers = append(n.operands, o), append(b.nodes[o].readers, place)
	}
	b.nodes, b.placeOf[d.Node] = append(b.nodes, n), place
}

func (b *built) setOutputs(outputs G.Nodes) error {
	for i, n := range outputs {
		place, found := b.placeOf[n]
		if !found || !b.nodes[place].hasValue {
			return errs.New(errs.ErrArgument, "output %d is nil, is of another graph, or has no value that can be compared", i)
		}
		b.outputs = append(b.outputs, place)
	}
	if len(outputs) == 0 {
		return errs.New(errs.ErrArgument, "it has no outputs")
	}
	return nil
}

func (b *built) sameGraph(other *built) error {
	alike := func(x, y node) bool { return x.spec.Equal(y.spec) && slices.Equal(x.operands, y.operands) }
	if !slices.EqualFunc(b.nodes, other.nodes, alike) || !slices.Equal(b.outputs, other.outputs) {
		return errs.New(errs.ErrArgument, "the model differs from call to call")
	}
	return nil
}

// those returns the places of the nodes that pass a test.
func (b *built) those(test func(node) bool) (places []int) {
	for place, n := range b.nodes {
		if test(n) {
			places = append(places, place)
		}
	}
	return places
}

func (b *built) handles(places []int) (nodes G.Nodes) {
	for _, place := range places {
		nodes = append(nodes, b.nodes[place].Node)
	}
	return nodes
}

func (n node) isVariable() bool { return n.op == nil }
func (n node) isWeight() bool   { return n.isVariable() && n.Deriv() != nil }

// isForward leaves out the nodes of gradients, unless they have one themselves.
func (n node) isForward() bool {
	return n.hasValue && (n.Deriv() != nil || !private.IsGradient(n.Node) && len(n.DerivOf()) == 0)
}

func (n node) isNamedResult() bool {
	return n.isForward() && len(n.operands) > 0 && private.IsNamed(n.Node)
}

func (n node) hasMode() bool {
	if ours, isOurs := n.op.(*vm.Op); isOurs {
		return ours.HasMode()
	}
	_, has := n.op.(G.TrainModeOp)
	return has && private.Kind(n.op) != private.GroupNorm
}

// title tells a node from the others of its graph.
func (b *built) title(place int) string {
	if n := b.nodes[place]; private.IsNamed(n.Node) && !private.IsConstant(n.op) {
		return fmt.Sprintf("%q", n.Name())
	}
	return fmt.Sprintf("node #%d", b.nodes[place].ID())
}

// describe gives a node's name, its op, and the dtypes and shapes of its operands and its result.
func (b *built) describe(place int) string {
	n := b.nodes[place]
	if len(n.operands) == 0 {
		return fmt.Sprintf("%s, a %s of %v", b.title(place), n.label, n.spec)
	}
	label, operands := n.label, []string{}
	if swaps := b.swaps[place]; swaps != nil && swaps[len(swaps)-1] != label {
		label += " (now " + swaps[len(swaps)-1] + ")"
	}
	for _, o := range n.operands {
		if vm.DrawsOf(b.nodes[o].op) == nil {
			operands = append(operands, b.nodes[o].spec.String())
		}
	}
	return fmt.Sprintf("%s, %s of %s, giving %v", b.title(place), label, strings.Join(operands, " and "), n.spec)
}

// namedNodes returns the places of the computed nodes that have a name.
func (b *built) namedNodes() map[string]int {
	named := map[string]int{}
	for _, place := range b.those(node.isNamedResult) {
		named[b.nodes[place].Name()] = place
	}
	return named
}
