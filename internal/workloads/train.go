package workloads

import (
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"
)

// Trainer trains a workload in the usual Gorgonia way.
type Trainer struct {
	G.VM
	workload *Workload
	solver   G.Solver
	model    []G.ValueGrad
	loss     G.Value
	steps    int
}

// Trainer returns a new trainer. Close it after use.
func (w *Workload) Trainer(solver G.Solver) *Trainer {
	t := &Trainer{workload: w, solver: solver, model: G.NodesToValueGrads(w.Weights)}
	G.Read(w.Cost, &t.loss)
	t.VM = G.NewTapeMachine(w.Graph, G.BindDualValues(w.Weights...))
	return t
}

// Step binds the next batch, runs the graph and the solver, and returns the batch's loss.
func (t *Trainer) Step() (float32, error) {
	defer t.Reset()
	var err error
	for i, n := range t.workload.Inputs {
		err = errors.Join(err, G.Let(n, t.workload.Batches[t.steps%batchCount][i]))
	}
	t.steps++
	if err = errors.Join(err, t.RunAll()); err != nil {
		return 0, err
	}
	loss, ok := t.loss.Data().(float32)
	if !ok {
		return 0, fmt.Errorf("the cost is a %T", t.loss.Data())
	}
	return loss, t.solver.Step(t.model)
}
