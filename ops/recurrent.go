package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// RecurrentWeights are those of one direction of one layer, as PyTorch has them: weight_ih of (gates × size, inputs), weight_hh
// of (gates × size, size), and two biases of (gates × size), which may be nil.
type RecurrentWeights struct{ Input, Hidden, InputBias, HiddenBias *G.Node }

// RecurrentOption is an option of [LSTM] and [GRU].
type RecurrentOption func(*recurrentSettings)

type recurrentSettings struct {
	cell       lower.Cell
	directions int
	batchFirst bool
}

// Bidirectional gives each layer two sets of weights in a row, of which the second goes through the steps backward. Their hidden
// states are side by side.
func Bidirectional() RecurrentOption { return func(s *recurrentSettings) { s.directions = 2 } }

// BatchFirst takes and gives sequences of (batch, steps, ...).
func BatchFirst() RecurrentOption { return func(s *recurrentSettings) { s.batchFirst = true } }

// LSTM takes sequences of (steps, batch, inputs) through layers with the gates input, forget, cell and output. It returns the
// last layer's hidden state after each step, and the last hidden and cell states of all. Like the first ones, which may be nil
// for zeros, those are of (sets of weights, batch, size).
func LSTM(x, hidden, cell *G.Node, weights []RecurrentWeights, opts ...RecurrentOption) (y, lastHidden, lastCell *G.Node, err error) {
	results, err := recurrent("LSTM", lower.LSTM, G.Nodes{x, hidden, cell}, weights, opts)
	return results[0], results[1], results[2], err
}

// GRU is [LSTM] with no cell state, and the gates reset, update and new.
func GRU(x, hidden *G.Node, weights []RecurrentWeights, opts ...RecurrentOption) (y, lastHidden *G.Node, err error) {
	results, err := recurrent("GRU", lower.GRU, G.Nodes{x, hidden, nil}, weights, opts)
	return results[0], results[1], err
}

// recurrent takes the sequences and the two first states. It adds a node that has all results, so that they share one gradient.
func recurrent(name string, cell lower.Cell, given G.Nodes, weights []RecurrentWeights, opts []RecurrentOption) (results [3]*G.Node, err error) {
	w := written{name: name, operands: given[:1:1], optional: given[1:]}
	for _, set := range weights {
		w.operands, w.optional = append(w.operands, set.Input, set.Hidden), append(w.optional, set.InputBias, set.HiddenBias)
	}
	var s recurrentSettings
	var steps int
	all, err := w.one(func(v []term) term {
		s = options(recurrentSettings{cell: cell, directions: 1}, opts)
		sameType(v[0], v[:len(v)-1]...)
		need(len(v[0].Shape) == 3, errs.ErrShape, "the sequences must have three axes")
		x, optional := s.stepsFirst(v[0]), v[len(w.operands):]
		need(len(weights) > 0 && len(weights)%s.directions == 0, errs.ErrArgument, "%d sets of weights do not make layers of %d", len(weights), s.directions)
		steps = x.Shape[0]
		return s.layers(floating(x), optional[0], optional[1], v[1:len(w.operands)], optional[2:]).Cast(x.Type)
	})
	if err != nil {
		return results, err
	}
	nodes, err := written{name: name, operands: G.Nodes{all}}.all(func(v []term) []term {
		layers, batch, size := len(weights)/s.directions, v[0].Shape[1], v[0].Shape[2]/s.directions
		last := func(i int) term {
			return v[0].Narrow(0, steps+i*layers, layers).Reshape(layers, batch, s.directions, size).Permute(0, 2, 1, 3).Reshape(len(weights), batch, size)
		}
		return []term{s.stepsFirst(v[0].Narrow(0, 0, steps)), last(0), last(1)}[:cell.Gates()-1]
	})
	copy(results[:], nodes)
	return results, err
}

// stepsFirst is its own inverse.
func (s *recurrentSettings) stepsFirst(x term) term {
	if s.batchFirst {
		return x.Permute(1, 0, 2)
	}
	return x
}

// layers returns the last one's states after each step, then each one's last hidden state, and then each one's last carried state.
func (s *recurrentSettings) layers(x, hidden, cell term, weights, biases []term) term {
	sets, steps, batch := len(weights)/2, x.Shape[0], x.Shape[1]
	need(steps > 0, errs.ErrShape, "the sequences have no steps")
	size := weights[1].Shape[weights[1].Axis(1)]
	first := func(what string, states term, set int) term {
		if ofShape(what, states, sets, batch, size); states.Absent() {
			return x.Num(0).Expand(batch, size)
		}
		return states.Widen().Narrow(0, set, 1).Reshape(batch, size)
	}
	var lastHidden, lastCarried []term
	for set := 0; set < sets; {
		var each [3][]term
		for direction := range s.directions {
			r := lower.Recurrence{Cell: s.cell, Reverse: direction == 1}
			all := direct(r, x, first("the hidden states", hidden, set), first("the cell states", cell, set), weights[2*set:], biases[2*set:])
			for i, part := range []term{all.Narrow(0, 1-direction, steps), all.Narrow(0, steps*(1-direction), 1), all.Narrow(0, steps+1, 1)} {
				each[i] = append(each[i], part)
			}
			set++
		}
		x, lastHidden, lastCarried = lower.Join(2, each[0]...), append(lastHidden, lower.Join(2, each[1]...)), append(lastCarried, lower.Join(2, each[2]...))
	}
	return lower.Join(0, append(append([]term{x}, lastHidden...), lastCarried...)...)
}

// direct runs one direction of a layer. The inputs of all steps go through one product, which adds the biases that it can.
func direct(r lower.Recurrence, x, hidden, cell term, weights, biases []term) term {
	steps, batch, size := x.Shape[0], x.Shape[1], hidden.Shape[1]
	width := r.Cell.Gates() * size
	ofShape("a weight of the inputs", weights[0], width, x.Shape[2])
	ofShape("a weight of the hidden state", weights[1], width, size)
	bias := func(i int) term {
		if ofShape("a bias", biases[i], width); biases[i].Absent() {
			return x.Num(0).Expand(width)
		}
		return biases[i].Widen()
	}
	added := bias(1)
	if r.Cell == lower.GRU {
		added, cell = added.Narrow(0, 0, 2*size).Frame([]int{0}, []int{size}, 0), added.Narrow(0, 2*size, size)
	}
	product := lower.Product{Batch: 1, M: steps * batch, N: width, K: x.Shape[2], TransB: true}
	gates := lower.Apply(lower.Linear{Product: product}, x.Resized(2, width), x, weights[0].Widen(), bias(0).Add(added))
	return lower.Apply(r, array.Spec{Type: x.Type, Shape: []int{steps + 2, batch, size}}, gates, weights[1].Widen(), hidden, cell)
}
