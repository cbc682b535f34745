package graph

import (
	"bytes"
	"compress/gzip"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/calls"
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops"
)

//go:embed testdata/functions.json.gz
var functionVectors []byte

// functionCase is one of testdata/functions.py. Each result of floats has an Incoming gradient, and each Wanted operand one of the
// Gradients and of the Directions. Second has the gradients of those two's product, by those operands and then by the Incoming.
type functionCase struct {
	Call                                                       calls.Call
	Operands, Results, Incoming, Gradients, Directions, Second []calls.Tensor
	Wanted                                                     []int
	// Halves says that it is small, and suits 16-bit floats.
	Halves bool
	// Roughly says that PyTorch's gradients have only the digits of a float32.
	Roughly bool
}

func (c *functionCase) String() string {
	text := c.Call.Name + string(get(json.Marshal(c.Call.Args)))
	for _, o := range c.Operands {
		text += fmt.Sprint(" ", o.Dtype, o.Shape)
	}
	return text
}

// functionCases has them by their constructor.
var functionCases = sync.OnceValue(func() map[string][]*functionCase {
	var all []*functionCase
	get(0, json.NewDecoder(get(gzip.NewReader(bytes.NewReader(functionVectors)))).Decode(&all))
	byName := map[string][]*functionCase{}
	for _, c := range all {
		byName[c.Call.Name] = append(byName[c.Call.Name], c)
	}
	return byName
})

// trial is a graph of some cases.
type trial struct {
	*probe
	floats tensor.Dtype
	// reversed gives the ops views of variables that have their axes the other way round.
	reversed bool
	// Each of the nodes has the value that is expected of it.
	nodes    G.Nodes
	expected []knownValue
	// added are the cases that have gradients.
	added []addedCase
}

type knownValue struct {
	*calls.Tensor
	what string
	// accuracy is the dtype whose tolerance it has.
	accuracy tensor.Dtype
}

type addedCase struct {
	*functionCase
	wanted, incoming, gradients G.Nodes
}

func (r *trial) expect(c *functionCase, what string, nodes G.Nodes, values []calls.Tensor) {
	accuracy := r.floats
	if c.Roughly && what != "result" && accuracy == tensor.Float64 {
		accuracy = tensor.Float32
	}
	for i := range values {
		r.nodes, r.expected = append(r.nodes, nodes[i]), append(r.expected, knownValue{&values[i], fmt.Sprint(c, ": ", what, " ", i), accuracy})
	}
}

func (r *trial) operand(o *calls.Tensor) *G.Node {
	given, order := o.Dense(r.floats), prim.InOrder(len(o.Shape))
	if slices.Reverse(order); !r.reversed || len(order) < 2 {
		return r.variable(given, false)
	}
	a := get(array.From(given))
	turned := prim.Whole(0, a.Spec).Permuted(order...)
	a.Spec, a.Strides = turned.Spec, turned.Strides
	return must(ops.Permute(r.variable(new(get(cpu.Pack(&a))).Dense(0), false), order...))
}

func (r *trial) add(t *testing.T, c *functionCase) {
	scope := calls.Scope{Graph: r.graph, Floats: r.floats}
	for i := range c.Operands {
		scope.Operands = append(scope.Operands, r.operand(&c.Operands[i]))
	}
	results, err := scope.Nodes(c.Call)
	if err != nil {
		t.Errorf("%v: %v", c, err)
		return
	}
	r.expect(c, "result", results, c.Results)
	added := addedCase{functionCase: c}
	for i, y := range results {
		if len(c.Wanted) > 0 && c.Results[i].Dtype == "float" {
			added.incoming = append(added.incoming, r.variable(c.Incoming[len(added.incoming)].Dense(tensor.Float64), false))
			r.weighBy(y, added.incoming[len(added.incoming)-1])
		}
	}
	for _, i := range c.Wanted {
		added.wanted = append(added.wanted, scope.Operands[i])
	}
	r.added, r.wanted = append(r.added, added), append(r.wanted, added.wanted...)
}

type gradFunc = func(cost *G.Node, wrt ...*G.Node) (G.Nodes, error)

func (r *trial) differentiate(grad gradFunc) {
	if r.cost == nil {
		return
	}
	all := get(grad(r.cost, r.wanted...))
	for i := range r.added {
		c := &r.added[i]
		c.gradients, all = all[:len(c.wanted)], all[len(c.wanted):]
		r.expect(c.functionCase, "gradient", c.gradients, c.Gradients)
	}
}

func (r *trial) differentiateAgain() {
	r.cost, r.wanted = nil, nil
	twice := slices.DeleteFunc(r.added, func(c addedCase) bool { return c.Second == nil })
	for _, c := range twice {
		for i, g := range c.gradients {
			r.weigh(g, c.Directions[i].Dense(tensor.Float64))
		}
		r.wanted = slices.Concat(r.wanted, c.wanted, c.incoming)
	}
	if r.cost == nil {
		return
	}
	all := get(ops.Grad(r.cost, r.wanted...))
	for _, c := range twice {
		r.expect(c.functionCase, "second gradient", all, c.Second)
		all = all[len(c.Second):]
	}
}

func (r *trial) check(t *testing.T, valueOf func(i int) any) {
	for i, want := range r.expected {
		if err := differs(valueOf(i), want.Tensor, want.accuracy); err != nil {
			t.Errorf("%s: %v", want.what, err)
		}
	}
}

func (r *trial) checkNodes(t *testing.T) { r.check(t, func(i int) any { return r.nodes[i].Value() }) }

func differs(value any, want *calls.Tensor, floatType tensor.Dtype) error {
	got := get(array.From(onHost(value)))
	if named := calls.Dtype(want.Dtype, got.Type.Dtype()); !slices.Equal(got.Shape, want.Shape) || named != got.Type.Dtype() || want.Dtype == "float" && !got.Type.IsFloat() {
		return fmt.Errorf("got %v, want %s %v", got.Spec, want.Dtype, want.Shape)
	}
	tolerance := 0.0
	if got.Type.IsFloat() {
		tolerance = max(floatTolerances[floatType], floatTolerances[got.Type.Dtype()])
	}
	switch {
	case got.Count() > calls.Buckets:
		return digestDiffers(floats(value), want.Floats(), tolerance)
	case got.Type == dtype.Int64 && got.Count() > 0:
		if values := array.Elements[int64](new(get(cpu.Pack(&got)))); !slices.Equal(values, want.Integers()) {
			return fmt.Errorf("got %v, want %v", values, want.Integers())
		}
		return nil
	}
	return mismatchOrNoise(floats(value), want.Floats(), tolerance)
}

// mismatchOrNoise takes results that are all small for what is left of terms of about 1, which have cancelled.
func mismatchOrNoise(got, want []float64, tolerance float64) error {
	return mismatch(append(got, 0.25), append(want, 0.25), tolerance)
}

func digestDiffers(values, want []float64, tolerance float64) error {
	sums, magnitudes := calls.Digest(values)
	for i, sum := range sums {
		if !(math.Abs(sum-want[i]) <= max(tolerance, 1e-13)*slices.Max(magnitudes)) {
			return fmt.Errorf("the sum of the elements from %d on, %d apart, is %v, not %v", i, calls.Buckets, sum, want[i])
		}
	}
	return nil
}

// forEachFunction gives a test a graph with the cases of one constructor.
func forEachFunction(t *testing.T, like trial, takes func(*functionCase) bool, test func(*testing.T, *trial)) {
	for _, name := range slices.Sorted(maps.Keys(functionCases())) {
		t.Run(name, func(t *testing.T) {
			r := like
			r.probe = newProbe()
			for _, c := range functionCases()[name] {
				if takes(c) {
					r.add(t, c)
				}
			}
			if len(r.nodes) > 0 {
				test(t, &r)
			}
		})
	}
}

func isSmall(c *functionCase) bool { return c.Halves }

func TestFunctionsGiveWhatPyTorchGives(t *testing.T) {
	for _, like := range []trial{{floats: tensor.Float64}, {floats: tensor.Float32}, {floats: tensor.Float32, reversed: true}, {floats: ops.Float16}, {floats: ops.BFloat16}} {
		t.Run(like.floats.Name()+map[bool]string{true: " strided"}[like.reversed], func(t *testing.T) {
			parallel(t)
			narrow := like.floats.Size() == 2
			takes := func(c *functionCase) bool { return c.Halves || !narrow && !like.reversed && !testing.Short() }
			everywhere(t, func(t *testing.T, d device) {
				forEachFunction(t, like, takes, func(t *testing.T, r *trial) {
					if r.differentiate(ops.Grad); !narrow && !r.reversed {
						r.differentiateAgain()
					}
					get(ops.Fuse(r.graph, d.on(), ops.Keep(r.nodes...)))
					run(t, r.graph)
					r.checkNodes(t)
				})
			})
		})
	}
}

func TestFunctionsRunNodeByNode(t *testing.T) {
	needLisp(t)
	// Gorgonia's own sums of gradients panic on empty tensors, and G.Grad refuses a variable that a Detach hides.
	filled := func(c *functionCase) bool {
		isEmpty := func(o calls.Tensor) bool { return array.Count(o.Shape) == 0 }
		return c.Halves && c.Call.Name != "Mul" && !slices.ContainsFunc(slices.Concat(c.Operands, c.Results), isEmpty)
	}
	t.Run("tape", func(t *testing.T) {
		forEachFunction(t, trial{floats: tensor.Float64}, filled, func(t *testing.T, r *trial) {
			r.differentiate(G.Grad)
			run(t, r.graph, G.TraceExec())
			r.checkNodes(t)
		})
	})
	t.Run("lisp", func(t *testing.T) {
		forEachFunction(t, trial{floats: tensor.Float64}, func(c *functionCase) bool { return filled(c) && len(c.Wanted) > 0 }, func(t *testing.T, r *trial) {
			ok(t, G.NewLispMachine(r.graph.SubgraphRoots(r.cost)).RunAll())
			results := len(r.nodes)
			r.differentiate(func(_ *G.Node, wrt ...*G.Node) (G.Nodes, error) { return wrt, nil })
			r.nodes, r.expected = r.nodes[results:], r.expected[results:]
			r.check(t, func(i int) any { return get(r.nodes[i].Grad()) })
		})
	})
}

func TestFunctionsRunWithNoMachine(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		forEachFunction(t, trial{floats: tensor.Float32}, isSmall, func(t *testing.T, r *trial) {
			for _, opts := range [][]ops.Option{{d.on()}, {d.on(), ops.Frozen()}} {
				results := get(get(ops.Compile(nil, r.nodes, opts...)).Run(context.Background()))
				r.check(t, func(i int) any { return results[i] })
			}
		})
	})
}
