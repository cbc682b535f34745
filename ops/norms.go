package ops

import (
	"cmp"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// NormOption is an option of the norms, and of [CosineSimilarity].
type NormOption func(*normSettings)

type normSettings struct{ epsilon, momentum float64 }

// Epsilon is added to the variance. The default is 1e-5, and for [RMSNorm] the distance from 1 to the next float32, or float64.
func Epsilon(epsilon float64) NormOption { return func(s *normSettings) { s.epsilon = epsilon } }

// Momentum is the batch's share in the next running statistics of a [BatchNorm]. The default is 0.1.
func Momentum(momentum float64) NormOption { return func(s *normSettings) { s.momentum = momentum } }

const defaultEpsilon, defaultMomentum = 1e-5, 0.1

func normOptions(epsilon float64, opts []NormOption) (normSettings, error) {
	s, err := configured(normSettings{epsilon, defaultMomentum}, opts)
	if err == nil && !(s.epsilon >= 0 && s.epsilon <= math.MaxFloat32) {
		err = errs.New(errs.ErrArgument, "epsilon is %v", s.epsilon)
	}
	return s, cmp.Or(err, share("the momentum", s.momentum))
}

// LayerNorm gives the last axes of x a mean of 0 and a variance of 1, multiplies by the weight and adds the bias. Those two
// have the shape of these axes. Either may be nil, and if both are it is the last axis alone.
func LayerNorm(x, weight, bias *G.Node, opts ...NormOption) (*G.Node, error) {
	return construct("LayerNorm", "layer_norm", G.Nodes{x}, G.Nodes{weight, bias}, func(c construction) (*G.Node, error) {
		s, err := normOptions(defaultEpsilon, opts)
		if err != nil {
			return nil, err
		}
		return c.layerNorm(lower.LayerNorm{Centred: true}, s.epsilon, x, weight, bias)
	})
}

// RMSNorm is [LayerNorm] without the mean and the bias: it divides by the root of the mean square.
func RMSNorm(x, weight *G.Node, opts ...NormOption) (*G.Node, error) {
	return construct("RMSNorm", "rms_norm", G.Nodes{x}, G.Nodes{weight}, func(c construction) (*G.Node, error) {
		epsilon := 0x1p-23
		if specOf(x).Type == dtype.Float64 {
			epsilon = 0x1p-52
		}
		s, err := normOptions(epsilon, opts)
		if err != nil {
			return nil, err
		}
		return c.layerNorm(lower.LayerNorm{}, s.epsilon, x, weight, nil)
	})
}

func (c construction) layerNorm(r lower.LayerNorm, epsilon float64, x, weight, bias *G.Node) (*G.Node, error) {
	s, axes := specOf(x), 1
	if given := cmp.Or(weight, bias); given != nil {
		axes = max(len(specOf(given).Shape), 1)
	}
	if axes > len(s.Shape) {
		return nil, errs.New(errs.ErrShape, "%v has no %d axes to normalise", s, axes)
	}
	rows, row := s.Shape[:len(s.Shape)-axes], s.Shape[len(s.Shape)-axes:]
	if err := cmp.Or(sameFloats(x), floatsOfShape("the weight", weight, row...), floatsOfShape("the bias", bias, row...)); err != nil {
		return nil, err
	}
	r.Rows, r.Length = array.Count(rows), array.Count(row)
	return c.add(r, s.Shape, x, c.orNumber(weight, s.Type, 1), c.orNumber(bias, s.Type, 0), c.orNumber(nil, s.Type, epsilon)), nil
}

// GroupNorm normalises each of so many groups of channels in each entry of x, which is of (batch, channels, ...). It then multiplies
// by the weight and adds the bias, which are of (channels) and may be nil.
func GroupNorm(x *G.Node, groups int, weight, bias *G.Node, opts ...NormOption) (*G.Node, error) {
	return written{name: "GroupNorm", operands: G.Nodes{x}, optional: G.Nodes{weight, bias}}.one(func(v []term) term {
		s, x := lower.Must(normOptions(defaultEpsilon, opts)), floating(v[0])
		channels := x.Shape[x.Axis(1)]
		need(groups > 0 && groups <= max(channels, 1) && channels%groups == 0, errs.ErrShape, "%d channels do not make %d groups", channels, groups)
		factor := func(what string, given term, otherwise float64) term {
			if ofShape(what, given, channels); given.Absent() {
				return x.Num(otherwise)
			}
			return floating(given).Cast(x.Type).Reshape(groups, channels/groups, 1)
		}
		// One pass finds each channel's mean and variance, and those give the group's.
		x = x.Reshape(x.Shape[0], groups, channels/groups, array.Count(x.Shape[2:]))
		means := x.Mean(3)
		mean := means.Mean(2)
		variance := x.Sub(means).Do("square").Mean(3).Add(means.Sub(mean).Do("square")).Mean(2)
		scale := variance.Add(x.Num(s.epsilon)).Do("inverse_sqrt").Mul(factor("the weight", v[1], 1))
		return x.Sub(mean).Mul(scale).Add(factor("the bias", v[2], 0)).Cast(v[0].Type).Reshape(v[0].Shape...)
	})
}

// BatchNorm normalises each channel of x, which is of (batch, channels, ...), multiplies by the weight and adds the bias.
// The other operands are of (channels), and may be nil.
//
// The running mean and variance are variables. A machine that trains uses the batch's statistics, and updates those two when
// a run has succeeded. One that evaluates, and a [Function], use them. Without them it is always the batch's.
func BatchNorm(x, mean, variance, weight, bias *G.Node, opts ...NormOption) (*G.Node, error) {
	return construct("BatchNorm", "batch_norm", G.Nodes{x}, G.Nodes{mean, variance, weight, bias}, func(c construction) (*G.Node, error) {
		s := specOf(x)
		if len(s.Shape) < 2 {
			return nil, errs.New(errs.ErrShape, "%v has no axis of channels", s)
		}
		settings, err := normOptions(defaultEpsilon, opts)
		if err = cmp.Or(err, sameFloats(x), floatsOfShape("the weight", weight, s.Shape[1]), floatsOfShape("the bias", bias, s.Shape[1]),
			checkRunning(s, mean, variance)); err != nil {
			return nil, err
		}
		r := lower.RunningNorm{
			Norm:     lower.Norm{Shape: [3]int{s.Shape[0], s.Shape[1], array.Count(s.Shape[2:])}, Epsilon: settings.epsilon},
			Momentum: settings.momentum, Untracked: mean == nil,
		}
		operands := G.Nodes{x, c.orNumber(weight, s.Type, 1), c.orNumber(bias, s.Type, 0), c.orNumber(mean, s.Type, 0), c.orNumber(variance, s.Type, 1)}
		return vm.Add(vm.NewLayer(c.op(r, s, operands...)), operands...), nil
	})
}

func checkRunning(x array.Spec, mean, variance *G.Node) error {
	switch {
	case mean == nil && variance == nil:
		return nil
	case mean == nil || variance == nil || !mean.IsVar() || !variance.IsVar() || mean == variance:
		return errs.New(errs.ErrArgument, "the running mean and variance must be two variables, or both nil")
	case specOf(mean).Type != x.Type && specOf(mean).Type != x.Type.Work():
		return errs.New(errs.ErrDtype, "running statistics of %v do not suit a batch of %v", specOf(mean).Type, x.Type)
	}
	return cmp.Or(sameFloats(mean, variance), floatsOfShape("the running mean", mean, x.Shape[1]), floatsOfShape("the running variance", variance, x.Shape[1]))
}
