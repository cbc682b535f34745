package graph

import (
	"errors"
	"math"
	"testing"

	"github.com/gorgems/gorgems/ops"
	"gorgonia.org/tensor"

	G "gorgonia.org/gorgonia"
)

// fitting is a graph whose one weight has the gradient w ⊙ w ⊙ x, so that each step's differs.
type fitting struct {
	w, x  *G.Node
	rerun func() error
}

func newFitting(t *testing.T, d device, w, x G.Value) *fitting {
	g := G.NewGraph()
	f := &fitting{w: variable(g, w), x: variable(g, x)}
	cost := must(G.HadamardProd(must(G.Cube(f.w)), must(G.HadamardDiv(f.x, constant(f.x, 3)))))
	if !cost.IsScalar() {
		cost = must(G.Sum(cost))
	}
	get(G.Grad(cost, f.w))
	get(ops.Fuse(g, d.on()))
	d.move(t, f.w)
	f.rerun = machine(t, g, G.BindDualValues(f.w))
	return f
}

func (f *fitting) step(t *testing.T, s G.Solver) {
	t.Helper()
	ok(t, f.rerun())
	ok(t, s.Step(G.NodesToValueGrads(G.Nodes{f.w})))
}

// rule is a solver's update of one element, in plain arithmetic.
type rule struct{ rate, l1, l2, batch, clip, m, v, steps float64 }

func (r *rule) clamp(g float64) float64 { return max(min(g, r.clip), -r.clip) }

func (r *rule) prepared(g, w float64) float64 {
	return r.clamp((g + math.Copysign(r.l1, w) + r.l2*w) / r.batch)
}

func (r *rule) adam(g float64) float64 {
	r.m, r.v, r.steps = 0.9*r.m+0.1*g, 0.999*r.v+0.001*g*g, r.steps+1
	return r.rate * r.m / (1 - math.Pow(0.9, r.steps)) / (math.Sqrt(r.v/(1-math.Pow(0.999, r.steps))) + 1e-8)
}

var solvers = map[string]struct {
	create func(...G.SolverOpt) G.Solver
	update func(r *rule, g, w float64) float64
	// agrees says that stock follows the rule too.
	agrees bool
}{
	"Vanilla": {
		func(o ...G.SolverOpt) G.Solver { return G.NewVanillaSolver(o...) },
		func(r *rule, g, w float64) float64 { return w - r.rate*r.prepared(g, w) }, true,
	},
	"Momentum": {
		func(o ...G.SolverOpt) G.Solver { return G.NewMomentum(o...) },
		func(r *rule, g, w float64) float64 {
			r.m = 0.9*r.m - r.rate*r.prepared(g, w)
			return w + r.m
		}, false,
	},
	"RMSProp": {
		func(o ...G.SolverOpt) G.Solver { return G.NewRMSPropSolver(o...) },
		func(r *rule, g, w float64) float64 {
			r.v = 0.999*r.v + 0.001*g*g
			return w - r.rate*r.clamp(g)/math.Sqrt(r.v+1e-8) - r.l2*w
		}, true,
	},
	"AdaGrad": {
		func(o ...G.SolverOpt) G.Solver { return G.NewAdaGradSolver(o...) },
		func(r *rule, g, w float64) float64 { // Gorgonia's options leave no trace in it
			r.v += g * g
			return w - 0.001*g/math.Sqrt(r.v+1e-8)
		}, true,
	},
	"Adam": {
		func(o ...G.SolverOpt) G.Solver { return G.NewAdamSolver(o...) },
		func(r *rule, g, w float64) float64 { return w - r.adam(r.prepared(g, w)) }, true,
	},
	"AdamW": {
		func(o ...G.SolverOpt) G.Solver { return G.NewAdamW(o...) },
		func(r *rule, g, w float64) float64 { return w*(1-r.rate*0.01) - r.adam(r.prepared(g, w)) }, false,
	},
}

// optioned returns the options that the bits of a number choose, and the rule that has them.
func optioned(bits int) ([]G.SolverOpt, rule) {
	opts, r := []G.SolverOpt{G.WithLearnRate(0.01)}, rule{rate: 0.01, batch: 1, clip: math.Inf(1)}
	for i, o := range []struct {
		option func(float64) G.SolverOpt
		field  *float64
		value  float64
	}{{G.WithL1Reg, &r.l1, 0.02}, {G.WithL2Reg, &r.l2, 0.03}, {G.WithBatchSize, &r.batch, 4}, {G.WithClip, &r.clip, 0.25}} {
		if bits>>i&1 == 1 {
			opts, *o.field = append(opts, o.option(o.value)), o.value
		}
	}
	return opts, r
}

func TestEverySolverAndOption(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		for name, s := range solvers {
			t.Run(name, func(t *testing.T) {
				for _, bits := range []int{0, 1, 2, 4, 8, 15} {
					opts, r := optioned(bits)
					x, want := uniform(2, -2, 2, 37), floats(uniform(1, -2, 2, 37))
					for i, scale := range x.Float64s() {
						for r, step := r, 0; step < 4; step++ {
							want[i] = s.update(&r, want[i]*want[i]*scale, want[i])
						}
					}
					check := func(solver G.Solver, w, x G.Value, want []float64, tolerance float64) {
						t.Helper()
						f := newFitting(t, d, w, x)
						for range 4 {
							f.step(t, solver)
						}
						near(t, f.w.Value(), want, tolerance)
						equal(t, get(f.w.Grad()), make([]float64, len(want))...)
					}
					narrow := func(v *tensor.Dense) G.Value { return get(ops.Convert(v, tensor.Float32)) }
					check(ops.FuseSolver(s.create(opts...)), uniform(1, -2, 2, 37), x, want, 1e-13)
					check(ops.FuseSolver(s.create(opts...)), narrow(uniform(1, -2, 2, 37)), narrow(x), want, 1e-5)
					check(ops.FuseSolver(s.create(opts...)), G.NewF64(floats(uniform(1, -2, 2, 1))[0]), G.NewF64(x.Float64s()[0]), want[:1], 1e-13)
					if s.agrees && (d.Device == nil || d.hostWeights) {
						check(s.create(opts...), uniform(1, -2, 2, 37), x, want, 1e-13)
					}
				}
			})
		}
	})
}

func TestGradientsAddUpUntilAStep(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		f, solver := newFitting(t, d, f64(1, 2), f64(0, 0)), ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(1.0/64)))
		want := []float64{1, 2}
		for range 4 {
			for _, x := range []float64{3, 6, -3} {
				ok(t, errors.Join(G.Let(f.x, f64(x, x)), f.rerun()))
			}
			near(t, get(f.w.Grad()), []float64{6 * want[0] * want[0], 6 * want[1] * want[1]}, 1e-14)
			ok(t, solver.Step(G.NodesToValueGrads(G.Nodes{f.w})))
			for i, w := range want {
				want[i] -= 6 * w * w / 64
			}
			near(t, f.w.Value(), want, 1e-14)
		}
	})
}

func TestTheLearningRateCanChange(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		stock := G.NewVanillaSolver()
		f, solver, want := newFitting(t, d, f64(1), f64(3)), ops.FuseSolver(stock), 1.0
		for step := range 8 {
			rate := 0.01 * float64(step)
			if step%2 == 0 {
				G.WithLearnRate(rate)(stock)
			} else {
				ok(t, solver.Set(G.WithLearnRate(rate)))
			}
			f.step(t, solver)
			want -= rate * 3 * want * want
			near(t, f.w.Value(), []float64{want}, 1e-14)
		}
	})
}

func TestStockAndFusedStepsShareTheirState(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		d.hostWeights = true
		mixed, plain := newFitting(t, d, f64(1, -2), f64(3, 1)), newFitting(t, d, f64(1, -2), f64(3, 1))
		stock, reference := G.NewAdamSolver(), G.NewAdamSolver()
		fused := ops.FuseSolver(stock)
		for _, solver := range []G.Solver{stock, fused, fused, stock, fused} {
			mixed.step(t, solver)
			plain.step(t, reference)
		}
		near(t, mixed.w.Value(), floats(plain.w.Value()), 1e-14)
	})
}

// ownSolver is a user's own solver, which works on host memory.
type ownSolver struct{}

func (ownSolver) Step(model []G.ValueGrad) error {
	for _, n := range model {
		w, g := n.Value().(*tensor.Dense).Float64s(), get(n.Grad()).(*tensor.Dense).Float64s()
		for i := range w {
			w[i], g[i] = w[i]-g[i]/2, 0
		}
	}
	return nil
}

func TestAUsersOwnSolver(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		f, solver := newFitting(t, d, f64(1, 4), f64(3, 0.75)), ops.FuseSolver(ownSolver{})
		f.step(t, solver)
		f.step(t, solver)
		equal(t, f.w.Value(), -0.875, -3.5)
	})
}

func TestARefusedStepChangesNothing(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		f, solver := newFitting(t, d, f64(1, 2), f64(3, 3)), ops.FuseSolver(G.NewAdamSolver())
		ok(t, f.rerun())
		fails(t, solver.Step([]G.ValueGrad{f.w, f.x}), ops.ErrArgument)
		fails(t, solver.Step([]G.ValueGrad{f.w, nil}), ops.ErrArgument)
		fails(t, ops.FuseSolver(nil).Step([]G.ValueGrad{f.w}), ops.ErrArgument)
		fails(t, new(ops.Solver).Sync(), ops.ErrArgument)
		equal(t, f.w.Value(), 1, 2)
		equal(t, get(f.w.Grad()), 3, 12)
	})
}

func TestWeightsOfAnyLayout(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		w := transposed(dense([]float64{1, 3, 2, 4}, 2, 2))
		f := newFitting(t, d, w, dense([]float64{3, 3, 3, 3}, 2, 2))
		solver := ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(0.5)))
		f.step(t, solver)
		ok(t, solver.Sync())
		equal(t, w, -0.5, -4, -10.5, -20)
	})
}
