// Command swap trains a model that is written with stock Gorgonia ops twice: as it is, and after ops.Fuse.
package main

import (
	"flag"
	"fmt"
	"log"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/examples/models"
	"github.com/gorgems/gorgems/ops"
)

func main() {
	name := flag.String("model", "norm", "mlp, lstm or norm")
	steps := flag.Int("steps", 50, "training steps")
	replace := flag.Bool("replace", false, "call ops.Replace, not ops.Fuse")
	flag.Parse()
	build := map[string]func(*G.ExprGraph) (*models.Model, error){"mlp": models.MLP, "lstm": models.LSTM, "norm": models.Norm}[*name]
	if build == nil || *steps < 1 {
		log.Fatal("-model must be mlp, lstm or norm, and -steps at least 1")
	}
	label, rewrite := "fused", ops.Fuse
	if *replace {
		label, rewrite = "replaced", ops.Replace
	}

	model := must(build(G.NewGraph()))
	fmt.Println(must(rewrite(model.Graph))) // the one line that a model needs
	fmt.Println()
	train("stock", must(must(build(G.NewGraph())).StockTrainer()), *steps)
	train(label, model.Trainer(), *steps)
}

func train(label string, t *models.Trainer, steps int) {
	defer t.Close()
	first := must(t.Step()) // on the GPU this one also compiles the kernels
	last, start := first, time.Now()
	for range steps {
		last = must(t.Step())
	}
	each := time.Since(start) / time.Duration(steps)
	fmt.Printf("%-9s loss %.6f to %.6f, %v a step\n", label, first, last, each.Round(time.Microsecond))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
