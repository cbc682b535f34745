// Command edges finds the edges in a photo: gradient magnitude (hypot), normalised (div), then thresholded (lt).
//
//	go run ./examples/edges [-o edges.png] [-threshold 0.12] [photo.jpg]
//	go run ./cudaops/gocuda run ./examples/edges
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/examples/models"
	"github.com/gorgems/gorgems/kernels"
	"github.com/gorgems/gorgems/ops"
)

func main() {
	log.SetFlags(0)
	out := flag.String("o", "edges.png", "the PNG to write")
	threshold := flag.Float64("threshold", 0.12, "the weakest edge, as a fraction of the strongest")
	flag.Parse()
	if flag.NArg() > 1 {
		log.Fatal("edges: give one photo, after the flags")
	}
	if err := run(flag.Arg(0), *out, *threshold); err != nil {
		log.Fatal("edges: ", err)
	}
}

func run(in, out string, threshold float64) (err error) {
	if !(threshold >= 0 && threshold <= 1) {
		return errors.New("the threshold must be from 0 to 1")
	}
	if in == "" {
		if in, err = models.GorgoniaFile("examples/tiny-yolo-v3-coco/data/dog_416x416.jpg"); err != nil {
			return err
		}
	}
	photo, err := read(in)
	if err != nil {
		return err
	}
	dx, dy := sobel(photo)
	flat, took, err := flatPixels(dx, dy, threshold)
	if err != nil {
		return err
	}
	if err := write(out, photo.Rect.Size(), flat); err != nil {
		return err
	}
	device := "CPU (" + kernels.InstructionSet() + ")"
	if G.CUDA {
		device = "GPU"
	}
	fmt.Printf("wrote %s: %d×%d pixels on the %s in %v\n", out, photo.Rect.Dx(), photo.Rect.Dy(), device, took.Round(time.Microsecond))
	return nil
}

// flatPixels tells, for each pixel, whether its gradient is below the threshold. It also returns the time of one run.
func flatPixels(dx, dy []float32, threshold float64) ([]bool, time.Duration, error) {
	g := G.NewGraph()
	x := G.NodeFromAny(g, tensor.New(tensor.WithShape(len(dx)), tensor.WithBacking(dx)), G.WithName("dx"))
	y := G.NodeFromAny(g, tensor.New(tensor.WithShape(len(dy)), tensor.WithBacking(dy)), G.WithName("dy"))

	magnitude := G.Must(ops.Hypot(x, y))
	strongest := G.Must(ops.Hypot(G.Must(G.Max(magnitude)), ops.Scalar(g, float32(1e-6)))) // not 0 for a blank photo
	normalised := G.Must(ops.Div(magnitude, strongest))
	flat := G.Must(ops.Lt(normalised, ops.Scalar(g, threshold), false))

	vm := G.NewTapeMachine(g)
	defer vm.Close()
	if err := vm.RunAll(); err != nil { // on the GPU the first run compiles the kernels
		return nil, 0, err
	}
	vm.Reset()
	start := time.Now()
	if err := vm.RunAll(); err != nil {
		return nil, 0, err
	}
	return flat.Value().Data().([]bool), time.Since(start), nil
}
