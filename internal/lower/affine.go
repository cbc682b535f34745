package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// These ops fold what follows a layer into its weights. The channels of the layer's result are its second axis. An affine
// is a tensor of (2, channels): what each channel is multiplied by, and what is then added.

// ChannelAxis returns the axis of a layer's weights, its second operand, that becomes the channels. It returns false
// for an op other than a convolution or a product of two matrices.
func (op *Op) ChannelAxis() (axis int, ok bool) {
	switch r := op.Rule.(type) {
	case conv:
		return 0, op.In[1].Count() > 0
	case Product:
		if !r.TransB {
			axis = 1
		}
		return axis, len(op.Out.Shape) == 2 && len(op.In[1].Shape) == 2 && op.Out.Shape[1] == r.N && op.In[1].Shape[axis] == r.N && op.In[1].Count() > 0
	}
	return 0, false
}

func (op *Op) affine() array.Spec {
	return array.Spec{Type: op.Out.Type, Shape: []int{2, op.Out.Shape[1]}}
}

// NoAffine returns the op that gives the affine which changes nothing, from a layer's weights, which it does not read.
func (op *Op) NoAffine() *Op { return &Op{op.Name, noAffine{}, op.In[1:], op.affine()} }

// OnChannels returns the op that gives the affine after op, from the one before and op's other operands. It returns nil
// unless op is a batch norm that evaluates, or a sum or a product with a value for each channel, of the given operand.
func (op *Op) OnChannels(operand int) *Op {
	others := slices.Delete(slices.Clone(op.In), operand, operand+1)
	if len(op.Out.Shape) < 2 || !op.In[operand].Equal(op.Out) || op.Out.Type.IsHalf() ||
		slices.ContainsFunc(others, func(s array.Spec) bool { return s.Type != op.Out.Type }) {
		return nil
	}
	step := &Op{op.Name, nil, append([]array.Spec{op.affine()}, others...), op.affine()}
	switch r := op.Rule.(type) {
	case RunningNorm:
		if !r.usesBatch() && operand == 0 {
			return step.with(affineRunningNorm{epsilon: r.Norm.Epsilon})
		}
	case BatchNorm:
		if !r.Training && operand == 0 {
			return step.with(affineNorm{epsilon: r.Norm.Epsilon})
		}
	case *Pointwise:
		code := r.Program.Code
		if len(code) == 3 && len(r.Program.Inputs) == 2 && code[2].Kind == expr.Call && r.Axes[operand].InOrder() && op.readsByChannel(r.Axes[1-operand], 1-operand) {
			if name := code[2].Op.Name; name == "add" || name == "mul" {
				return step.with(affineStep{scales: name == "mul"})
			}
		}
	}
	return nil
}

// readsByChannel reports whether an operand is one number, or has one for each channel.
func (op *Op) readsByChannel(axes array.Axes, operand int) bool {
	in := op.In[operand]
	return in.Count() == 1 || axes[1] != array.Repeated && in.Shape[axes[1]] == in.Count()
}

// ScaledWeights returns the op that takes a layer's weights and an affine, and scales them by it.
func (op *Op) ScaledWeights() *Op {
	axis, _ := op.ChannelAxis()
	return &Op{op.Name, applyAffine{axis: axis, scales: true}, []array.Spec{op.In[1], op.affine()}, op.In[1]}
}

// Biased returns the op that takes a layer's result and an affine, and adds its bias.
func (op *Op) Biased() *Op {
	return &Op{op.Name, applyAffine{axis: 1}, []array.Spec{op.Out, op.affine()}, op.Out}
}

// undifferentiated is part of a rule that only a finished model has.
type undifferentiated struct{}

func (undifferentiated) gradient(*Op, int) *Chain { return Unsupported }

func newAffine(b *prim.Builder, op *Op, scale, bias prim.View) prim.View {
	both := b.New(op.Out)
	b.CopyInto(both.Narrow(0, 0, 1), scale)
	b.CopyInto(both.Narrow(0, 1, 2), bias)
	return both
}

func plus(b *prim.Builder, x, y prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Add(v[1]) }, x, y)
}

type noAffine struct{ undifferentiated }

func (noAffine) lower(b *prim.Builder, op *Op, _ []prim.View) prim.View {
	zeros := b.Zeros(array.Spec{Type: op.Out.Type, Shape: op.Out.Shape[1:]})
	return newAffine(b, op, plus(b, zeros, b.Number(op.Out.Type, 1)), zeros)
}

type affineStep struct {
	undifferentiated
	scales bool
}

func (r affineStep) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	by := b.Reshape(in[1], []int{in[1].Count()})
	if r.scales {
		return times(b, in[0], by)
	}
	return newAffine(b, op, in[0].Narrow(0, 0, 1), plus(b, in[0].Narrow(0, 1, 2), by))
}

type affineNorm struct {
	undifferentiated
	epsilon float64
}

func (r affineNorm) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	statistics := b.Reshape(in[1], op.Out.Shape)
	scale := Norm{Epsilon: r.epsilon}.scale(b, statistics.Narrow(0, 1, 2))
	return newAffine(b, op, times(b, in[0].Narrow(0, 0, 1), scale),
		b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) }, in[0].Narrow(0, 1, 2), statistics.Narrow(0, 0, 1), scale))
}

type affineRunningNorm affineNorm

func (r affineRunningNorm) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	scale := times(b, Norm{Epsilon: r.epsilon}.scale(b, in[runningVariance]), in[normWeight])
	return newAffine(b, op, times(b, in[0].Narrow(0, 0, 1), scale),
		b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]).Add(v[3]) }, in[0].Narrow(0, 1, 2), in[runningMean], scale, in[normBias]))
}

// IsBatchNorm reports whether the op is one, of either kind.
func (op *Op) IsBatchNorm() bool {
	switch op.Rule.(type) {
	case BatchNorm, RunningNorm:
		return true
	}
	return false
}

type applyAffine struct {
	undifferentiated
	axis   int
	scales bool
}

func (r applyAffine) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	shape := slices.Repeat([]int{1}, len(in[0].Shape))
	if shape[r.axis] = in[1].Shape[1]; r.scales {
		return times(b, in[0], b.Reshape(in[1].Narrow(0, 0, 1), shape))
	}
	return plus(b, in[0], b.Reshape(in[1].Narrow(0, 1, 2), shape))
}
