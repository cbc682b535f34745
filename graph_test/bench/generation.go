package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

//go:embed generation.py
var generationScript string

// generation times a step of GPT-2 124M, from a token on the host to the next.
func generation(b *bench) {
	torch := startProcess(b.python, "-c", generationScript, map[bool]string{false: "cpu", true: "cuda"}[b.gpu])
	defer torch.stop()
	var about string
	check(torch.answers.Decode(&about))
	ask := func(words ...any) (answer float64) {
		get(fmt.Fprintln(torch.turns, words...))
		check(torch.answers.Decode(&answer))
		return answer
	}
	perByte := func() float64 { return 1 / ask("read") }
	header("weights", "capacity", "tokens so far", "step, µs", "PyTorch, µs", "against PyTorch", "weights and keys read, GB/s", "of the best rate of reading")
	for _, dt := range []tensor.Dtype{tensor.Float32, ops.BFloat16} {
		for _, c := range []struct{ capacity, length int }{{64, 64}, {8192, 64}, {8192, 1024}} {
			model := workloads.GPT2{Batch: 1, Tokens: c.capacity, Width: 768, Heads: 12, Layers: 12, Vocabulary: 50257}
			d := model.Decoder(dt, 8192)
			step, release := b.decoding(d, c.length)
			t := race(timed(step), func() float64 { return ask(name(dt), c.length) }, perByte)
			release()
			read := d.WeightBytes + 2*model.Layers*c.length*model.Width*int(dt.Size())
			row(name(dt), fmt.Sprint(c.capacity), fmt.Sprint(c.length), us(t[0]), us(t[1]), ratio(t[1]/t[0]), fmt.Sprintf("%.1f", float64(read)/t[0]/1e3),
				fmt.Sprintf("%.0f%%", 100*float64(read)*t[2]/t[0]))
		}
	}
	fmt.Printf("\n%s\n", about)
}

func (b *bench) decoding(d *workloads.Decoder, length int) (step, release func()) {
	opts, inputs, resident := []ops.Option{ops.Frozen()}, []tensor.Tensor{}, []*cudaops.Tensor{}
	for i, n := range d.Inputs {
		if inputs = append(inputs, n.Value().(tensor.Tensor)); b.gpu && i >= 2 {
			resident = append(resident, get(cudaops.Upload(inputs[i])))
			inputs[i] = resident[i-2]
		} else if i >= 2 {
			clear(inputs[i].(*tensor.Dense).Raw) // or all its pages would be the same one
		}
	}
	if inputs[1] = tensor.New(tensor.WithBacking([]int64{int64(length - 1)})); b.gpu {
		opts = append(opts, ops.On(theGPU()))
	}
	f := get(ops.Compile(d.Inputs, G.Nodes{d.Next}, opts...))
	run := func() error {
		_, err := f.Run(context.Background(), inputs...)
		return err
	}
	if check(run()); b.profile {
		fmt.Fprintln(os.Stderr, get(ops.Profile(run)))
	}
	return func() { check(run()) }, func() {
		for _, t := range resident {
			t.Free()
		}
	}
}
