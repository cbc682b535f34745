package graph

import (
	"slices"

	"github.com/gorgems/gorgems/internal/lower"
)

// FoldNorms moves each batch norm that evaluates into the convolution or product before it, together with the scale and
// the bias that follow, as far as all those are constants. What is left of them is one addition. Constants then finds the
// nodes that compute the new weights.
func (g *Graph) FoldNorms(constant []bool) {
	f := normFolder{from: g, constant: constant, constants: g.Constants(constant), readers: make([][]int, len(g.Nodes))}
	for i, n := range g.Nodes {
		for _, v := range n.Operands {
			if !v.IsInput {
				f.readers[v.Index] = append(f.readers[v.Index], i)
			}
		}
	}
	for _, o := range g.Outputs {
		f.readers[o.Node] = append(f.readers[o.Node], o.Node, o.Node) // so it has no sole reader
	}
	chains := map[int][]int{}
	for i := range g.Nodes {
		if chain := f.chainFrom(i); chain != nil {
			chains[chain[len(chain)-1]] = chain
		}
	}
	if len(chains) > 0 {
		f.rebuild(chains)
	}
}

type normFolder struct {
	from                *Graph
	constant, constants []bool // of the inputs, and of the nodes
	readers             [][]int
	to                  Graph
	moved               []Value
}

// chainFrom returns a layer whose weights are constant, and the nodes that then each alone take its result through a step
// that treats all of a channel alike. It returns nil unless one of those is a batch norm.
func (f *normFolder) chainFrom(layer int) []int {
	n, chain, hasNorm := &f.from.Nodes[layer], []int{layer}, false
	if _, ok := n.ChannelAxis(); !ok || !is(n.Operands[1], f.constant, f.constants) {
		return nil
	}
	for last := layer; len(f.readers[last]) == 1 && f.isStep(f.readers[last][0], last); {
		last = f.readers[last][0]
		chain, hasNorm = append(chain, last), hasNorm || f.from.Nodes[last].IsBatchNorm()
	}
	if !hasNorm {
		return nil
	}
	return chain
}

func (f *normFolder) isStep(step, before int) bool {
	n, from := &f.from.Nodes[step], Value{Index: before}
	varies := func(v Value) bool { return v != from && !is(v, f.constant, f.constants) }
	return n.Stage == f.from.Nodes[before].Stage && !slices.ContainsFunc(n.Operands, varies) && n.OnChannels(slices.Index(n.Operands, from)) != nil
}

// rebuild puts each chain's new nodes in the place of its last. Nothing reads the others any more.
func (f *normFolder) rebuild(chains map[int][]int) {
	f.to, f.moved = Graph{Inputs: f.from.Inputs, Precision: f.from.Precision}, make([]Value, len(f.from.Nodes))
	for i := range f.from.Nodes {
		if n := f.node(i); chains[i] == nil {
			f.moved[i] = f.to.Add(n)
		} else {
			f.moved[i] = f.fold(chains[i], n)
		}
	}
	for _, o := range f.from.Outputs {
		o.Node = f.moved[o.Node].Index
		f.to.Outputs = append(f.to.Outputs, o)
	}
	*f.from = f.to
}

// node returns an old node with its operands in the new graph.
func (f *normFolder) node(i int) Node {
	n := f.from.Nodes[i]
	n.Operands = slices.Clone(n.Operands)
	for j, v := range n.Operands {
		if !v.IsInput {
			n.Operands[j] = f.moved[v.Index]
		}
	}
	return n
}

// fold takes a scale of 1 and a bias of 0 through the steps.
func (f *normFolder) fold(chain []int, last Node) Value {
	add := func(op *lower.Op, operands ...Value) Value {
		return f.to.Add(Node{NewOp(op), operands, last.Origin, last.Stage})
	}
	layer := f.node(chain[0])
	affine := add(layer.NoAffine(), layer.Operands[1])
	for i, step := range chain[1:] {
		n, operand := f.node(step), slices.Index(f.from.Nodes[step].Operands, Value{Index: chain[i]})
		affine = add(n.OnChannels(operand), append([]Value{affine}, slices.Delete(n.Operands, operand, operand+1)...)...)
	}
	layer.Operands[1] = add(layer.ScaledWeights(), layer.Operands[1], affine)
	return add(layer.Biased(), f.to.Add(layer), affine)
}
