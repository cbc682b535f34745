package solver

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
)

// Options are what a fused solver adds to Gorgonia's. The zero value adds nothing.
type Options struct {
	// MostNorm is what the gradients' norm is clipped to, unless it is 0.
	MostNorm float64
	Rule
	Groups []Group
}

// Rule is what can differ between weights. A part that is nil is not given.
type Rule struct{ RateFactor, Decay *float64 }

// Group is variables with a rule of their own. It holds for their tensors in other graphs too.
type Group struct {
	Weights G.Nodes
	Rule
}

func (o *Options) isEmpty() bool { return o.MostNorm == 0 && o.Rule == Rule{} && len(o.Groups) == 0 }

// settings returns those of a group. The groups count from 1, and 0 is all other weights.
func (o *Options) settings(s lower.Solver, group int) lower.Solver {
	var own Rule
	if group > 0 {
		own = o.Groups[group-1].Rule
	}
	if factor := cmp.Or(own.RateFactor, o.RateFactor); factor != nil {
		s.Rate *= *factor
	}
	if decay := cmp.Or(own.Decay, o.Decay); decay != nil {
		s.WeightDecay = *decay
	}
	return s
}

// assign finds each weight's group by the tensors that the groups' variables have now.
func (o *Options) assign(weights []weight) error {
	if len(o.Groups) == 0 {
		return nil
	}
	groupAt := make(map[uintptr]int, len(weights))
	for i, g := range o.Groups {
		for position, n := range g.Weights {
			at := value.Address(n.Value())
			if at != 0 && groupAt[at] != 0 && groupAt[at] != i+1 {
				return errs.New(errs.ErrArgument, "%s is in two groups", nameOf(n, position))
			}
			groupAt[at] = i + 1
		}
	}
	for i := range weights {
		weights[i].group = groupAt[weights[i].address]
	}
	return nil
}
