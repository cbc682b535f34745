package graph

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

// recipeGraph is the model of testdata/recipe.py for one size of batch.
type recipeGraph struct {
	weights  map[string]*G.Node
	backward func(step int)
}

var recipeWeights = []string{"table", "hidden", "bias", "scale", "head"}

func newRecipeGraph(t *testing.T, d device, record map[string]*tensor.Dense, size int) (r recipeGraph, model G.Nodes) {
	g, w := G.NewGraph(), map[string]*G.Node{}
	for _, name := range recipeWeights {
		w[name] = must(ops.Variable(g, record[name], name))
		model = append(model, w[name])
	}
	batch := func(name string, step int) tensor.Tensor {
		return get(record[fmt.Sprint(name, " ", size)].Slice(G.S(step))).Materialize()
	}
	ids, gains, labels := variable(g, batch("ids", 0)), variable(g, batch("gains", 0)), variable(g, batch("labels", 0))
	x := must(ops.Mul(must(ops.Embedding(ids, w["table"])), gains))
	x = must(ops.LayerNorm(must(ops.GELU(must(ops.Linear(x, w["hidden"], w["bias"])))), w["scale"], nil))
	get(ops.Grad(must(ops.CrossEntropy(must(ops.Linear(x, w["head"], nil)), labels)), model...))
	ok(t, ops.Freeze(w["table"]))
	get(ops.Fuse(g, d.on()))
	d.move(t, model...)
	rerun := machine(t, g, G.BindDualValues(model...))
	return recipeGraph{w, func(step int) {
		for n, name := range map[*G.Node]string{ids: "ids", gains: "gains", labels: "labels"} {
			ok(t, G.Let(n, batch(name, step)))
		}
		ok(t, rerun())
	}}, model
}

func recipeRate(step int) float64 {
	if step < 10 {
		return float64(step+1) / 10
	}
	return (1 + math.Cos(math.Pi*float64(step-10)/40)) / 2
}

func TestTheUsualRecipeFollowsPyTorch(t *testing.T) {
	for dt, tolerance := range map[tensor.Dtype]float64{tensor.Float64: 1e-10, tensor.Float32: 2e-5} {
		whereverWeightsLive(t, func(t *testing.T, d device) { followRecipe(t, d, dt, tolerance) })
	}
}

func followRecipe(t *testing.T, d device, dt tensor.Dtype, tolerance float64) {
	record, _, err := checkpoint.Read("testdata/recipe.safetensors")
	ok(t, err)
	for _, name := range append([]string{"gains 5", "gains 3"}, recipeWeights...) {
		record[name] = get(ops.Convert(record[name], dt))
	}
	long, longModel := newRecipeGraph(t, d, record, 5)
	short, shortModel := newRecipeGraph(t, d, record, 3)
	w, model := short.weights, G.NodesToValueGrads(slices.Concat(longModel, shortModel))
	solver := ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(2), ops.WeightDecay(0.1),
		ops.Group(G.Nodes{w["bias"], w["scale"]}, ops.WeightDecay(0)), ops.Group(G.Nodes{w["head"]}, ops.RateFactor(0.5)))
	for step, want := range record["norms"].Float64s() {
		if step%7 == 3 {
			long.backward(step - 1)
			ok(t, solver.Discard(model))
		}
		if long.backward(step); step%5 != 4 {
			short.backward(step)
		}
		ok(t, solver.Set(G.WithLearnRate(0.02*recipeRate(step))))
		if ok(t, solver.Step(model)); step%2 == 1 && !math.IsNaN(want) { // the other steps are settled by the next
			near(t, get(solver.Norm()), []float64{want}, tolerance)
		}
	}
	for name, n := range long.weights {
		near(t, n.Value(), floats(record["last "+name]), tolerance)
	}
	if skipped := get(solver.Skipped()); skipped != 2 {
		t.Errorf("%d steps were skipped, not 2", skipped)
	}
}

// slopes returns weights of 1, each in a graph of its own, with the function that gives them these gradients.
func slopes(t *testing.T, d device, gradients ...G.Value) (model []G.ValueGrad, run func()) {
	var runs []func()
	for _, g := range gradients {
		var one G.Value = G.NewF64(1)
		if g.Shape().Dims() > 0 {
			one = get(ops.Convert(allOnes(g.Shape()...), g.Dtype()))
		}
		w, run := sloped(t, d, one, g)
		model, runs = append(model, w), append(runs, run)
	}
	return model, func() {
		for _, run := range runs {
			run()
		}
	}
}

func TestTheNormIsOfAllGradientsWhereverTheyAre(t *testing.T) {
	large := uniform(1, -1, 1, 3, 4100)
	squares := 9.0 + 16
	for _, v := range floats(large) {
		squares += v * v
	}
	for name, c := range map[string]struct {
		last    G.Value
		squares float64
	}{"one dtype": {f64(2), 4}, "two dtypes": {dense([]float32{2}), 4}, "a scalar on the host": {G.NewF64(2), 4}} {
		t.Run(name, func(t *testing.T) {
			whereverWeightsLive(t, func(t *testing.T, d device) {
				model, run := slopes(t, d, f64(3, 4), large, c.last)
				solver := ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(1), G.WithBatchSize(2)), ops.ClipNorm(0.5))
				run()
				ok(t, solver.Step(model))
				norm := math.Sqrt(squares+c.squares) / 2
				near(t, get(solver.Norm()), []float64{norm}, 1e-12)
				scale := 0.5 / (norm + 1e-6) / 2
				near(t, model[0].Value(), []float64{1 - 3*scale, 1 - 4*scale}, 1e-12)
				near(t, model[2].Value(), []float64{1 - 2*scale}, 1e-6)
			})
		})
	}
}

func TestOneSolverClipsWeightsOfEachDtypeInTurn(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		solver := ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(1)), ops.ClipNorm(1))
		for _, slope := range []G.Value{dense([]float32{3, 4}), f64(3, 4), dense([]float32{3, 4})} {
			model, run := slopes(t, d, slope)
			run()
			ok(t, solver.Step(model))
			near(t, model[0].Value(), []float64{0.4, 0.2}, 1e-6)
		}
	})
}

func TestAStepWhoseNormIsNotFiniteChangesNothing(t *testing.T) {
	for name, s := range solvers {
		whereverWeightsLive(t, func(t *testing.T, d device) {
			slope := f64(0, 0)
			model, run := slopes(t, d, slope, f64(1, 1))
			solver := ops.FuseSolver(s.create(G.WithLearnRate(0.1)), ops.ClipNorm(math.Inf(1)))
			for _, g := range []float64{math.NaN(), 2, math.Inf(-1), 1e200, -3, math.NaN()} {
				ok(t, slope.Memset(g))
				run()
				ok(t, solver.Step(model))
				equal(t, get(model[0].Grad()), 0, 0)
			}
			if d.Device != nil { // while the last norm is underway
				ok(t, d.Close())
			}
			near(t, model[0].Value(), slices.Repeat([]float64{afterSteps(name, 2, -3)}, 2), 1e-12)
			near(t, model[1].Value(), slices.Repeat([]float64{afterSteps(name, 1, 1)}, 2), 1e-12)
			if equal(t, get(solver.Norm()), math.NaN()); get(solver.Skipped()) != 4 {
				t.Errorf("%s skipped %d steps, not 4", name, get(solver.Skipped()))
			}
		})
	}
}

func TestWeightDecayIsApartFromTheGradientInEverySolver(t *testing.T) {
	for name, s := range solvers {
		whereverWeightsLive(t, func(t *testing.T, d device) {
			model, run := slopes(t, d, f64(2), f64(2))
			rate := map[bool]float64{false: 0.1, true: 0.001}[name == "AdaGrad"]
			solver := ops.FuseSolver(ops.FuseSolver(s.create(G.WithLearnRate(0.1)), ops.WeightDecay(0.5)), ops.Group(G.Nodes{model[1].(*G.Node)}, ops.WeightDecay(0)))
			run()
			ok(t, solver.Step(model))
			undecayed := afterSteps(strings.TrimSuffix(name, "W"), 2)
			near(t, model[0].Value(), []float64{undecayed - rate*0.5}, 1e-12)
			near(t, model[1].Value(), []float64{undecayed}, 1e-12)
		})
	}
}

func TestGraphsThatShareAWeightAddUpTheirGradients(t *testing.T) {
	for _, totals := range []bool{false, true} {
		whereverWeightsLive(t, func(t *testing.T, d device) {
			shared, solver := f64(1, 1), ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(0.1)))
			var model G.Nodes
			var runs []func() error
			for i, slope := range []float64{1, -3, 0.5} {
				g := G.NewGraph()
				w := variable(g, shared)
				get(ops.Grad(must(ops.Sum(must(ops.Mul(w, variable(g, f64(slope, slope)))))), w))
				get(ops.Fuse(g, map[bool]ops.Option{true: d.on(), false: ops.Skip()}[i < 2])) // the last runs on the CPU
				if i < 2 {
					d.move(t, w)
				}
				model, runs = append(model, w), append(runs, machine(t, g, map[bool][]G.VMOpt{true: {G.BindDualValues(w)}}[totals]...))
			}
			for _, graphs := range [][]int{{1}, {0, 1}, {2}, {0, 1, 2}, {0}} {
				for _, i := range graphs {
					ok(t, runs[i]())
				}
				ok(t, solver.Step(G.NodesToValueGrads(model)))
			}
			near(t, model[0].Value(), slices.Repeat([]float64{afterSteps("Adam", -3, -2, 0.5, -1.5, 1)}, 2), 1e-12)
		})
	}
}

func TestAFrozenWeightStaysAndItsGradientIsNotComputed(t *testing.T) {
	for when := range 4 {
		for name, grad := range map[string]func(*G.Node, ...*G.Node) (G.Nodes, error){"G.Grad": G.Grad, "ops.Grad": ops.Grad} {
			whereverWeightsLive(t, func(t *testing.T, d device) {
				g, start := G.NewGraph(), uniform(1, -1, 1, 24, 32)
				first, second := variable(g, start.Clone().(*tensor.Dense)), variable(g, uniform(2, -1, 1, 32, 40))
				cost := must(G.Sum(must(G.Tanh(must(G.Mul(must(G.Tanh(must(G.Mul(variable(g, uniform(3, -1, 1, 20, 24)), first)))), second))))))
				phases := []func(){func() { get(grad(cost, first, second)) }, func() { get(ops.Fuse(g, d.on())) }, func() { run(t, g) }}
				for _, phase := range slices.Insert(phases, when, func() { ok(t, ops.Freeze(first)) }) {
					phase()
				}
				d.move(t, first, second)
				products := strings.Count(get(ops.Profile(machine(t, g, G.BindDualValues(first, second)))).String(), "  matmul [")
				for _, solver := range []G.Solver{G.NewAdamW(), G.NewBarzilaiBorweinSolver()} {
					ok(t, ops.FuseSolver(solver).Step(G.NodesToValueGrads(G.Nodes{first, second})))
				}
				if same(t, first.Value(), start); products != 3 || slices.Equal(floats(second.Value()), floats(uniform(2, -1, 1, 32, 40))) {
					t.Errorf("%s, frozen in turn %d: there are %d products, or the other weight has not changed", name, when, products)
				}
			})
		}
	}
}

func TestTheOptionsWaitForNothingWithMovedWeights(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	a, runA := sloped(t, d, f64(1, 1), f64(1, 2))
	b, runB := sloped(t, d, a.Value(), f64(3, 4))
	c, runC := sloped(t, d, allOnes(5000), allOnes(5000))
	solver := ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(1), ops.WeightDecay(0.1), ops.Group(G.Nodes{c}, ops.RateFactor(2)))
	for step := range 4 {
		runA()
		runB()
		runC()
		before := d.fake.Counts()
		ok(t, solver.Step(G.NodesToValueGrads(G.Nodes{a, b, c})))
		if after := d.fake.Counts(); step > 0 && (after.Waits > before.Waits || after.BytesUp > before.BytesUp || after.BytesDown > before.BytesDown+8) {
			t.Errorf("step %d took the device from %+v to %+v", step, before, after)
		}
	}
}

func TestBadOptionsOfASolverAreErrors(t *testing.T) {
	model, run := slopes(t, device{}, f64(1))
	w := model[0].(*G.Node)
	run()
	for _, opts := range [][]ops.SolverOption{
		{nil}, {ops.ClipNorm(0)}, {ops.ClipNorm(math.NaN())}, {ops.WeightDecay(-1)}, {ops.RateFactor(math.Inf(1))}, {ops.Group(G.Nodes{nil})},
		{ops.Group(G.Nodes{w.Deriv()})}, {ops.Group(G.Nodes{w}, ops.ClipNorm(1))}, {ops.Group(G.Nodes{w}), ops.Group(G.Nodes{w})},
	} {
		fails(t, ops.FuseSolver(G.NewAdamW(), opts...).Step(model), ops.ErrArgument)
	}
	fails(t, ops.FuseSolver(G.NewBarzilaiBorweinSolver(), ops.ClipNorm(1)).Step(model), ops.ErrArgument)
	for _, solver := range []*ops.Solver{nil, new(ops.Solver), ops.FuseSolver(G.NewAdamW()), ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(1))} {
		_, err := solver.Norm()
		fails(t, err, ops.ErrArgument)
	}
	fails(t, ops.Freeze(w, w.Deriv()), ops.ErrArgument)
	equal(t, w.Value(), 1)
	equal(t, get(w.Grad()), 1)
}

// BenchmarkRecipe times a step of GPT-2 124M plainly, in a world of one, and with the options of a solver. It takes a GPU if there is one.
func BenchmarkRecipe(b *testing.B) {
	config := workloads.GPT2{Batch: 1, Tokens: 1024, Width: 768, Heads: 12, Layers: 12, Vocabulary: 50304}
	on, across := ops.ReuseBuffers(), ops.ReuseBuffers()
	world, err := cudaops.Join(b.Context())
	if err == nil {
		defer world.Close()
		config.Batch, on, across = 8, ops.On(&world.Device), ops.Across(world)
	}
	for i, name := range []string{"plain", "world of one", "with options"} {
		b.Run(name, func(b *testing.B) {
			w := get(workloads.New(config))
			if w.NoTotals = true; world != nil {
				ok(b, world.Move(w.Weights...))
			}
			get(ops.Fuse(w.Graph, []ops.Option{on, across, on}[i], ops.Precision(ops.MixedBF16)))
			stock, vectors := G.NewAdamW(G.WithLearnRate(1e-4)), slices.DeleteFunc(slices.Clone(w.Weights), (*G.Node).IsMatrix)
			solver := ops.FuseSolver(stock)
			if name == "with options" {
				solver = ops.FuseSolver(stock, ops.ClipNorm(1), ops.WeightDecay(0.1), ops.Group(vectors, ops.WeightDecay(0)))
			}
			trainer := w.Trainer(solver, ops.ShortTape())
			defer trainer.Close()
			for range 3 {
				get(trainer.Step())
			}
			for b.Loop() {
				get(trainer.Step())
			}
		})
	}
}
