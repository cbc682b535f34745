// Command chars trains a small character-level transformer on a text file, and then writes in its manner.
//
//	go run ./examples/chars -text book.txt            train, save the weights, and sample
//	go run ./examples/chars -text book.txt -gpu       go on from those weights, on a GPU
//	go run ./examples/chars -prompt "It was"          only sample
//
// Ctrl-C ends the training early, and keeps what it has learnt.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/signal"

	"github.com/gorgems/gorgems/cudaops"
)

type job struct {
	Sizes
	text, weights, prompt string
	steps, length         int
	temperature           float64
	gpu                   bool
}

func main() {
	var j job
	flag.StringVar(&j.text, "text", "", "the UTF-8 file to learn from; without it the saved model only samples")
	flag.StringVar(&j.weights, "weights", "chars.gob", "the file that the model is loaded from if it exists, and saved to")
	flag.StringVar(&j.prompt, "prompt", "", "the start of the sample")
	flag.IntVar(&j.steps, "steps", 1000, "training steps")
	flag.IntVar(&j.length, "length", 400, "characters to sample")
	flag.Float64Var(&j.temperature, "temperature", 0.7, "how much chance there is in the sample")
	flag.BoolVar(&j.gpu, "gpu", false, "run on GPU 0")
	flag.IntVar(&j.Context, "context", 64, "characters that a new model sees")
	flag.IntVar(&j.Width, "width", 128, "the width of a new model")
	flag.IntVar(&j.Heads, "heads", 4, "the attention heads of a new model")
	flag.IntVar(&j.Layers, "layers", 3, "the layers of a new model")
	flag.Parse()
	log.SetFlags(0)
	if err := j.run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func (j *job) run(ctx context.Context, out io.Writer) error {
	var gpu *cudaops.Device
	if j.gpu {
		var err error
		if gpu, err = cudaops.Open(0); err != nil {
			return err
		}
		defer gpu.Close()
	}
	m, text, err := j.open()
	if err != nil {
		return err
	}
	prompt, err := m.encode(j.prompt)
	if err != nil {
		return fmt.Errorf("the prompt: %w", err)
	}
	if len(prompt) == 0 {
		prompt = []int{0} // a line break, in most texts
	}
	if text != nil {
		if err := j.learn(ctx, m, text, out, gpu); err != nil {
			return err
		}
	}
	sample, err := m.sample(prompt, j.length, j.temperature, gpu)
	fmt.Fprintln(out, sample)
	return err
}

// open returns the saved model or a new one, and the text if there is one.
func (j *job) open() (m *Model, tokens []int, err error) {
	if m, err = load(j.weights); j.text == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("there is no %s yet: name a file to learn from with -text", j.weights)
	} else if j.text == "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, nil, err
	}
	text, err := os.ReadFile(j.text)
	if err != nil {
		return nil, nil, err
	}
	if m == nil {
		m = newModel(j.Sizes, string(text))
	}
	if tokens, err = m.encode(string(text)); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", j.text, err)
	}
	if len(tokens) <= m.Context {
		return nil, nil, fmt.Errorf("%s must have more than %d characters", j.text, m.Context)
	}
	if err := m.check(); err != nil {
		return nil, nil, fmt.Errorf("the new model: %w", err)
	}
	return m, tokens, nil
}

func (j *job) learn(ctx context.Context, m *Model, text []int, out io.Writer, gpu *cudaops.Device) error {
	m.network(1)
	if err := m.save(j.weights); err != nil { // so that a bad path shows before the work
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err := m.train(ctx, text, j.steps, out, gpu); err != nil {
		return err
	}
	if err := m.save(j.weights); err != nil {
		return err
	}
	fmt.Fprintln(out, "saved", j.weights)
	return nil
}
