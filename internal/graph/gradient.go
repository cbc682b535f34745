package graph

import "slices"

// Vertex is a node of any graph that can be differentiated, in which some ops may be of other packages.
type Vertex[N any] interface {
	comparable
	Operands() []N
	// Passes reports, for each operand, whether a gradient gets there.
	Passes() []bool
}

// Path returns the nodes that a gradient passes on its way from a cost to those that it is wanted for, in that order.
// All nodes are given, each after its operands.
func Path[N Vertex[N]](nodes []N, cost N, wanted func(N) bool) (path []N) {
	depends, reached := make(map[N]bool, len(nodes)), map[N]bool{cost: true}
	for _, n := range nodes {
		depends[n] = wanted(n)
		for i, passes := range n.Passes() {
			depends[n] = depends[n] || passes && depends[n.Operands()[i]]
		}
	}
	for _, n := range slices.Backward(nodes) {
		if !reached[n] || !depends[n] {
			continue
		}
		for i, passes := range n.Passes() {
			reached[n.Operands()[i]] = reached[n.Operands()[i]] || passes
		}
		path = append(path, n)
	}
	return path
}

// Gradients builds those of nodes of type N, as values of type V.
type Gradients[N, V any] interface {
	// Complete is told the sum of all terms of a node's gradient. It returns what to pass on to the operands.
	Complete(n N, sum V) (V, error)
	// Terms returns a term for each of the wanted operands.
	Terms(n N, gradient V, wanted []bool) ([]V, error)
	// First starts the sum of a node's gradient, and Add goes on with it.
	First(of N, term V) (V, error)
	Add(of N, sum, term V) (V, error)
}

// Backward takes the gradient of a Path's first node along the path.
func Backward[N Vertex[N], V any](path []N, seed V, build Gradients[N, V]) error {
	if len(path) == 0 {
		return nil
	}
	w := walk[N, V]{build, map[N]V{path[0]: seed}, make(map[N]bool, len(path))}
	for _, n := range path {
		w.onPath[n] = true
	}
	for _, n := range path {
		if sum, reached := w.sums[n]; reached {
			if err := w.pass(n, sum); err != nil {
				return err
			}
		}
	}
	return nil
}

type walk[N Vertex[N], V any] struct {
	build  Gradients[N, V]
	sums   map[N]V
	onPath map[N]bool
}

func (w *walk[N, V]) pass(n N, sum V) error {
	gradient, err := w.build.Complete(n, sum)
	wanted, operands := n.Passes(), n.Operands()
	for i, o := range operands {
		wanted[i] = wanted[i] && w.onPath[o]
	}
	if err != nil || !slices.Contains(wanted, true) {
		return err
	}
	terms, err := w.build.Terms(n, gradient, wanted)
	for i := 0; i < len(operands) && err == nil; i++ {
		if wanted[i] {
			err = w.add(operands[i], terms[i])
		}
	}
	return err
}

func (w *walk[N, V]) add(of N, term V) (err error) {
	if sum, started := w.sums[of]; started {
		w.sums[of], err = w.build.Add(of, sum, term)
	} else {
		w.sums[of], err = w.build.First(of, term)
	}
	return err
}
