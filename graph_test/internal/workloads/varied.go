package workloads

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/ops"
)

func (MobileNet) isLarge()   {}
func (UNet) isLarge()        {}
func (StackedLSTM) isLarge() {}

// MobileNet is the second version, as torchvision has it but for the dropout.
type MobileNet struct {
	Batch, Side, Classes int
	// Stages has each one's expansion, channels, blocks and first stride.
	Stages [][4]int
}

func (c MobileNet) build(w *Workload) *G.Node {
	relu6 := func(x *G.Node) *G.Node {
		return must(ops.Clamp(x, ops.Scalar(w.Graph, float32(0)), ops.Scalar(w.Graph, float32(6))))
	}
	x := relu6(w.convolve(w.features(c.Batch, 3, c.Side, c.Side), 32, 3, 2))
	for _, stage := range c.Stages {
		for block := range stage[2] {
			y, wide, stride := x, stage[0]*x.Shape()[1], 1
			if block == 0 {
				stride = stage[3]
			}
			if stage[0] > 1 {
				y = relu6(w.convolve(y, wide, 1, 1))
			}
			if y = w.convolve(relu6(w.convolveGroups(y, wide, 3, stride, wide)), stage[1], 1, 1); y.Shape().Eq(x.Shape()) {
				y = must(ops.Add(x, y))
			}
			x = y
		}
	}
	x = relu6(w.convolve(x, 4*x.Shape()[1], 1, 1))
	return w.biased(must(ops.Mean(x, ops.Along(2, 3))), c.Classes)
}

// UNet gives logits for each pixel. It goes down by max pools, and up by transposed convolutions.
type UNet struct{ Batch, Side, Channels, Levels, Classes int }

func (c UNet) build(w *Workload) *G.Node {
	x := c.level(w, w.features(c.Batch, 3, c.Side, c.Side), 0)
	return must(ops.Conv(x, w.weight(0, initialDeviation, c.Classes, c.Channels, 1, 1), w.weight(0, initialDeviation, c.Classes)))
}

func (c UNet) level(w *Workload, x *G.Node, level int) *G.Node {
	channels := c.Channels << level
	twice := func(x *G.Node) *G.Node {
		return must(ops.ReLU(w.convolve(must(ops.ReLU(w.convolve(x, channels, 3, 1))), channels, 3, 1)))
	}
	if x = twice(x); level == c.Levels {
		return x
	}
	below := c.level(w, must(ops.MaxPool(x, []int{2})), level+1)
	filters, bias := w.weight(0, 1/math.Sqrt(float64(2*channels)), 2*channels, channels, 2, 2), w.weight(0, initialDeviation, channels)
	w.Operations += 2 * below.Shape().TotalSize() * 4 * channels
	return twice(must(ops.Concat(1, x, must(ops.ConvTranspose(below, filters, bias, ops.Stride(2))))))
}

// StackedLSTM predicts a symbol after each step.
type StackedLSTM struct{ Batch, Steps, Width, Layers, Vocabulary int }

func (c StackedLSTM) build(w *Workload) *G.Node {
	x := must(ops.Embedding(w.symbols("x", c.Vocabulary, c.Steps, c.Batch), w.weight(0, 1, c.Vocabulary, c.Width)))
	layers := make([]ops.RecurrentWeights, c.Layers)
	for i := range layers {
		matrix := func() *G.Node { return w.weight(0, 1/math.Sqrt(float64(c.Width)), 4*c.Width, c.Width) }
		bias := func() *G.Node { return w.weight(0, initialDeviation, 4*c.Width) }
		layers[i] = ops.RecurrentWeights{Input: matrix(), Hidden: matrix(), InputBias: bias(), HiddenBias: bias()}
		w.Operations += 2 * x.Shape().TotalSize() * 8 * c.Width
	}
	y, _, _, err := ops.LSTM(x, nil, nil, layers)
	return must(ops.Reshape(w.biased(must(y, err), c.Vocabulary), -1, c.Vocabulary))
}
