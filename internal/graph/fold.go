package graph

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
)

// Constants reports, for each node, whether it is worth computing once: it reads only constants, and makes nothing larger
// of them, as a broadcast would. constant says which inputs are.
func (g *Graph) Constants(constant []bool) []bool {
	nodes, weights := make([]bool, len(g.Nodes)), g.widenedWeights()
	for i, n := range g.Nodes {
		elements := 0
		nodes[i] = true
		for _, v := range n.Operands {
			nodes[i], elements = nodes[i] && is(v, constant, nodes), elements+g.Spec(v).Count()
		}
		nodes[i] = nodes[i] && n.Out.Count() <= elements && !weights[i]
	}
	return nodes
}

// widenedWeights marks the nodes that widen 16-bit floats for products alone, which can read those as they are.
func (g *Graph) widenedWeights() []bool {
	marks := make([]bool, len(g.Nodes))
	for i, n := range g.Nodes {
		r, isPointwise := n.Rule.(*lower.Pointwise)
		marks[i] = isPointwise && len(n.In) == 1 && n.In[0].Type == dtype.BFloat16 && n.Out.Type == dtype.Float32 && r.Program.IsConversion()
		_, isProduct := n.Rule.(lower.Product)
		_, isLinear := n.Rule.(lower.Linear)
		for operand, v := range n.Operands {
			if !v.IsInput && (operand != 1 || !isProduct && !isLinear) {
				marks[v.Index] = false
			}
		}
	}
	return marks
}

func is(v Value, inputs, nodes []bool) bool {
	if v.IsInput {
		return inputs[v.Index]
	}
	return nodes[v.Index]
}

// Part returns the graph that computes some nodes of g, and the value in g of each of its inputs. It has as inputs all
// that it reads of g's inputs and of the nodes that are cut.
func (g *Graph) Part(outputs []Output, cut []bool) (part *Graph, sources []Value) {
	needed := make([]bool, len(g.Nodes))
	for _, o := range outputs {
		needed[o.Node] = true
	}
	for i, n := range slices.Backward(g.Nodes) {
		for _, v := range n.Operands {
			if needed[i] && !v.IsInput && !cut[v.Index] {
				needed[v.Index] = true
			}
		}
	}
	part, moved := &Graph{Precision: g.Precision}, map[Value]Value{}
	for i, n := range g.Nodes {
		if !needed[i] {
			continue
		}
		n.Operands = slices.Clone(n.Operands)
		for j, v := range n.Operands {
			if _, known := moved[v]; !known {
				moved[v], sources = part.AddInput(Input{Spec: g.Spec(v)}), append(sources, v)
			}
			n.Operands[j] = moved[v]
		}
		moved[Value{Index: i}] = part.Add(n)
	}
	for _, o := range outputs {
		o.Node = moved[Value{Index: o.Node}].Index
		part.Outputs = append(part.Outputs, o)
	}
	return part, sources
}
