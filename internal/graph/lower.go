package graph

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// lowering writes a graph in primitives.
type lowering struct {
	*Graph
	b               *prim.Builder
	inputs, results []prim.View
	added           []bool // of each input
	inputPorts      []prim.Port
	rounded         []bool // of each node, in mixed precision
}

// Lower writes the graph with a new builder. The ports are in the order of its inputs and outputs.
func (g *Graph) Lower(b *prim.Builder) prim.Graph {
	l := lowering{
		Graph: g, b: b, inputs: make([]prim.View, len(g.Inputs)), results: make([]prim.View, len(g.Nodes)),
		added: make([]bool, len(g.Inputs)), inputPorts: make([]prim.Port, len(g.Inputs)),
	}
	outputsOf, outputPorts := make(map[int][]int, len(g.Outputs)), make([]prim.Port, len(g.Outputs))
	for i, o := range g.Outputs {
		outputsOf[o.Node] = append(outputsOf[o.Node], i)
	}
	b.Precision, b.Constants = g.Precision, map[prim.Buffer]bool{}
	for i := range g.Nodes {
		b.LastStage = max(b.LastStage, g.Nodes[i].Stage)
	}
	if g.Precision == prim.MixedBF16 {
		l.rounded = g.rounded()
	}
	for i := range g.Nodes {
		l.node(i)
		for _, output := range outputsOf[i] {
			outputPorts[output] = l.output(g.Outputs[output])
		}
	}
	for i := range g.Inputs { // any that nothing reads
		l.input(i)
	}
	b.Inputs, b.Outputs = l.inputPorts, outputPorts
	return b.Graph
}

func (l *lowering) node(index int) {
	n := &l.Nodes[index]
	l.b.Begin(n.Origin, n.Stage)
	operands := make([]prim.View, len(n.Operands))
	for i, v := range n.Operands {
		if v.IsInput {
			operands[i] = l.input(v.Index)
		} else {
			operands[i] = l.results[v.Index]
		}
	}
	op := n.Op.Op
	if l.rounded != nil && l.rounded[index] {
		op = op.InBFloat16()
	}
	l.results[index] = op.Lower(l.b, operands)
}

func (l *lowering) input(i int) prim.View {
	if l.added[i] {
		return l.inputs[i]
	}
	if in := l.Inputs[i]; in.Place == prim.AsItLies {
		l.inputs[i] = l.b.StridedInput(&array.Array{Spec: in.Spec, Strides: in.Strides})
	} else {
		l.inputs[i] = l.b.Input(in.Spec, in.Place)
	}
	if l.Inputs[i].Constant {
		l.b.Constants[l.inputs[i].Buffer] = true
	}
	l.added[i], l.inputPorts[i] = true, l.b.Inputs[len(l.b.Inputs)-1]
	return l.inputs[i]
}

func (l *lowering) output(o Output) prim.Port {
	result := l.b.Convert(l.results[o.Node], l.Nodes[o.Node].Out.Type)
	if o.Copied || o.Bucket > 0 && l.Nodes[o.Node].Stage < l.b.LastStage {
		result = l.b.Copy(result)
	}
	l.b.Output(result, o.Place)
	port := l.b.Outputs[len(l.b.Outputs)-1]
	port.Bucket = o.Bucket
	return port
}
