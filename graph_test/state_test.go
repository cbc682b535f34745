package graph

import (
	"errors"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// These ops change from run to run.

func allOnes(shape ...int) *tensor.Dense { return uniform(0, 1, 1, shape...) }

func TestDropout(t *testing.T) {
	const count = 10000
	var masks [][]float64
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, allOnes(count))
		y := must(G.Dropout(x, 0.2))
		gradient := get(G.Grad(must(G.Sum(y)), x))[0]
		get(ops.Fuse(g, d.on(), ops.Keep(y), ops.Seed(7)))
		rerun := machine(t, g)
		for i := range 5 { // enough for replays
			ok(t, rerun())
			mask := floats(y.Value())
			equal(t, gradient.Value(), mask...)
			if slices.ContainsFunc(mask, func(v float64) bool { return v != 0 && v != 1.25 }) || math.Abs(average(mask)-1) > 0.02 {
				t.Fatalf("the mask is %v", brief(mask))
			}
			if i == len(masks) {
				masks = append(masks, mask)
			}
			if equal(t, y.Value(), masks[i]...); i > 0 && slices.Equal(mask, masks[i-1]) {
				t.Fatal("two runs have one mask")
			}
		}
		run(t, g, G.EvalMode())
		same(t, y.Value(), allOnes(count))
		same(t, gradient.Value(), allOnes(count))
	})
}

func TestRandomNodes(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		variable(g, f64(0))              // Gorgonia runs no graph without one
		cases := map[*G.Node][2]float64{ // the mean and the variance
			G.UniformRandomNode(g, tensor.Float32, 1, 3, 200, 100):                                                                      {2, 1.0 / 3},
			ops.UniformRandomNode(g, tensor.Float32, 0, 3, 200, 100):                                                                    {1.5, 0.75},
			ops.UniformRandomNode(g, tensor.Float32, -2, 1, 200, 100):                                                                   {-0.5, 0.75},
			G.GaussianRandomNode(g, tensor.Float64, -1, 2, 200, 100):                                                                    {-1, 4},
			G.BinomialRandomNode(g, tensor.Float32, 10, 0.25, 100, 200):                                                                 {2.5, 1.875},
			ops.BinomialRandomNode(g, tensor.Float32, 4, 0.5, 100, 200):                                                                 {2, 1},
			must(G.Sub(ops.GaussianRandomNode(g, tensor.Float32, 0, 1, 20001), ops.GaussianRandomNode(g, tensor.Float32, 0, 1, 20001))): {0, 2},
		}
		get(ops.Fuse(g, d.on(), ops.Seed(1)))
		run(t, g)
		for n, want := range cases {
			near(t, f64(average(floats(n.Value())), variance(floats(n.Value()))), want[:], 0.03)
		}
	})
}

func TestBatchNormKeepsItsStatisticsInTheUsersOp(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, dense([]float64{1, 10, 3, 30}, 2, 2))
		y, _, _, op, err := G.BatchNorm(x, variable(g, dense([]float64{1, 1}, 1, 2)), variable(g, dense([]float64{0, 0}, 1, 2)), 0.25, 0)
		ok(t, err)
		get(ops.Fuse(g, d.on()))
		rerun := machine(t, g)
		stats := func(want ...float64) {
			t.Helper()
			mean, variance := op.Stats()
			near(t, f64(append(floats(mean), floats(variance)...)...), want, 1e-12)
		}
		ok(t, rerun())
		near(t, y.Value(), []float64{-1, -1, 1, 1}, 1e-12)
		stats(0.5, 5, 1.25, 50.75)
		ok(t, rerun())
		stats(0.875, 8.75, 1.4375, 88.0625)

		ok(t, op.SetTraining(false))
		for _, mean := range []float64{1, 2, 3, 4} {
			ok(t, op.SetStats(f64(mean, 10), f64(4, 100)))
			ok(t, rerun())
			near(t, y.Value(), []float64{(1 - mean) / 2, 0, (3 - mean) / 2, 2}, 1e-12)
			stats(mean, 10, 4, 100)
		}
		ok(t, op.Reset())
		ok(t, rerun())
		near(t, y.Value(), []float64{1, 10, 3, 30}, 1e-12)
		ok(t, op.SetTraining(true))
		ok(t, rerun())
		stats(0.5, 5, 1.25, 50.75)
	})
}

func TestANewMachineKeepsABatchNormsStatistics(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, dense([]float64{1, 10, 3, 30}, 2, 2))
		y, _, _, op, err := G.BatchNorm(x, variable(g, dense([]float64{1, 1}, 1, 2)), variable(g, dense([]float64{0, 0}, 1, 2)), 0.5, 0)
		ok(t, errors.Join(err, op.SetStats(f64(4, 40), f64(6, 600))))
		get(G.Grad(must(G.Sum(y)), x))
		rewrite(g)
		run(t, g)
		run(t, g, G.EvalMode())
		run(t, g.SubgraphRoots(y))
		run(t, g.Clone().(*G.ExprGraph), G.EvalMode())
		mean, variance := op.Stats()
		equal(t, mean, 2.5, 25)
		equal(t, variance, 3, 300)
	})
}

func TestASliceCanBeMovedBetweenRuns(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, counting(3, 2))
		row := must(G.Slice(x, G.S(0)))
		cost := must(G.Sum(must(G.Square(row))))
		get(ops.Fuse(g, d.on()))
		rerun := machine(t, g)
		for _, i := range []int{2, 1, 2, 0} {
			ok(t, G.UnsafeLet(row, G.S(i)))
			ok(t, rerun())
			equal(t, cost.Value(), []float64{5, 25, 61}[i])
		}
		ok(t, G.UnsafeLet(row, G.S(3)))
		if rerun() == nil {
			t.Error("a slice beyond the end gave no error")
		}
	})
}
