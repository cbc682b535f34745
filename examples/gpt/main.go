// Command gpt trains a GPT-2 on a text file, from random weights or from a folder of transformers', and then writes in its manner.
//
//	go run ./examples/gpt -text book.txt                     train a small one, which is saved in the folder gpt
//	go run ./examples/gpt -text book.txt -from gpt2 -gpu     tune a published one, on a GPU
//	torchrun --nproc-per-node 4 --no-python PROGRAM -gpu …   the same on four, once it is built
//	go run ./examples/gpt -prompt "It was"                   only write
//
// Ctrl-C saves the run, and the same command goes on with it.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"

	"github.com/gorgems/gorgems/cudaops"
)

type job struct {
	config
	text, folder, from, prompt string
	steps, every, batch        int
	rate, temperature          float64
	length                     int
	gpu                        bool

	// world is nil on the CPU.
	world *cudaops.World
	out   io.Writer
}

func main() {
	j := job{config: newConfig(), out: os.Stdout}
	flag.StringVar(&j.text, "text", "", "the file to learn from; without it the model only writes")
	flag.StringVar(&j.folder, "model", "gpt", "the folder that the run is saved in, and goes on from")
	flag.StringVar(&j.from, "from", "", "a folder with a pretrained GPT-2, for a new run")
	flag.StringVar(&j.prompt, "prompt", "\n", "the start of the sample")
	flag.IntVar(&j.steps, "steps", 1000, "the steps of the whole run")
	flag.IntVar(&j.every, "every", 200, "the steps between two evaluations and saves")
	flag.IntVar(&j.batch, "batch", 8, "the sequences in each rank's step")
	flag.Float64Var(&j.rate, "rate", 1e-3, "the highest learning rate")
	flag.IntVar(&j.length, "length", 100, "the most tokens to write")
	flag.Float64Var(&j.temperature, "temperature", 0.7, "how much chance there is in the sample")
	flag.BoolVar(&j.gpu, "gpu", false, "run on a GPU, or on one for each process of a launcher")
	flag.IntVar(&j.Positions, "context", 128, "the tokens in a sequence, up to the model's own limit")
	flag.IntVar(&j.Width, "width", 128, "the width of a new model")
	flag.IntVar(&j.Heads, "heads", 4, "the attention heads of a new model")
	flag.IntVar(&j.Layers, "layers", 4, "the layers of a new model")
	flag.Parse()
	log.SetFlags(0)
	if err := j.run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (j job) run(ctx context.Context) (err error) {
	if min(j.steps, j.every, j.batch, j.Positions) < 1 || !(j.temperature > 0) || !(j.rate > 0) {
		return errors.New("the steps, the batch, the context, the rate and the temperature must be above 0")
	}
	if j.gpu {
		if j.world, err = cudaops.Join(ctx); err != nil {
			return err
		}
		defer j.world.Close()
	}
	if j.world.Rank() > 0 {
		j.out = io.Discard
	}
	m, err := j.open()
	if err != nil {
		return err
	}
	if j.text != "" {
		if finished, err := j.train(ctx, m); !finished || j.world.Rank() > 0 {
			return err
		}
	}
	return j.write(ctx, m)
}
