package models

import (
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/ops"
)

// Trainer trains a model by gradient descent, in the usual Gorgonia way.
type Trainer struct {
	G.VM
	model  *Model
	solver G.Solver
	cost   G.Value
}

// Trainer returns a new trainer. Close it after use.
func (m *Model) Trainer() *Trainer {
	t := &Trainer{model: m, solver: G.NewVanillaSolver(G.WithLearnRate(0.05))}
	G.Read(m.Cost, &t.cost)
	t.VM = G.NewTapeMachine(m.Graph, G.BindDualValues(m.Weights...), ops.ShortTape())
	return t
}

// StockTrainer is Trainer for a model that was not rewritten. With -tags cuda the built-in ops have no kernels, so
// there it has Replace skip them all, which keeps them on the CPU.
func (m *Model) StockTrainer() (*Trainer, error) {
	if G.CUDA {
		all := append(ops.Names(), "matmul", "sum", "reduce_max", "softmax", "reshape", "transpose", "slice", "broadcast", "size", "concat")
		if report, err := ops.Replace(m.Graph, ops.Skip(all...)); err != nil || len(report.Swapped) > 0 {
			return nil, errors.Join(err, fmt.Errorf("the model must stay as it is, but: %v", report))
		}
	}
	return m.Trainer(), nil
}

// Step takes one step, and returns the loss before it.
func (t *Trainer) Step() (float32, error) {
	defer t.Reset()
	if err := t.RunAll(); err != nil {
		return 0, err
	}
	loss, ok := t.cost.Data().(float32)
	if !ok {
		return 0, fmt.Errorf("the cost is a %T", t.cost.Data())
	}
	return loss, t.solver.Step(G.NodesToValueGrads(t.model.Weights))
}
