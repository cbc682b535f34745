package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

const batch, learnRate, reportEvery = 16, 2e-3, 50

// train takes so many steps, or fewer if the context ends. The text is longer than the model's context.
func (m *Model) train(ctx context.Context, text []int, steps int, progress io.Writer, gpu *cudaops.Device) error {
	n := m.network(batch)
	labels := G.NewMatrix(n.graph, G.Float32, G.WithShape(n.logits.Shape()...), G.WithName("labels"))
	cost := must(G.Neg(must(G.Mean(must(G.Sum(must(G.HadamardProd(labels, must(G.LogSoftMax(n.logits)))), 1))))))
	if _, err := G.Grad(cost, n.weights...); err != nil {
		return err
	}
	if err := n.fuse(gpu); err != nil {
		return err
	}
	solver := ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(learnRate)))
	vm := G.NewTapeMachine(n.graph, G.BindDualValues(n.weights...), ops.ShortTape())
	defer vm.Close()

	meter := meter{out: progress, since: time.Now()}
	for step := 1; step <= steps && ctx.Err() == nil; step++ {
		x, y := m.excerpts(text)
		vm.Reset()
		if err := errors.Join(G.Let(n.tokens, x), G.Let(labels, y), vm.RunAll()); err != nil {
			return err
		}
		if err := solver.Step(G.NodesToValueGrads(n.weights)); err != nil {
			return err
		}
		if meter.add(cost.Value().Data().(float32)); step%reportEvery == 0 || step == steps {
			meter.report(step, steps)
		}
	}
	return solver.Sync() // which brings m.Weights up to date
}

// excerpts returns a batch of random places in the text, and the one-hot characters that follow each of theirs.
func (m *Model) excerpts(text []int) (tokens, labels *tensor.Dense) {
	tokens = tensor.New(tensor.Of(G.Int), tensor.WithShape(batch*m.Context))
	labels = tensor.New(tensor.Of(G.Float32), tensor.WithShape(batch*m.Context, len(m.Alphabet)))
	for row := 0; row < batch*m.Context; row += m.Context {
		excerpt := text[rand.IntN(len(text)-m.Context):][:m.Context+1]
		copy(tokens.Ints()[row:], excerpt[:m.Context])
		for i, next := range excerpt[1:] {
			labels.Float32s()[(row+i)*len(m.Alphabet)+next] = 1
		}
	}
	return tokens, labels
}

// meter averages the steps since its last report.
type meter struct {
	out          io.Writer
	since        time.Time
	steps, total float32
}

func (m *meter) add(loss float32) { m.steps, m.total = m.steps+1, m.total+loss }

func (m *meter) report(step, steps int) {
	millis := float32(time.Since(m.since).Seconds()) * 1e3
	fmt.Fprintf(m.out, "step %d of %d: loss %.3f, %.1f ms a step\n", step, steps, m.total/m.steps, millis/m.steps)
	*m = meter{out: m.out, since: time.Now()}
}
