package private

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
)

// Gorgonia merges nodes by a hash that leaves out some parameters, so the second node never enters the graph. But it
// adds the edges anew, which shows that a node was built more than once, until G.Grad or a machine drops the repeats.
// So each pointwise constructor first notes them for the nodes that lead to it. It lists such a node as often among the
// graph's nodes of that hash, which Gorgonia reads only after a collision, and where a repeat does no harm.

// TimesBuilt returns how often a constructor was called that gave n, which has operands.
func TimesBuilt(n *G.Node) int {
	children := Children(n)
	return max(count(Readers(children[0]), n)/count(children, children[0]), count(graphOf(n.Graph()).evac[n.Hashcode()], n))
}

// lookBack is how many nodes may lie between a pointwise op and one that noteRepeats finds. A convolution has five.
const lookBack = 7

func noteRepeats(n *G.Node, depth int) {
	if depth == 0 || len(Children(n)) == 0 || n.Graph() == nil {
		return
	}
	switch Kind(n.Op()) {
	case Unary, Binary, SizeOf: // whose operands have been seen
		return
	case Slice, Softmax, Sparsemax, Dropout, Im2Col, BatchNorm, GroupNorm:
		note(n)
	case "":
		if kind, _ := Layer(n.Op()); kind == "" { // ours never merge
			return
		}
		note(n)
	}
	for _, c := range Children(n) {
		noteRepeats(c, depth-1)
	}
}

func note(n *G.Node) {
	times, evac := TimesBuilt(n), graphOf(n.Graph()).evac
	for hash := n.Hashcode(); times > 1 && count(evac[hash], n) < times; {
		evac[hash] = append(evac[hash], n)
	}
}

func count(nodes G.Nodes, n *G.Node) (times int) {
	for _, other := range nodes {
		if other == n {
			times++
		}
	}
	return times
}

// RepeatedLeaves reports, for each variable and random node, whether it was built more than once.
func RepeatedLeaves(g *G.ExprGraph) map[*G.Node]bool {
	leaves := graphOf(g).leaves
	repeated := make(map[*G.Node]bool, len(leaves))
	for _, n := range leaves {
		_, repeated[n] = repeated[n]
	}
	return repeated
}

// MergedVariables says what is wrong with a variable that stands for several.
const MergedVariables = "variables of one shape that have the same name, or none, have become one: give each its own with G.WithName"

// RefuseIfMerged is for a variable that is listed twice, as a weight. That is sound only if it was built once.
func RefuseIfMerged(n *G.Node) error {
	if g := n.Graph(); g == nil || count(graphOf(g).leaves, n) < 2 || IsAsBuilt(g) {
		return nil
	}
	return Misbuilt(MergedVariables)
}

// Misbuilt returns the error for a graph that does not compute what its author wrote.
func Misbuilt(faults string) error {
	return errs.New(errs.ErrMisbuilt, "%s. To go on with the graph as it is, pass ops.AsBuilt() to ops.Fuse or ops.Replace", faults)
}

const asBuiltName = "gorgems: as built"

// IsAsBuilt reports whether the user has accepted the faults of a graph, or of the one that it is a clone of.
func IsAsBuilt(g *G.ExprGraph) bool {
	return slices.ContainsFunc(graphOf(g).leaves, func(n *G.Node) bool { return nodeOf(n).name == asBuiltName })
}

// MarkAsBuilt notes that they have, in a hidden constant.
func MarkAsBuilt(g *G.ExprGraph) {
	if !IsAsBuilt(g) {
		graphOf(g).addMark(g, asBuiltName)
	}
}

// VariablesNamed returns those of a graph.
func VariablesNamed(g *G.ExprGraph, name string) (found G.Nodes) {
	for _, n := range graphOf(g).leaves {
		if nodeOf(n).name == name && n.IsVar() {
			found = append(found, n)
		}
	}
	return found
}
