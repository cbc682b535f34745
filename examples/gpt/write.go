package main

import (
	"context"
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// write prints the prompt and what the model makes of it, until the model's context is full.
func (j *job) write(ctx context.Context, m *model) error {
	tokens := m.encode(j.prompt)
	if len(tokens) == 0 || len(tokens) > m.Positions {
		return fmt.Errorf("the prompt has %d tokens, and needs from 1 to %d", len(tokens), m.Positions)
	}
	next, err := j.decoder(m)
	if err != nil {
		return err
	}
	fmt.Fprint(j.out, j.prompt)
	defer fmt.Fprintln(j.out)
	for at, end := 0, min(len(tokens)+j.length-1, m.Positions); at < end; at++ {
		drawn, err := next.Run(ctx, tensor.New(tensor.WithShape(1, 1), tensor.WithBacking(tokens[at:at+1])), tensor.New(tensor.WithBacking([]int{at})))
		if err != nil {
			return err
		}
		if at == len(tokens)-1 {
			tokens = append(tokens, int(drawn[0].(*tensor.Dense).Int64s()[0]))
			fmt.Fprint(j.out, m.decode(tokens[at+1]))
		}
	}
	return nil
}

// decoder returns the function from a token and its position to the next token. It keeps the keys and values so far in caches.
func (j *job) decoder(m *model) (*ops.Function, error) {
	n := m.newNetwork()
	var caches G.Nodes
	id, position := n.input("id", tensor.Int, 1, 1), n.input("position", tensor.Int, 1)
	remember := func(name string, x *G.Node) *G.Node {
		caches = append(caches, must(ops.Variable(n.graph, tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1, m.Heads, m.Positions, m.Width/m.Heads)), name)))
		return must(ops.UpdateSliceInPlace(caches[len(caches)-1], 2, position, x))
	}
	logits := n.logits(id, position, func(layer string, q, k, v *G.Node) *G.Node {
		return must(ops.Attention(q, remember(layer+"keys", k), remember(layer+"values", v), ops.Lengths(must(ops.Add(position, ops.Scalar(n.graph, 1))))))
	})
	drawn := must(ops.Multinomial(must(ops.SoftMax(must(ops.Div(logits, ops.Scalar(n.graph, j.temperature))))), 1))
	_, err := n.load()
	opts := []ops.Option{ops.Frozen()}
	if j.world != nil {
		opts, err = append(opts, ops.On(j.world)), errors.Join(err, j.world.Move(append(caches, n.weights...)...))
	}
	if err != nil {
		return nil, err
	}
	return ops.Compile(G.Nodes{id, position}, G.Nodes{drawn}, opts...)
}
