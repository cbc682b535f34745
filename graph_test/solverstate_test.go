package graph

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/ops"
)

// sloped returns a weight of a new graph whose gradient is the given slope, and a function that runs the graph.
func sloped(t *testing.T, d device, w G.Value, slope G.Value) (n *G.Node, run func()) {
	g := G.NewGraph()
	n = variable(g, w)
	get(G.Grad(must(G.Sum(must(G.HadamardProd(n, variable(g, slope))))), n))
	get(ops.Fuse(g, d.on()))
	d.move(t, n)
	return n, func() { ok(t, tryRun(g, G.BindDualValues(n))) }
}

// afterSteps returns where a solver of its own takes a weight of 1 with these gradients.
func afterSteps(name string, gradients ...float64) float64 {
	w, r := 1.0, rule{rate: 0.1, batch: 1, clip: 1e9}
	for _, g := range gradients {
		w = solvers[name].update(&r, g, w)
	}
	return w
}

func forEachSolver(t *testing.T, test func(t *testing.T, d device, name string, step func(...*G.Node))) {
	for name, s := range solvers {
		t.Run(name, func(t *testing.T) {
			whereverWeightsLive(t, func(t *testing.T, d device) {
				solver := ops.FuseSolver(s.create(G.WithLearnRate(0.1)))
				test(t, d, name, func(weights ...*G.Node) { ok(t, solver.Step(G.NodesToValueGrads(weights))) })
			})
		})
	}
}

func TestEachWeightHasAStateOfItsOwn(t *testing.T) {
	forEachSolver(t, func(t *testing.T, d device, name string, step func(...*G.Node)) {
		u, runU := sloped(t, d, f64(1, 1), f64(1, 1))
		v, runV := sloped(t, d, f64(1, 1), f64(-1, -1))
		scalar, runScalar := sloped(t, d, G.NewF64(1), G.NewF64(2))
		for range 3 {
			runU()
			step(u)
			runV()
			step(v)
		}
		for _, order := range []G.Nodes{{scalar, v, u}, {u, scalar, v, u}} { // a sound weight that is listed twice has one step
			runU()
			runV()
			runScalar()
			step(order...)
		}
		up, down := afterSteps(name, -1, -1, -1, -1, -1), afterSteps(name, 1, 1, 1, 1, 1)
		near(t, u.Value(), []float64{down, down}, 1e-12)
		near(t, v.Value(), []float64{up, up}, 1e-12)
		near(t, scalar.Value(), []float64{afterSteps(name, 2, 2)}, 1e-12)
	})
}

func TestWrappersOfOneSolverTakeTurnsOnOneState(t *testing.T) {
	for name, s := range solvers {
		whereverWeightsLive(t, func(t *testing.T, d device) {
			stock, slope, gradients := s.create(G.WithLearnRate(0.1)), f64(0), []float64{1, -3, 2, 0.5, 4}
			w, run := sloped(t, d, f64(1), slope)
			wrappers := []*ops.Solver{ops.FuseSolver(stock), ops.FuseSolver(stock)}
			for i, g := range gradients {
				slope.Set(0, g)
				run()
				ok(t, wrappers[i%2].Step([]G.ValueGrad{w}))
			}
			near(t, w.Value(), []float64{afterSteps(name, gradients...)}, 1e-12)
		})
	}
}
