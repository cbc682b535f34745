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
}

// Trainer returns a new trainer. Close it after use.
func (w *Workload) Trainer(solver G.Solver, opts ...G.VMOpt) *Trainer {
	t := &Trainer{workload: w, solver: solver, model: G.NodesToValueGrads(w.Weights)}
	G.Read(w.Cost, &t.loss)
	if !w.NoTotals {
		opts = append(opts, G.BindDualValues(w.Weights...))
	}
	t.VM = G.NewTapeMachine(w.Graph, opts...)
	return t
}

// Step binds the next batch, runs the graph and the solver, and returns the batch's loss.
func (t *Trainer) Step() (float32, error) {
	defer t.Reset()
	if err := t.workload.runNext(t); err != nil {
		return 0, err
	}
	loss, ok := t.loss.Data().(float32)
	if !ok {
		return 0, fmt.Errorf("the cost is a %T", t.loss.Data())
	}
	return loss, t.solver.Step(t.model)
}

func (w *Workload) runNext(vm G.VM) (err error) {
	for i, n := range w.Inputs {
		err = errors.Join(err, G.Let(n, w.Batches[w.runs%batchCount][i]))
	}
	w.runs++
	return errors.Join(err, vm.RunAll())
}
