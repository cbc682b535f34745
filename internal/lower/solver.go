package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// SolverKind is one of Gorgonia's update rules.
type SolverKind uint8

// The kinds.
const (
	Vanilla SolverKind = iota
	Momentum
	RMSProp
	AdaGrad
	Adam
	AdamW
)

// Solver is the settings of one of Gorgonia's solvers. Those that its kind lacks are zero.
type Solver struct {
	Kind                               SolverKind
	Rate, L1, L2, Batch, Clip, Epsilon float64
	// Beta1 is also the momentum, and RMSProp's ρ.
	Beta1, Beta2, WeightDecay float64
	UseL1, UseL2, UseClip     bool
}

// Scaling says whether an update first multiplies the gradient by a number, as clipping by the norm does.
type Scaling uint8

// The scalings.
const (
	Unscaled Scaling = iota
	Scaled
	// Guarded is Scaled, and leaves the weight and its states as they are if the number is NaN.
	Guarded
)

// The numbers that an update reads. They may change from step to step, so they are operands and not constants.
const (
	negativeRate = iota
	l1
	l2
	perBatch
	clip
	epsilon
	firstDecay // of the first state
	firstGain
	secondDecay
	secondGain
	firstCorrection
	secondCorrection
	weightDecay
	// GradientScale is the one of a Scaling.
	GradientScale
	// UpdateNumbers is how many there are.
	UpdateNumbers
)

// Update is a solver's rule for one element of a weight, without its numbers. It is comparable.
type Update struct {
	Kind                       SolverKind
	Scaling                    Scaling
	l1, l2, batch, clip, decay bool
}

// NewUpdate returns a solver's rule.
func NewUpdate(s *Solver, scaling Scaling) Update {
	return Update{s.Kind, scaling, s.UseL1, s.UseL2, s.Batch > 1, s.UseClip && s.Clip > 0, s.Kind == AdamW || s.WeightDecay != 0}
}

// Numbers returns those of a solver for one of a weight's steps. The first is 1.
func Numbers(s *Solver, step int, scale float64) [UpdateNumbers]float64 {
	return [...]float64{
		negativeRate: -s.Rate, l1: s.L1, l2: s.L2, perBatch: 1 / s.Batch, clip: s.Clip, epsilon: s.Epsilon,
		firstDecay: s.Beta1, firstGain: 1 - s.Beta1, secondDecay: s.Beta2, secondGain: 1 - s.Beta2,
		firstCorrection:  1 / (1 - math.Pow(s.Beta1, float64(step))),
		secondCorrection: 1 / (1 - math.Pow(s.Beta2, float64(step))),
		weightDecay:      1 - s.Rate*s.WeightDecay, GradientScale: scale,
	}
}

// States returns how many tensors of each weight's shape the solver keeps.
func (k SolverKind) States() int {
	switch k {
	case Vanilla:
		return 0
	case Adam, AdamW:
		return 2
	default:
		return 1
	}
}

// Program returns the update, and the indices of the operands that it uses. The operands are the numbers, the gradient,
// the weight and the states. The results are the weight, the states and, if asked for, a gradient of zero.
func (u Update) Program(t dtype.Type, zeroGradient bool) (p *expr.Program, used []int) {
	return expr.Formula(t, UpdateNumbers+2+u.Kind.States(), func(x []expr.Value) []expr.Value {
		g, scale, old := x[UpdateNumbers], x[GradientScale], x[UpdateNumbers+1:]
		if u.Scaling != Unscaled {
			g = g.Mul(scale)
		}
		results := formula{u, x[:UpdateNumbers]}.apply(g, old[0], old[1:])
		for i := 0; u.Scaling == Guarded && i < len(results); i++ {
			results[i] = scale.Do("eq", scale).Pick(results[i], old[i])
		}
		if zeroGradient {
			results = append(results, g.Num(0))
		}
		return results
	})
}

// formula spells an update, with its operations in the order of Gorgonia's own.
type formula struct {
	Update
	number []expr.Value
}

func (f formula) apply(g, w expr.Value, state []expr.Value) []expr.Value {
	n := f.number
	switch f.Kind {
	case Vanilla:
		return []expr.Value{f.decayed(w).Add(f.prepared(g, w).Mul(n[negativeRate]))}
	case Momentum:
		velocity := state[0].Mul(n[firstDecay]).Add(f.prepared(g, w).Mul(n[negativeRate]))
		return []expr.Value{f.decayed(w).Add(velocity), velocity}
	case RMSProp:
		return f.scaled(g, w, state[0].Mul(n[firstDecay]).Add(g.Mul(g).Mul(n[firstGain])))
	case AdaGrad:
		return f.scaled(g, w, state[0].Add(g.Mul(g)))
	default:
		return f.adam(f.prepared(g, w), f.decayed(w), state)
	}
}

func (f formula) decayed(w expr.Value) expr.Value {
	if f.decay {
		return w.Mul(f.number[weightDecay])
	}
	return w
}

// prepared returns the gradient with the penalties, divided by the batch size, and clipped.
func (f formula) prepared(g, w expr.Value) expr.Value {
	if f.l1 {
		g = g.Add(w.Do("sign").Mul(f.number[l1]))
	}
	if f.l2 {
		g = g.Add(w.Mul(f.number[l2]))
	}
	if f.batch {
		g = g.Mul(f.number[perBatch])
	}
	return f.clipped(g)
}

// clipped keeps a NaN.
func (f formula) clipped(g expr.Value) expr.Value {
	if limit := f.number[clip]; f.clip {
		return g.Do("min", limit).Do("max", limit.Neg())
	}
	return g
}

// scaled divides the step by the root of the squares so far.
func (f formula) scaled(g, w, squares expr.Value) []expr.Value {
	step := squares.Add(f.number[epsilon]).Do("inverse_sqrt").Mul(f.clipped(g).Mul(f.number[negativeRate]))
	if f.l2 {
		step = step.Sub(w.Mul(f.number[l2]))
	}
	return []expr.Value{f.decayed(w).Add(step), squares}
}

func (f formula) adam(g, w expr.Value, state []expr.Value) []expr.Value {
	n := f.number
	mean := g.Mul(n[firstGain]).Add(state[0].Mul(n[firstDecay]))
	squares := g.Mul(g).Mul(n[secondGain]).Add(state[1].Mul(n[secondDecay]))
	scale := squares.Mul(n[secondCorrection]).Do("sqrt").Add(n[epsilon])
	return []expr.Value{w.Add(mean.Mul(n[firstCorrection]).Mul(n[negativeRate]).Div(scale)), mean, squares}
}
