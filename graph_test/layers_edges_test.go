package graph

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/ops"
)

// disturbed returns an operand of a recorded case, perhaps with another size, rank or dtype. Sizes that were equal stay so
// under the resizing.
func disturbed(r *rand.Rand, o *recorded, resized map[int]int) *tensor.Dense {
	shape, dt := slices.Clone(o.Shape), o.tensor(tensor.Float64).Dtype()
	for i, size := range shape {
		if other, has := resized[size]; has {
			shape[i] = other
		}
	}
	switch r.IntN(16) {
	case 0:
		shape = shape[r.IntN(len(shape)+1):]
	case 1:
		shape = append(shape, r.IntN(3))
	case 2:
		dt = allDtypes[r.IntN(len(allDtypes))]
	}
	if dt == tensor.Float64 {
		return uniform(r.Uint64(), 0.1, 1, shape...)
	}
	zeros := get(array.New(array.Spec{Type: get(array.From(whole(0, dt, 1))).Type, Shape: shape}))
	clear(zeros.Data)
	return zeros.Dense(0)
}

// tryLayer returns the result and the gradients, or nil if the constructor refuses.
func tryLayer(t *testing.T, d device, build layer, operands []*tensor.Dense) (values [][]float64) {
	p := newProbe()
	var nodes G.Nodes
	for _, o := range operands {
		nodes = append(nodes, p.variable(o, o.Dtype() == tensor.Float64))
	}
	result, err := func() (_ *G.Node, err error) {
		defer func() { // the cases compose layers with G.Must
			if r := recover(); r != nil {
				err = r.(error)
			}
		}()
		return build(nodes...)
	}()
	if err != nil {
		if !strings.HasPrefix(err.Error(), "ops.") {
			t.Fatalf("the error is not the constructor's: %v", err)
		}
		return nil
	}
	p.weigh(result, uniform(0, -1, 1, result.Shape()...))
	gradients := get(ops.Grad(p.cost, p.wanted...))
	get(ops.Fuse(p.graph, d.on(), ops.Keep(result), ops.Seed(1)))
	run(t, p.graph)
	for _, n := range append(gradients, result) {
		values = append(values, floats(n.Value()))
	}
	return values
}

func TestALayerRefusesOddOperandsOrGivesTheSameEverywhere(t *testing.T) {
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		r, ran := rand.New(rand.NewPCG(1, 2)), 0
		for _, name := range slices.Sorted(maps.Keys(layerCases())) {
			if name == "Split evenly" { // it needs several parts
				continue
			}
			for round := 0; round < 12 && layerOf(name) != nil && (round == 0 || d.Device == nil || d.fake != nil); round++ {
				c, resized := layerCases()[name], map[int]int{}
				if shape := c.Operands[0].Shape; len(shape) > 0 {
					resized[shape[r.IntN(len(shape))]] = r.IntN(2)
				}
				var operands []*tensor.Dense
				var what string
				for _, o := range c.Operands {
					operands = append(operands, disturbed(r, o, resized))
					what += fmt.Sprint(" ", operands[len(operands)-1].Dtype(), operands[len(operands)-1].Shape())
				}
				t.Run(name+what, func(t *testing.T) {
					got, want := tryLayer(t, d, layerOf(name), operands), tryLayer(t, device{}, layerOf(name), operands)
					for i := range want {
						ran++
						ok(t, mismatch(append(got[i], 1), append(want[i], 1), 2e-2))
					}
				})
			}
		}
		if ran < 50 {
			t.Errorf("only %d values were compared", ran)
		}
	})
}

func TestALayerNamesWhatIsWrongAndAddsNoNode(t *testing.T) {
	g := G.NewGraph()
	of := func(shape ...int) *G.Node { return variable(g, uniform(0, 0, 1, shape...)) }
	x, heads, images, ids := of(4, 6), of(1, 3, 5, 8), of(1, 4, 5, 5), variable(g, dense([]int{0, 1, 2, 3}))
	weight, filters, narrow := of(3, 5), of(2, 3, 3, 3), variable(g, dense([]float32{1, 2, 3, 4, 5, 6}))
	before := len(g.AllNodes())
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"ops.Linear: a weight of float64 (3, 5) does not fit an input of float64 (4, 6)": failure(ops.Linear(x, weight, nil)),
		"ops.MatMul: float64 (4, 6) and float64 (3, 5) cannot":                           failure(ops.MatMul(x, weight)),
		"ops.Embedding: the table must be a matrix":                                      failure(ops.Embedding(x, ids)),
		"ops.Reshape: ":                                failure(ops.Reshape(x, 5, -1)),
		"ops.Permute: the axes [0 0]":                  failure(ops.Permute(x, 0, 0)),
		"ops.Narrow: axis 1":                           failure(ops.Narrow(x, -1, 4, 3)),
		"ops.Split: axis 1":                            failure(ops.Split(x, 1, 2, 3)),
		"ops.LayerNorm: epsilon is NaN":                failure(ops.LayerNorm(x, narrow, nil, ops.Epsilon(math.NaN()))),
		"ops.RMSNorm: an option is nil":                failure(ops.RMSNorm(x, nil, nil)),
		"ops.BatchNorm: the running mean and variance": failure(ops.BatchNorm(x, narrow, nil, nil, nil)),
		"ops.Attention: a mask of float64 (4, 6)":      failure(ops.Attention(heads, heads, heads, ops.Mask(x))),
		"ops.Attention: the dropout rate is 2":         failure(ops.Attention(heads, heads, heads, ops.DropoutRate(2))),
		"ops.Attention: lengths of":                    failure(ops.Attention(heads, heads, heads, ops.Lengths(ids))),
		"ops.Rotary: there are 1 frequencies for 4":    failure(ops.Rotary(heads, ops.Frequencies(1))),
		"ops.CrossEntropy: logits of float64 (3, 5)":   failure(ops.CrossEntropy(weight, ids)),
		"ops.Conv: filters of float64 (2, 3, 3, 3)":    failure(ops.Conv(images, filters, nil)),
		"ops.MaxPool: the stride is []":                failure(ops.MaxPool(images, []int{2}, ops.Stride())),
		"ops.AdaptiveAvgPool: the size is [0]":         failure(ops.AdaptiveAvgPool(images, 0)),
		"ops.GELU: ":                                   failure(ops.GELU(nil)),
		`ops.Variable: the name "v0" is taken`:         failure(ops.Variable(g, uniform(0, 0, 1, 4, 6), x.Name())),
	} {
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if again := must(ops.Variable(g, x.Value().(tensor.Tensor), x.Name())); again != x || len(g.AllNodes()) != before {
		t.Errorf("the graph has grown from %d nodes to %d", before, len(g.AllNodes()))
	}
}

func TestAnIndexOutOfRangeFailsTheRunOfALayer(t *testing.T) {
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		for name, build := range map[string]func(x, indices *G.Node) (*G.Node, error){
			"ids":     func(x, ids *G.Node) (*G.Node, error) { return ops.Embedding(ids, must(ops.Reshape(x, 4, -1))) },
			"labels":  func(x, labels *G.Node) (*G.Node, error) { return ops.CrossEntropy(must(ops.Reshape(x, 2, -1)), labels) },
			"lengths": func(x, lengths *G.Node) (*G.Node, error) { return ops.Attention(x, x, x, ops.Lengths(lengths)) },
		} {
			g, indices := G.NewGraph(), []int64{1, 1}
			y := must(build(variable(g, uniform(0, 0, 1, 2, 1, 3, 4)), variable(g, dense(indices))))
			get(ops.Fuse(g, d.on()))
			rerun := machine(t, g)
			ok(t, rerun())
			want := floats(y.Value())
			for _, indices[1] = range []int64{-1, 12, 1 << 32} {
				t.Run(fmt.Sprint(name, indices), func(t *testing.T) { fails(t, rerun(), ops.ErrRange) })
			}
			indices[1] = 1
			ok(t, rerun())
			equal(t, y.Value(), want...)
		}
	})
}

func TestRunningStatisticsFollowPyTorchs(t *testing.T) {
	c := layerCases()["running statistics"]
	whereverWeightsLive(t, func(t *testing.T, d device) {
		p := newProbe()
		operand := func(i int) *G.Node { return p.variable(c.Operands[i].tensor(tensor.Float64), false) }
		x, mean, variance := operand(0), p.variable(f64(0, 0, 0, 0), false), p.variable(f64(1, 1, 1, 1), false)
		y := must(ops.BatchNorm(x, mean, variance, operand(1), operand(2), ops.Momentum(0.25)))
		get(ops.Fuse(p.graph, d.on()))
		d.move(t, mean, variance)
		train, evaluate := G.NewTapeMachine(p.graph), G.NewTapeMachine(p.graph, G.EvalMode())
		defer train.Close()
		defer evaluate.Close()
		for range 2 {
			runAgain(t, train)
			runAgain(t, evaluate)
		}
		near(t, mean.Value(), c.Operands[3].floats(), 1e-12)
		near(t, variance.Value(), c.Operands[4].floats(), 1e-12)
		near(t, y.Value(), c.Result.floats(), 1e-12)
		f := get(ops.Compile(G.Nodes{x}, G.Nodes{y}, d.on(), ops.Frozen()))
		near(t, get(f.Run(context.Background(), c.Operands[0].tensor(tensor.Float64)))[0], c.Result.floats(), 1e-12)
	})
}

// The images differ in their means, and those are far from 0.
func TestABatchNormOfLargeImagesFollowsItsFormula(t *testing.T) {
	results := func(d device, dt tensor.Dtype, norm func(x *G.Node) *G.Node) (read [2]G.Value) {
		g, exact := G.NewGraph(), func(t *tensor.Dense) *tensor.Dense { return as(dt, as(tensor.Float32, t)) }
		values := uniform(1, 999, 1001, 12, 3, 17, 19)
		for i := range values.Float64s() {
			values.Float64s()[i] += float64(i / (3 * 17 * 19) % 3)
		}
		x := variable(g, exact(values))
		y := norm(x)
		cost := must(ops.Sum(must(ops.Mul(y, variable(g, exact(uniform(2, -1, 1, y.Shape()...)))))))
		G.Read(y, &read[0])
		G.Read(get(ops.Grad(cost, x))[0], &read[1])
		get(ops.Fuse(g, d.on()))
		vm := G.NewTapeMachine(g)
		defer vm.Close()
		get(0, vm.RunAll())
		return read
	}
	want := results(device{}, tensor.Float64, func(x *G.Node) *G.Node {
		mean := func(x *G.Node) *G.Node { return must(ops.Mean(x, ops.Along(0, 2, 3), ops.KeepAxes())) }
		centred := must(ops.Sub(x, mean(x)))
		return must(ops.Div(centred, must(G.Sqrt(must(ops.Add(mean(must(ops.Mul(centred, centred))), ops.Scalar(x.Graph(), 1e-5)))))))
	})
	everywhere(t, func(t *testing.T, d device) {
		for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32} {
			for i, got := range results(d, dt, func(x *G.Node) *G.Node {
				running := func() *G.Node { return variable(x.Graph(), as(dt, f64(1, 1, 1))) }
				return must(ops.BatchNorm(x, running(), running(), nil, nil))
			}) {
				if err := mismatch(floats(got), floats(want[i]), floatTolerances[dt]); err != nil {
					t.Errorf("%v, result %d: %v", dt, i, err)
				}
			}
		}
	})
}

func TestAFrozenFunctionFoldsABatchNormOfOurs(t *testing.T) {
	s := &sheet{probe: newProbe(), dt: tensor.Float64}
	x := s.weight(2, 3, 6, 6)
	y := must(ops.BatchNorm(must(ops.Conv(x, s.weight(4, 3, 3, 3), nil)), s.weight(4), s.values(false, 1, 2, 4), s.weight(4), s.weight(4)))
	run(t, s.graph, G.EvalMode())
	f := get(ops.Compile(G.Nodes{x}, G.Nodes{y}, ops.Frozen()))
	near(t, get(f.Run(context.Background(), x.Value().(tensor.Tensor)))[0], floats(y.Value()), 1e-12)
}

func TestInputsOfEverySizeReachADeviceWhole(t *testing.T) {
	long(t)
	onDevices(t, func(t *testing.T, d device) {
		g, all := G.NewGraph(), [][]uint8{make([]uint8, 20<<20+3), make([]uint8, 257<<20)}
		var ends G.Nodes
		for _, bytes := range all {
			ends = append(ends, must(ops.Slice(variable(g, dense(bytes)), G.S(len(bytes)%(1<<20), len(bytes), 1<<20))))
		}
		get(ops.Fuse(g, d.on()))
		rerun := machine(t, g)
		for round := range 3 {
			want := make([][]float64, len(all))
			for i, bytes := range all {
				for at := len(bytes) % (1 << 20); at < len(bytes); at += 1 << 20 {
					bytes[at] = uint8(at>>20 + round)
					want[i] = append(want[i], float64(bytes[at]))
				}
			}
			ok(t, rerun())
			equal(t, ends[0].Value(), want[0]...)
			equal(t, ends[1].Value(), want[1]...)
		}
	})
}
