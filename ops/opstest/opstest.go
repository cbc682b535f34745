// Package opstest checks, in your own go test, that a model computes the same after ops.Replace and ops.Fuse.
package opstest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops"
)

// Model builds a model in g, binds its variables, calls G.Grad if it trains, and returns the nodes whose values
// matter. It is called three times, and must build the same graph each time. Random initial weights are fine.
type Model func(g *G.ExprGraph) (outputs G.Nodes, err error)

// Option is an option of [Equivalent] and [Check].
type Option func(*config)

type config struct {
	tolerance float64
	rewrite   []ops.Option
}

// Tolerance sets how far an element may be from stock's, as a fraction of the largest finite magnitude in its tensor.
// The default is 1e-9 for float64, 1e-4 for float32, and 0 for everything else.
func Tolerance(fraction float64) Option { return func(c *config) { c.tolerance = fraction } }

// With passes options, such as ops.Skip, to ops.Replace and ops.Fuse.
func With(opts ...ops.Option) Option {
	return func(c *config) { c.rewrite = append(c.rewrite, opts...) }
}

// Equivalent fails the test if [Check] does.
func Equivalent(t testing.TB, model Model, opts ...Option) {
	t.Helper()
	if err := Check(model, opts...); err != nil {
		t.Error(err)
	}
}

// Check runs the model stock, replaced and fused, from the same variables, and compares the outputs and the gradients
// of the variables. Replaced must be close to stock, and fused the same as replaced to the bit. With -tags cuda those
// two run on the GPU, and stock on the CPU.
//
// A model with random nodes or dropout differs from run to run, so build it without them.
func Check(model Model, opts ...Option) error {
	c := config{tolerance: -1}
	for _, opt := range opts {
		if opt == nil {
			return fmt.Errorf("opstest: an option is nil: %w", ops.ErrArgument)
		}
		opt(&c)
	}
	if model == nil {
		return fmt.Errorf("opstest: the model is nil: %w", ops.ErrArgument)
	}
	stock, replaced, fused := &variant{name: "stock"}, &variant{name: "replaced"}, &variant{name: "fused"}
	for _, v := range []*variant{stock, replaced, fused} {
		if err := v.build(model, stock); err != nil {
			return fmt.Errorf("opstest: building the %s model: %w", v.name, err)
		}
	}
	_, replaceErr := ops.Replace(replaced.graph, append(slices.Clip(c.rewrite), ops.Keep(replaced.outputs...))...)
	_, fuseErr := ops.Fuse(fused.graph, append(slices.Clip(c.rewrite), ops.Keep(fused.outputs...))...)
	if err := errors.Join(importer.OnHost(stock.graph), replaceErr, fuseErr); err != nil {
		return fmt.Errorf("opstest: %w", err)
	}
	for _, v := range []*variant{stock, replaced, fused} {
		if err := v.run(); err != nil {
			return fmt.Errorf("opstest: running the %s model: %w", v.name, ops.Cause(err))
		}
	}
	return errors.Join(replaced.compare(stock, c.tolerance), fused.compare(replaced, 0))
}

type variant struct {
	name               string
	graph              *G.ExprGraph
	outputs, variables G.Nodes
	results            []result
}

// result is a value as float64, which holds every other dtype but the largest integers.
type result struct {
	name     string
	original array.Array
	elements []float64
}

func (v *variant) build(model Model, first *variant) (err error) {
	v.graph = G.NewGraph()
	if v.outputs, err = model(v.graph); err != nil {
		return err
	}
	v.variables = slices.DeleteFunc(v.graph.Inputs(), func(n *G.Node) bool { return !n.IsVar() })
	if len(v.outputs) == 0 || slices.Contains(v.outputs, nil) || len(v.variables) == 0 {
		return fmt.Errorf("it needs a variable, and outputs that are not nil: %w", ops.ErrArgument)
	}
	if len(v.variables) != len(first.variables) || len(v.outputs) != len(first.outputs) {
		return fmt.Errorf("it differs from call to call: %w", ops.ErrArgument)
	}
	for i, n := range v.variables { // each variant gets its own copy, since a run may write to its variables
		a, err := array.From(first.variables[i].Value())
		if err == nil {
			a, err = cpu.Convert(&a, a.Type)
		}
		if err == nil {
			err = G.Let(n, private.Value(&a, 0))
		}
		if err != nil {
			return fmt.Errorf("variable %q: %w", n.Name(), err)
		}
	}
	return nil
}

func (v *variant) run() error {
	// G.Read copies a value before a built-in op can overwrite it.
	var names []string
	var values []*G.Value
	read := func(name string, n *G.Node) {
		names, values = append(names, name), append(values, new(G.Value))
		G.Read(n, values[len(values)-1])
	}
	for i, n := range v.outputs {
		read(fmt.Sprintf("output %d", i), n)
	}
	for _, n := range v.variables {
		if n.Deriv() != nil {
			read(fmt.Sprintf("the gradient of %q", n.Name()), n.Deriv())
		}
	}
	vm := G.NewTapeMachine(v.graph)
	if err := errors.Join(vm.RunAll(), vm.Close()); err != nil {
		return err
	}
	for i, value := range values {
		a, err := array.From(*value)
		if err != nil {
			return fmt.Errorf("%s: %w", names[i], err)
		}
		wide, err := cpu.Convert(&a, dtype.Float64)
		if err != nil {
			return err
		}
		if a, err = cpu.Pack(&a); err != nil {
			return err
		}
		v.results = append(v.results, result{names[i], a, array.Elements[float64](&wide)})
	}
	return nil
}

func (v *variant) compare(reference *variant, tolerance float64) (err error) {
	if len(v.results) != len(reference.results) {
		return fmt.Errorf("opstest: the model differs from call to call: %w", ops.ErrArgument)
	}
	for i, got := range v.results {
		if problem := got.differs(&reference.results[i], tolerance); problem != "" {
			err = errors.Join(err, fmt.Errorf("opstest: %s, %s against %s: %s", got.name, v.name, reference.name, problem))
		}
	}
	return err
}

func (r *result) differs(want *result, tolerance float64) string {
	a, b := &r.original, &want.original
	if _, fits := array.Matched(a.Shape, b.Shape); !fits || a.Type != b.Type {
		return fmt.Sprintf("got %v, want %v", a.Spec, b.Spec)
	}
	if tolerance < 0 {
		tolerance = map[tensor.Dtype]float64{tensor.Float32: 1e-4, tensor.Float64: 1e-9}[a.Type.Dtype()]
	}
	scale, size := 0.0, a.Type.Size()
	for _, w := range want.elements {
		if math.Abs(w) <= math.MaxFloat64 {
			scale = max(scale, math.Abs(w))
		}
	}
	for i, g := range r.elements {
		w := want.elements[i]
		same := slices.Equal(a.Data[i*size:][:size], b.Data[i*size:][:size]) || math.IsNaN(g) && math.IsNaN(w)
		if near := tolerance > 0 && math.Abs(g-w) <= tolerance*scale; !same && !near {
			return fmt.Sprintf("element %d is %v, want %v", i, g, w)
		}
	}
	return ""
}
