package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/natefinch/atomic"
	"gorgonia.org/tensor"
)

func newModel(sizes Sizes, text string) *Model {
	alphabet := []rune(text)
	slices.Sort(alphabet)
	return &Model{Sizes: sizes, Alphabet: slices.Compact(alphabet)}
}

func (m *Model) encode(text string) (tokens []int, err error) {
	for _, c := range text {
		token, known := slices.BinarySearch(m.Alphabet, c)
		if !known {
			return nil, fmt.Errorf("%q is not in the text that the model first learnt from", c)
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

func (m *Model) decode(tokens []int) string {
	text := make([]rune, len(tokens))
	for i, token := range tokens {
		text[i] = m.Alphabet[token]
	}
	return string(text)
}

// save replaces the file only once the new one is whole and on disk.
func (m *Model) save(path string) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(m); err != nil {
		return err
	}
	return atomic.WriteFile(path, &data)
}

func load(path string) (*Model, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := new(Model)
	if err = gob.NewDecoder(bytes.NewReader(data)).Decode(m); err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not hold a model: %w", path, err)
	}
	return m, nil
}

// check refuses sizes that make no network, and weights that are not those of the sizes.
func (m *Model) check() error {
	if min(m.Context, m.Heads, len(m.Alphabet)) < 2 || m.Layers < 1 || m.Width < 2*m.Heads || m.Width%m.Heads != 0 {
		return errors.New("it needs a layer, at least 2 heads, characters and places of context, and a width of at least 2 for each head")
	}
	fresh := (&Model{Sizes: m.Sizes, Alphabet: m.Alphabet}).network(1).Weights
	if m.Weights != nil && !slices.EqualFunc(m.Weights, fresh, func(a, b *tensor.Dense) bool { return a.Dtype() == b.Dtype() && a.Shape().Eq(b.Shape()) }) {
		return errors.New("its weights do not fit its sizes")
	}
	return nil
}
