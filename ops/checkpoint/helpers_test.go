package checkpoint_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

type tensors = map[string]*tensor.Dense

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](v T, err error) T {
	check(err)
	return v
}

func dense[T any](values []T, shape ...int) *tensor.Dense {
	if shape == nil {
		shape = []int{len(values)}
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func zeros(dt tensor.Dtype, shape ...int) *tensor.Dense {
	a := get(array.From(tensor.New(tensor.Of(dt), tensor.WithShape(1))))
	a = get(array.New(array.Spec{Type: a.Type, Shape: shape}))
	clear(a.Data)
	return a.Dense(0)
}

// variables returns those of a new graph, in the order of their names.
func variables(values tensors) (nodes G.Nodes) {
	g := G.NewGraph()
	for name, t := range values {
		nodes = append(nodes, get(ops.Variable(g, t, name)))
	}
	slices.SortFunc(nodes, func(a, b *G.Node) int { return strings.Compare(a.Name(), b.Name()) })
	return nodes
}

func written(t *testing.T, values tensors) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	check(checkpoint.Write(path, values, nil))
	return path
}

func floats(v G.Value) []float64 {
	a := get(array.From(v))
	return array.Elements[float64](new(get(array.From(get(ops.Convert(a.View(), tensor.Float64))))))
}

func equal(t *testing.T, got G.Value, want ...float64) {
	t.Helper()
	if !slices.Equal(floats(got), want) {
		t.Errorf("got %v, want %v", floats(got), want)
	}
}

// refused checks an error's kind, and that it has some words.
func refused(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got the error %.500v, want one of kind %q with %q", err, kind, words)
	}
}

func tryLoad(path string, weights G.Nodes, opts ...checkpoint.Option) error {
	_, err := checkpoint.Load(path, weights, opts...)
	return err
}
