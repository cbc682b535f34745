package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/calls"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

func first(n, _ *G.Node, err error) (*G.Node, error) { return n, err }

func TestABadArgumentNamesTheOpAndItsOperands(t *testing.T) {
	g := G.NewGraph()
	x, images, ids := variable(g, uniform(1, 0, 1, 2, 3)), variable(g, uniform(1, 0, 1, 1, 6, 4, 4)), variable(g, dense([]int64{0, 1, 1, 0, 1}))
	nodes := len(g.AllNodes())
	refused := func(name string, kind error) func(*G.Node, error) {
		return func(_ *G.Node, err error) {
			t.Helper()
			text := fmt.Sprint(err)
			if !errors.Is(err, kind) || !strings.Contains(text, "ops."+name) || !strings.Contains(text, "float64") && !strings.Contains(text, "int64") || !strings.Contains(text, "(") {
				t.Errorf("%s: got %q, want an error of kind %q with the operands", name, text, kind)
			}
		}
	}
	refused("Pow", ops.ErrShape)(ops.Pow(x, ids))
	refused("And", ops.ErrDtype)(ops.And(x, x))
	refused("Clamp", ops.ErrShape)(ops.Clamp(x, ids, nil))
	refused("GLU", ops.ErrShape)(ops.GLU(x, 1))
	refused("PReLU", ops.ErrShape)(ops.PReLU(images, x))
	refused("Sum", ops.ErrShape)(ops.Sum(x, ops.Along(2)))
	refused("Max", ops.ErrShape)(ops.Max(x, ops.Along(1, -1)))
	refused("Var", ops.ErrDtype)(ops.Var(ids))
	refused("CumSum", ops.ErrShape)(ops.CumSum(x, -3))
	refused("TopK", ops.ErrArgument)(first(ops.TopK(x, 4, 1)))
	refused("Bincount", ops.ErrDtype)(ops.Bincount(x, nil, 3))
	refused("Gather", ops.ErrDtype)(ops.Gather(x, 0, x))
	refused("Gather", ops.ErrShape)(ops.Gather(x, 0, ids))
	refused("IndexAdd", ops.ErrShape)(ops.IndexAdd(x, 0, ids, x))
	refused("OneHot", ops.ErrArgument)(ops.OneHot(ids, -1))
	refused("UpdateSlice", ops.ErrShape)(ops.UpdateSlice(x, 0, ids, x))
	refused("Expand", ops.ErrShape)(ops.Expand(x, 4, 3))
	refused("Squeeze", ops.ErrShape)(ops.Squeeze(x, 2))
	refused("Stack", ops.ErrShape)(ops.Stack(0, x, images))
	refused("Pad", ops.ErrShape)(ops.Pad(images, []int{4, 4}, ops.Reflect()))
	refused("PixelShuffle", ops.ErrShape)(ops.PixelShuffle(images, 2))
	refused("Tile", ops.ErrArgument)(ops.Tile(x, math.MaxInt, 2))
	refused("Einsum", ops.ErrShape)(ops.Einsum("ij,jk", x, x))
	refused("ConvTranspose", ops.ErrShape)(ops.ConvTranspose(images, images, nil))
	refused("AvgPool", ops.ErrShape)(ops.AvgPool(images, []int{5}))
	refused("GridSample", ops.ErrShape)(ops.GridSample(images, images))
	refused("GroupNorm", ops.ErrShape)(ops.GroupNorm(images, 4, nil, nil))
	refused("GRU", ops.ErrShape)(first(ops.GRU(images, nil, []ops.RecurrentWeights{{Input: x, Hidden: x}})))
	refused("MSELoss", ops.ErrShape)(ops.MSELoss(x, images))
	refused("CDist", ops.ErrArgument)(ops.CDist(x, x, -1))
	if len(g.AllNodes()) != nodes {
		t.Errorf("the errors have left %d nodes", len(g.AllNodes())-nodes)
	}
}

// Each case is called with each of its numbers and operands in turn replaced.
func TestNoArgumentMakesAConstructorPanic(t *testing.T) {
	for name, cases := range functionCases() {
		for _, c := range slices.DeleteFunc(slices.Clone(cases[:min(len(cases), 6)]), func(c *functionCase) bool { return !c.Halves }) {
			scope := calls.Scope{Graph: G.NewGraph(), Floats: tensor.Float32}
			for i := range c.Operands {
				scope.Operands = append(scope.Operands, variable(scope.Graph, c.Operands[i].Dense(tensor.Float32)))
			}
			try := func(call calls.Call) {
				defer func() {
					if r := recover(); r != nil {
						t.Errorf("%s%s of %v panics: %v", name, call.Args, scope.Operands, r)
					}
				}()
				if _, err := scope.Nodes(call); err != nil && !strings.Contains(err.Error(), "ops.") {
					t.Errorf("%s: %q names no op", name, err)
				}
			}
			for i, was := range scope.Operands {
				for _, odd := range []G.Value{G.NewF32(1), zerosOf(tensor.Float32, 0), zerosOf(tensor.Bool, 2, 3), zerosOf(tensor.Int8, 1, 1, 0, 2), nil} {
					if scope.Operands[i] = nil; odd != nil {
						scope.Operands[i] = variable(scope.Graph, odd)
					}
					try(c.Call)
				}
				scope.Operands[i] = was
			}
			for _, call := range c.Call.WithEachInteger(-1, 0, 7, math.MaxInt, math.MinInt) {
				try(call)
			}
		}
	}
}

func TestAnIndexOutOfRangeFailsTheRun(t *testing.T) {
	table := func(ids *G.Node) *G.Node { return variable(ids.Graph(), uniform(1, 0, 1, 3, 2)) }
	matrix := func(ids *G.Node) *G.Node { return must(ops.Expand(must(ops.Unsqueeze(ids, 1)), 3, 2)) }
	builders := map[string]func(x, ids *G.Node) (*G.Node, error){
		"Gather":  func(x, ids *G.Node) (*G.Node, error) { return ops.Gather(x, 0, matrix(ids)) },
		"Scatter": func(x, ids *G.Node) (*G.Node, error) { return ops.Scatter(table(ids), 0, matrix(ids), x) },
		"ScatterAdd": func(x, ids *G.Node) (*G.Node, error) {
			return ops.Scatter(table(ids), 0, matrix(ids), x, ops.ByAdding())
		},
		"IndexAdd":     func(x, ids *G.Node) (*G.Node, error) { return ops.IndexAdd(table(ids), 0, ids, x) },
		"Embedding":    func(x, ids *G.Node) (*G.Node, error) { return ops.Embedding(ids, x) },
		"EmbeddingBag": func(x, ids *G.Node) (*G.Node, error) { return ops.EmbeddingBag(must(ops.Unsqueeze(ids, 0)), x) },
		"OneHot": func(x, ids *G.Node) (*G.Node, error) {
			return ops.MatMul(must(ops.Cast(must(ops.OneHot(ids, 3)), tensor.Float64)), x)
		},
		"Bincount": func(x, ids *G.Node) (*G.Node, error) { return ops.Bincount(ids, must(ops.Sum(x, ops.Along(1))), 3) },
	}
	everywhere(t, func(t *testing.T, d device) {
		for name, build := range builders {
			t.Run(name, func(t *testing.T) {
				values := []int64{0, 1, 2}
				ids := variable(G.NewGraph(), dense(values))
				x := table(ids)
				y := must(build(x, ids))
				gradient := get(ops.Grad(must(ops.Sum(y)), x))[0]
				for _, outputs := range []G.Nodes{{y}, {gradient}, {y, gradient}} {
					f := get(ops.Compile(nil, outputs, d.on()))
					for _, bad := range []int64{3, -1, 1 << 32, math.MinInt64} {
						values[1] = bad
						_, err := f.Run(t.Context())
						fails(t, err, ops.ErrRange)
					}
					values[1] = 1
					get(f.Run(t.Context()))
				}
			})
		}
	})
}

func TestScattersAndSortsGiveTheSameBitsInEveryRun(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		const count = 60_000
		g := G.NewGraph()
		values, ids := variable(g, as(tensor.Float32, uniform(1, -1e3, 1e3, count))), variable(g, whole(2, tensor.Int64, count))
		base := variable(g, zerosOf(tensor.Float32, 101))
		_, order, err := ops.Sort(ids, 0)
		_, best, _ := ops.TopK(ids, 900, 0)
		outputs := G.Nodes{
			must(order, err), best, must(ops.Scatter(base, 0, ids, values)), must(ops.Scatter(base, 0, ids, values, ops.ByAdding())),
			must(ops.IndexAdd(base, 0, ids, values)), must(ops.Bincount(ids, values, 101)), must(ops.CumSum(values, 0)),
		}
		want := get(evaluate(d, outputs...))
		for threads := 1; threads <= 4; threads++ {
			for i, got := range get(get(ops.Compile(nil, outputs, d.on(), ops.Threads(threads))).Run(t.Context())) {
				same(t, got, want[i])
			}
		}
	})
}

func TestRandomOpsFollowTheirDistributions(t *testing.T) {
	const draws = 40_000
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		weights := must(ops.Expand(variable(g, f64(1, 0, 3)), draws, 3))
		pairs := must(ops.Multinomial(weights, 2))
		cases := []struct {
			node   *G.Node
			shares map[float64]float64
		}{
			{must(ops.Randint(g, tensor.Int8, -1, 2, draws)), map[float64]float64{-1: 1. / 3, 0: 1. / 3, 1: 1. / 3}},
			{must(ops.Bernoulli(must(ops.Full(g, tensor.Float32, 0.2, draws)))), map[float64]float64{0: 0.8, 1: 0.2}},
			{must(ops.Multinomial(weights, 1)), map[float64]float64{0: 0.25, 2: 0.75}},
			{must(ops.Multinomial(weights, 3, ops.WithReplacement())), map[float64]float64{0: 0.25, 2: 0.75}},
			{must(ops.Sum(pairs, ops.Along(1))), map[float64]float64{2: 1}},
		}
		for i, c := range cases {
			seeded := func() *ops.Function { return get(ops.Compile(nil, G.Nodes{c.node}, d.on(), ops.Seed(1))) }
			f, seen := seeded(), map[float64]float64{}
			values := floats(get(f.Run(t.Context()))[0])
			for _, v := range values {
				seen[v] += 1 / float64(len(values))
			}
			for v, share := range seen {
				if c.shares[v] == 0 || math.Abs(share-c.shares[v]) > 0.01 {
					t.Errorf("case %d gives %v with a share of %v", i, v, share)
				}
			}
			equal(t, get(seeded().Run(t.Context()))[0], values...)
			if len(c.shares) > 1 && slices.Equal(floats(get(f.Run(t.Context()))[0]), values) {
				t.Errorf("case %d draws the same in a second run", i)
			}
		}
		for _, bad := range []*tensor.Dense{f64(0, 0), f64(1, -1), f64(math.NaN(), 1), f64(math.Inf(1), 1)} {
			_, err := evaluate(d, must(ops.Multinomial(variable(g, bad), 1)))
			fails(t, err, ops.ErrRange)
		}
	})
}

func TestApplyTakesARowOrADefinedOpOnEitherDevice(t *testing.T) {
	angle := get(ops.Define("angle_of_sum", ops.Call("atan2", ops.Call("add", ops.Arg(0), ops.Arg(1)), ops.Arg(1))))
	everywhere(t, func(t *testing.T, d device) {
		var x any = f64(-2, 0, 3)
		if d.Device != nil {
			x = d.upload(f64(-2, 0, 3))
		}
		equal(t, get(eager.Apply("clamp", []any{x, -1.0, 2.0})), -1, 0, 2)
		near(t, get(eager.Apply(angle, []any{x, 2.0})), []float64{0, math.Pi / 4, math.Atan2(5, 2)}, 1e-15)
		_, err := eager.Apply("clamp", []any{x})
		fails(t, err, ops.ErrArgument)
		_, err = eager.Apply("no such row", []any{x})
		fails(t, err, ops.ErrArgument)
	})
}

// For u = tanh(w x), the residual u″ + 2 w u u′ is zero whatever w is, and so is its gradient.
func TestGradientsOfAnyOrderSolveAnEquation(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x, w := variable(g, uniform(1, -1, 1, 5, 1)), variable(g, dense([]float64{0.7}, 1, 1))
		u := must(G.Tanh(must(ops.Linear(x, w, nil))))
		slope := get(ops.Grad(must(ops.Sum(u)), x))[0]
		curvature := get(ops.Grad(must(ops.Sum(slope)), x))[0]
		residual := must(ops.Add(curvature, must(ops.Mul(must(ops.Add(w, w)), must(ops.Mul(u, slope))))))
		ofResidual, ofCurvature := get(ops.Grad(must(ops.Sum(residual)), w))[0], get(ops.Grad(must(ops.Sum(curvature)), w))[0]
		want := 0.0
		for _, x := range floats(x.Value()) {
			u := math.Tanh(0.7 * x)
			want -= 4*0.7*u*(1-u*u) + 2*0.49*x*(1-u*u)*(1-3*u*u)
		}
		get(ops.Fuse(g, d.on(), ops.Keep(ofResidual, ofCurvature)))
		run(t, g)
		near(t, ofResidual.Value(), []float64{0}, 1e-13)
		near(t, ofCurvature.Value(), []float64{want}, 1e-13)
	})
}

func TestAGradientPenaltyGoesThroughACritic(t *testing.T) {
	for _, training := range []bool{true, false} {
		g, filters := G.NewGraph(), uniform(2, -1, 1, 2, 1, 3, 3)
		x, w := variable(g, uniform(1, -1, 1, 3, 1, 4, 4)), variable(g, filters)
		features := must(ops.BatchNorm(must(ops.Conv(x, w, nil, ops.Padding(1))), variable(g, f64(0.1, 0.2)), variable(g, f64(1, 2)), nil, nil, ops.Momentum(0)))
		score := must(ops.Sum(must(ops.MaxPool(must(ops.GELU(features)), []int{2}))))
		penalty := must(ops.Sum(must(G.Square(get(ops.Grad(score, x))[0]))))
		gradient := get(ops.Grad(penalty, w))[0]
		get(ops.Fuse(g, ops.Keep(penalty, gradient)))
		var opts []G.VMOpt
		if !training {
			opts = append(opts, G.EvalMode())
		}
		rerun := machine(t, g, opts...)
		at := func(i int, step float64) float64 {
			filters.Float64s()[i] += step
			ok(t, rerun())
			filters.Float64s()[i] -= step
			return floats(penalty.Value())[0]
		}
		var want []float64
		for i := range filters.Size() {
			want = append(want, (at(i, 1e-6)-at(i, -1e-6))/2e-6)
		}
		at(0, 0)
		near(t, gradient.Value(), want, 1e-6)
	}
}

func TestAMissingSecondGradientNamesItsOp(t *testing.T) {
	g := G.NewGraph()
	x, w := variable(g, uniform(1, -1, 1, 2, 1, 1)), variable(g, uniform(2, -1, 1, 3, 1))
	y := must(first(ops.GRU(x, nil, []ops.RecurrentWeights{{Input: w, Hidden: w}})))
	_, err := ops.Grad(must(ops.Sum(get(ops.Grad(must(ops.Sum(y)), x))[0])), w)
	if err == nil || !strings.Contains(err.Error(), "∂gru") {
		t.Errorf("got %v", err)
	}
}

// A convolution without groups, whose filters are zero for all other channels, takes other kernels.
func TestADepthwiseConvolutionIsASparseOne(t *testing.T) {
	type sizes struct{ batch, channels, height, width, kernel, stride, pad, dilation int }
	everywhere(t, func(t *testing.T, d device) {
		for _, c := range []sizes{
			{2, 12, 9, 11, 3, 1, 1, 1}, {3, 9, 10, 7, 3, 2, 1, 1}, {1, 2, 90, 131, 5, 2, 2, 1}, {70, 6, 7, 7, 3, 1, 0, 2},
			{2, 3, 5, 6, 1, 2, 0, 1}, {2, 8, 13, 12, 2, 3, 1, 1}, {1, 4, 1, 9, 7, 1, 3, 1}, {2, 16, 12, 9, 4, 2, 3, 2},
			{3, 5, 14, 20, 3, 2, 1, 1}, {2, 3, 30, 17, 5, 1, 4, 2}, {1, 2, 260, 260, 3, 1, 1, 1},
		} {
			results := func(d device, dt tensor.Dtype, groups int) []tensor.Tensor {
				g, exact := G.NewGraph(), func(t *tensor.Dense) *tensor.Dense { return as(dt, as(ops.BFloat16, t)) }
				x := variable(g, exact(uniform(1, -1, 1, c.batch, c.channels, c.height, c.width)))
				w := variable(g, exact(uniform(2, -1, 1, c.channels, 1, c.kernel, c.kernel)))
				filters := w
				if groups == 1 {
					filters = must(ops.Mul(w, must(ops.Reshape(must(ops.Eye(g, dt, c.channels, c.channels)), c.channels, c.channels, 1, 1))))
				}
				y := must(ops.Conv(x, filters, nil, ops.Stride(c.stride), ops.Padding(c.pad), ops.Dilation(c.dilation), ops.Groups(groups)))
				cost := must(ops.Sum(must(ops.Mul(y, variable(g, as(tensor.Float64, exact(uniform(3, -1, 1, y.Shape()...))))))))
				return get(evaluate(d, append(get(ops.Grad(cost, x, w)), y)...))
			}
			want := results(device{}, tensor.Float64, 1)
			for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32, ops.BFloat16} {
				for i, got := range results(d, dt, c.channels) {
					if err := mismatch(floats(got), floats(want[i]), floatTolerances[dt]); err != nil {
						t.Errorf("%v of %v, result %d: %v", c, dt, i, err)
					}
				}
			}
		}
	})
}

func TestANumberMustFitItsDtype(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, dense([]uint8{1}))
	full, padded := must(ops.Full(g, tensor.Uint8, 255, 2)), must(ops.Pad(x, []int{1, 0}, ops.Constant(255)))
	for _, number := range []int{-1, 256} {
		_, err := ops.Full(g, tensor.Uint8, number, 2)
		fails(t, err, ops.ErrRange)
		_, err = ops.Pad(x, []int{1, 0}, ops.Constant(float64(number)))
		fails(t, err, ops.ErrRange)
	}
	run(t, g)
	equal(t, full.Value(), 255, 255)
	equal(t, padded.Value(), 255, 1)
}
