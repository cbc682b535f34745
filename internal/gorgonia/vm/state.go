package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// State is what runs change in some graphs, in the order in which it was built. The zero value is empty.
type State struct {
	// Running are the variables that our batch norms update. One may be there twice.
	Running G.Nodes
	// Builtin has the running means and variances of each of Gorgonia's batch norms.
	Builtin [][2]*tensor.Dense
	Draws   []*Draws

	// Gradients and clones share these.
	hasMean  map[*tensor.Dense]bool
	hasDraws map[*Draws]bool
}

// BuiltinNames returns the names of a pair in State.Builtin. They are part of the format of checkpoints.
func BuiltinNames(number int) [2]string {
	return [2]string{fmt.Sprintf("batch_norm.%d.running_mean", number), fmt.Sprintf("batch_norm.%d.running_variance", number)}
}

// Add adds that of a graph.
func (s *State) Add(g *G.ExprGraph) error {
	if s.hasMean == nil {
		s.hasMean, s.hasDraws = map[*tensor.Dense]bool{}, map[*Draws]bool{}
	}
	for _, n := range g.AllNodes() {
		if err := s.addNode(n); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) addNode(n *G.Node) error {
	switch op := n.Op().(type) {
	case Feed:
		if d := DrawsOf(op); d != nil && !s.hasDraws[d] {
			s.Draws, s.hasDraws[d] = append(s.Draws, d), true
		}
	case *Op:
		for _, operand := range op.Running() {
			s.Running = append(s.Running, Operands(n)[operand])
		}
		if layer, isLayer := op.Live.(*Layer); isLayer && layer.Running != nil {
			s.addBuiltin(layer.Running.Mean, layer.Running.Variance)
		}
	case *G.BatchNormOp:
		d, err := private.Describe[private.BatchNormOp](op)
		if err != nil {
			return err
		}
		s.addBuiltin(d.Mean, d.Variance)
	}
	return nil
}

func (s *State) addBuiltin(mean, variance *tensor.Dense) {
	if !s.hasMean[mean] {
		s.Builtin, s.hasMean[mean] = append(s.Builtin, [2]*tensor.Dense{mean, variance}), true
	}
}
