package graph

import (
	"fmt"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// expectation is a meaning's operands, its result, and the slopes of a weighted sum of that along some directions.
type expectation struct {
	operands   []nd
	result     nd
	weights    []float64
	directions [][][]float64 // for each operand
	slopes     [][]float64
}

func dot(a, b []float64) (sum float64) {
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}

func (m *meaning) expect() (e expectation) {
	const directions, step = 3, 1e-6
	for i, shape := range m.shapes { // which float32 holds exactly
		e.operands = append(e.operands, nd{shape, floats(uniform(uint64(i), 0.25, 2, shape...))}.each(func(x float64) float64 { return float64(float32(x)) }))
	}
	e.result = m.loops(e.operands...)
	e.weights = floats(uniform(9, -1, 1, len(e.result.values)))
	for i, x := range e.operands {
		e.directions, e.slopes = append(e.directions, nil), append(e.slopes, nil)
		for seed := range uint64(directions) {
			direction := nd{x.shape, floats(uniform(20+seed, -1, 1, len(x.values)))}
			cost := func(by float64) float64 {
				moved := slices.Clone(e.operands)
				moved[i] = tabulate(x.shape, func(at []int) float64 { return x.at(at...) + by*direction.at(at...) })
				return dot(m.loops(moved...).values, e.weights)
			}
			e.directions[i], e.slopes[i] = append(e.directions[i], direction.values), append(e.slopes[i], (cost(step)-cost(-step))/(2*step))
		}
	}
	return e
}

// asTensor returns the values in a dtype, packed or as a view with gaps and its axes reversed in memory.
func asTensor(a nd, dt tensor.Dtype, strided bool) *tensor.Dense {
	if !strided {
		return get(ops.Convert(dense(slices.Clone(a.values), a.shape...), dt))
	}
	strides, count := make([]int, len(a.shape)), 2
	for axis, size := range a.shape {
		strides[axis], count = count, count*size
	}
	memory := slices.Repeat([]float64{math.NaN()}, count)
	tabulate(a.shape, func(i []int) float64 {
		at := 0
		for axis := range i {
			at += i[axis] * strides[axis]
		}
		memory[at] = a.at(i...)
		return 0
	})
	t := get(ops.Convert(dense(memory), dt))
	t.AP = tensor.MakeAP(slices.Clone(a.shape), strides, tensor.NonContiguous, tensor.NotTriangle)
	return t
}

// route is one way from a model to its gradients.
type route struct {
	name    string
	dt      tensor.Dtype
	strided bool
	prepare func(cost *G.Node, x G.Nodes, on ops.Option)
}

var routes = []route{
	{"G.Grad and Fuse", tensor.Float64, false, func(cost *G.Node, x G.Nodes, on ops.Option) {
		get(G.Grad(cost, x...))
		get(ops.Fuse(cost.Graph(), on))
	}},
	{"G.Grad and Replace", tensor.Float32, true, func(cost *G.Node, x G.Nodes, on ops.Option) {
		get(G.Grad(cost, x...))
		get(ops.Replace(cost.Graph(), on))
	}},
	{"Replace and G.Grad", tensor.Float64, true, func(cost *G.Node, x G.Nodes, on ops.Option) {
		get(ops.Replace(cost.Graph(), on))
		get(G.Grad(cost, x...))
	}},
	{"ops.Grad and Fuse", tensor.Float32, true, func(cost *G.Node, x G.Nodes, on ops.Option) {
		get(ops.Grad(cost, x...))
		if report := get(ops.Fuse(cost.Graph(), on)); len(report.Left)+len(report.Warnings()) > 0 {
			panic(report)
		}
	}},
}

func (m *meaning) check(t *testing.T, e *expectation, r route, d device) {
	defer func() {
		if failure := recover(); failure != nil {
			t.Errorf("%s: %v", r.name, failure)
		}
	}()
	g, tolerance := G.NewGraph(), map[tensor.Dtype]float64{tensor.Float32: 2e-4, tensor.Float64: 1e-6}[r.dt]
	var x G.Nodes
	for _, o := range e.operands {
		x = append(x, variable(g, asTensor(o, r.dt, r.strided)))
	}
	y, result := must(m.build(x...)), G.Value(nil)
	G.Read(y, &result)
	weights := variable(g, asTensor(nd{[]int{len(e.weights)}, e.weights}, r.dt, false))
	r.prepare(must(G.Sum(must(G.HadamardProd(must(ops.UnsafeView(y, -1)), weights)))), x, d.on())
	run(t, g)
	near(t, result, e.result.values, tolerance/10)
	for i, n := range x {
		var slopes []float64
		for _, direction := range e.directions[i] {
			slopes = append(slopes, dot(direction, floats(n.Deriv().Value())))
		}
		near(t, f64(slopes...), e.slopes[i], tolerance)
	}
}

func TestEveryBuiltinAgainstLoopsAndFiniteDifferences(t *testing.T) {
	for _, m := range allMeanings() {
		t.Run(fmt.Sprint(m.name, m.shapes), func(t *testing.T) {
			parallel(t)
			e := m.expect()
			everywhere(t, func(t *testing.T, d device) {
				for i, r := range routes {
					if testing.Short() && i%3 != 0 || m.ourGrad && i < 2 {
						continue
					}
					if d.fake != nil {
						d.fake.NoRoutines = i%2 == 1
					}
					t.Run(r.name, func(t *testing.T) { m.check(t, &e, r, d) })
				}
			})
		})
	}
}
