package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

// trainer is one rank's part of a run.
type trainer struct {
	*job
	net               *network
	ids, labels, loss *G.Node
	machine           G.VM
	solver            *ops.Solver
	evaluation        *ops.Function
	seen, heldOut     []int
	step              int
}

// train reports whether it has taken all steps.
func (j *job) train(ctx context.Context, m *model) (finished bool, err error) {
	t := &trainer{job: j, net: m.newNetwork()}
	length := min(j.Positions, m.Positions)
	text, err := os.ReadFile(j.text)
	if err != nil {
		return false, err
	}
	tokens := m.encode(string(text))
	if t.seen, t.heldOut = tokens[:len(tokens)*9/10], tokens[len(tokens)*9/10:]; len(t.heldOut) <= length {
		return false, fmt.Errorf("%s has %d tokens, and needs more than %d", j.text, len(tokens), 10*length)
	}
	if err := t.build(length); err != nil {
		return false, err
	}
	defer t.machine.Close()
	if err := t.resume(); err != nil {
		return false, err
	}
	interrupted, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	err = t.loop(interrupted)
	return err == nil && t.step >= j.steps, err
}

func (t *trainer) build(length int) (err error) {
	n, causal := t.net, func(_ string, q, k, v *G.Node) *G.Node { return must(ops.Attention(q, k, v, ops.Causal())) }
	t.ids, t.labels = n.input("ids", tensor.Int, t.batch, length), n.input("labels", tensor.Int, t.batch*length)
	t.loss = must(ops.CrossEntropy(n.logits(t.ids, must(ops.Arange(n.graph, tensor.Int, 0, length, 1)), causal), t.labels))
	opts := []ops.Option{ops.Seed(1), ops.ReuseBuffers()}
	if t.world != nil {
		opts, err = append(opts, ops.Across(t.world), ops.Precision(ops.MixedBF16)), t.world.Move(n.weights...)
	}
	if err == nil {
		_, err = ops.Grad(t.loss, n.weights...)
	}
	if err == nil {
		_, err = ops.Fuse(n.graph, opts...)
	}
	if err == nil {
		t.evaluation, err = ops.Compile(G.Nodes{t.ids, t.labels}, G.Nodes{t.loss})
	}
	if err != nil {
		return err
	}
	vectors := slices.DeleteFunc(slices.Clone(n.weights), (*G.Node).IsMatrix)
	t.solver = ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(1), ops.WeightDecay(0.1), ops.Group(vectors, ops.WeightDecay(0)))
	t.machine = G.NewTapeMachine(n.graph, ops.ShortTape())
	return nil
}

func (t *trainer) resume() error {
	if t.net.source != t.folder {
		if _, err := t.net.load(); err != nil || t.world.Rank() > 0 {
			return err
		}
		return t.net.describe(t.folder)
	}
	metadata, err := t.net.load(checkpoint.Solver(t.solver))
	if err == nil {
		t.step, err = strconv.Atoi(metadata["step"])
	}
	return err
}

// loop has the ranks agree now and then on whether one was interrupted, so that all stop after the same step.
func (t *trainer) loop(interrupted context.Context) error {
	const stepsForEachLine = 10
	for first, start := t.step, time.Now(); t.step < t.steps; {
		if err := t.takeStep(); err != nil {
			return err
		}
		saves := t.step%t.every == 0 || t.step == t.steps
		if !saves && t.step%stepsForEachLine != 0 && (t.world.Size() > 1 || interrupted.Err() == nil) {
			continue
		}
		stops, err := t.world.Average(map[bool]float64{true: 1}[interrupted.Err() != nil])
		if err = errors.Join(err, t.report(float64(t.step-first)/time.Since(start).Seconds())); err == nil && (saves || stops > 0) {
			err = t.evaluateAndSave()
		}
		if err != nil || stops > 0 {
			return err
		}
	}
	return nil
}

// takeStep warms up for a twentieth of the run, and then follows a cosine.
func (t *trainer) takeStep() error {
	ids, labels := t.draw(t.seen, t.step)
	rate := t.rate * min(20*float64(t.step+1)/float64(t.steps), (1+math.Cos(math.Pi*float64(t.step)/float64(t.steps)))/2)
	t.machine.Reset()
	if err := errors.Join(G.Let(t.ids, ids), G.Let(t.labels, labels), t.solver.Set(G.WithLearnRate(rate)), t.machine.RunAll()); err != nil {
		return err
	}
	t.step++
	return t.solver.Step(G.NodesToValueGrads(t.net.weights))
}

// draw returns a batch that depends on its number and the rank alone, so that a resumed run gets the same.
func (t *trainer) draw(tokens []int, number int) (ids, labels *tensor.Dense) {
	random, length := rand.New(rand.NewPCG(uint64(number), uint64(t.world.Rank()))), t.ids.Shape()[1]
	var given, next []int
	for range t.batch {
		start := random.IntN(len(tokens) - length)
		given, next = append(given, tokens[start:][:length]...), append(next, tokens[start+1:][:length]...)
	}
	return tensor.New(tensor.WithShape(t.batch, length), tensor.WithBacking(given)), tensor.New(tensor.WithBacking(next))
}

func (t *trainer) report(stepsPerSecond float64) error {
	loss, err := t.world.Average(float64(t.loss.Value().Data().(float32)))
	norm, normErr := t.solver.Norm()
	fmt.Fprintf(t.out, "\rstep %d of %d: loss %.3f, norm %.2f, %.0f tokens a second ", t.step, t.steps, loss, norm,
		stepsPerSecond*float64(t.world.Size()*t.ids.Shape().TotalSize()))
	return errors.Join(err, normErr)
}

func (t *trainer) evaluateAndSave() error {
	const batches = 8
	if t.world.Rank() > 0 {
		return nil
	}
	metadata := checkpoint.Metadata(map[string]string{"step": strconv.Itoa(t.step)})
	if err := checkpoint.Save(filepath.Join(t.folder, weightsFile), t.net.weights, checkpoint.Solver(t.solver), metadata); err != nil {
		return err
	}
	var loss float32
	for i := range batches {
		ids, labels := t.draw(t.heldOut, i)
		outputs, err := t.evaluation.Run(context.Background(), ids, labels)
		if err != nil {
			return err
		}
		loss += outputs[0].Data().(float32) / batches
	}
	fmt.Fprintf(t.out, "\nsaved %s, whose loss on the last tenth of the text is %.3f\n", t.folder, loss)
	return nil
}
