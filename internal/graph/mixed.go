package graph

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
)

// rounded marks the nodes whose results mixed precision stores in bfloat16: the products, and the activations that a
// layer reads. All their readers then see the rounded value. What lies between two layers is computed in float32, and so
// is all from the last layer to the loss.
func (g *Graph) rounded() []bool {
	roles, activation := make([]lower.Role, len(g.Nodes)), make([]bool, len(g.Nodes))
	for i, n := range g.Nodes {
		roles[i] = n.Role()
		activation[i] = roles[i] >= lower.LooksUp || slices.ContainsFunc(n.Operands, func(v Value) bool { return !v.IsInput && activation[v.Index] })
	}
	rounded, ofWeight := make([]bool, len(g.Nodes)), make([]bool, len(g.Nodes))
	for _, o := range g.Outputs {
		ofWeight[o.Node] = ofWeight[o.Node] || o.OfWeight
	}
	for i, n := range slices.Backward(g.Nodes) {
		if _, isCache := n.Rule.(lower.Overwrite); isCache { // whose older entries must stay as they are
			rounded[i] = false
		}
		rounded[i] = (rounded[i] || roles[i] == lower.Multiplies) && activation[i] && !ofWeight[i] && n.Out.Type == dtype.Float32
		for _, v := range n.Operands {
			switch {
			case v.IsInput:
			case roles[i] >= lower.Normalises || roles[i] == lower.Moves && rounded[i]:
				rounded[v.Index] = true
			case ofWeight[i] && g.Spec(v).Count() == n.Out.Count(): // a term of that gradient
				ofWeight[v.Index] = true
			}
		}
	}
	return rounded
}
