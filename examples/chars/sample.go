package main

import (
	"errors"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

// sample goes on from a prompt that is not empty. A temperature of 0 always takes the likeliest character.
func (m *Model) sample(prompt []int, length int, temperature float64, gpu *cudaops.Device) (string, error) {
	n := m.network(1)
	if err := n.fuse(gpu); err != nil {
		return "", err
	}
	vm := G.NewTapeMachine(n.graph, ops.ShortTape())
	defer vm.Close()

	text, window := prompt, tensor.New(tensor.Of(G.Int), tensor.WithShape(m.Context))
	for range length {
		last := copy(window.Ints(), text[max(len(text)-m.Context, 0):]) - 1 // the mask hides the rest of the window
		vm.Reset()
		if err := errors.Join(G.Let(n.tokens, window), vm.RunAll()); err != nil {
			return "", err
		}
		logits := n.logits.Value().Data().([]float32)[last*len(m.Alphabet):][:len(m.Alphabet)]
		text = append(text, draw(logits, temperature))
	}
	return m.decode(text), nil
}

// draw takes the largest logit after adding Gumbel noise, which is a draw from their softmax.
func draw(logits []float32, temperature float64) (choice int) {
	best := math.Inf(-1)
	for i, logit := range logits {
		if score := float64(logit) - temperature*math.Log(rand.ExpFloat64()); score > best {
			best, choice = score, i
		}
	}
	return choice
}
