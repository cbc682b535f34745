package importer

import (
	"cmp"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file recognises the built-in ops of layers: windows, norms and random numbers.

// builtinSweep takes only the types that the built-in ops have.
func builtinSweep(w prim.Window, images array.Spec, after [2]int) (lower.Sweep, error) {
	s, err := lower.NewSweep(w, images, after)
	return s, cmp.Or(err, lower.WideFloat(images))
}

func recogniseSweep(op G.Op, images array.Spec) (lower.Sweep, error) {
	d, err := private.Describe[private.Im2ColOp](op)
	if err != nil {
		return lower.Sweep{}, err
	}
	w := prim.Window{
		Kernel: [2]int{d.H, d.W}, Pad: [2]int{d.PadH, d.PadW}, Stride: [2]int{d.StrideH, d.StrideW}, Dilation: [2]int{d.DilationH, d.DilationW},
	}
	return builtinSweep(w, images, w.Pad)
}

// recogniseConv returns the convolution with the window of a built-in im2col or col2im.
func recogniseConv(im2col G.Op, images, filters array.Spec) (*lower.Op, error) {
	s, err := recogniseSweep(im2col, images)
	if err != nil {
		return nil, err
	}
	return lower.NewConv(s, images, filters, 1)
}

func recogniseIm2Col(n *builtin) (lower.Rule, error) {
	s, err := recogniseSweep(n.Op, n.In[0])
	return lower.Im2Col{Sweep: s}, err
}

func recogniseCol2Im(n *builtin) (lower.Rule, error) {
	s, err := recogniseSweep(n.Op, n.Out)
	if err == nil && n.In[0].Count() != array.Count(s.Patches()) {
		err = n.misfit()
	}
	return lower.Col2Im{Sweep: s}, err
}

// recognisePool keeps Gorgonia's way with four pads: the south and the east one go before the image.
func recognisePool(n *builtin) (lower.Sweep, error) {
	d, err := private.Describe[private.PoolOp](n.Op)
	if err != nil {
		return lower.Sweep{}, err
	}
	w := prim.Window{Kernel: [2]int{d.H, d.W}, Pad: [2]int{d.South, d.East}, Stride: [2]int{d.StrideH, d.StrideW}, Dilation: [2]int{1, 1}}
	return builtinSweep(w, n.In[0], [2]int{d.North, d.West})
}

func recogniseGlobalPool(n *builtin) (lower.Rule, error) {
	if len(n.In[0].Shape) != 4 {
		return nil, n.misfit()
	}
	size, ones := [2]int(n.In[0].Shape[2:]), [2]int{1, 1}
	s, err := builtinSweep(prim.Window{Kernel: size, Stride: ones, Dilation: ones}, n.In[0], [2]int{})
	return lower.AveragePool{Sweep: s}, err
}

func recogniseGroupNorm(n *builtin) (lower.Norm, error) {
	d, err := private.Describe[private.GroupNormOp](n.Op)
	if err != nil {
		return lower.Norm{}, err
	}
	shape := n.In[0].Shape
	if len(shape) < 2 || d.Groups < 1 || shape[1]%d.Groups != 0 {
		return lower.Norm{}, errs.New(errs.ErrShape, "the channels of %v do not make %d groups", n.In[0], d.Groups)
	}
	return lower.Norm{Shape: [3]int{1, shape[0] * d.Groups, array.Count(shape[1:]) / d.Groups}, Epsilon: d.Epsilon}, n.wideFloats()
}

func recogniseBatchNorm(n *builtin) (lower.BatchNorm, error) {
	d, err := private.Describe[private.BatchNormOp](n.Op)
	shape := n.In[0].Shape
	if err != nil || len(shape) < 2 || d.Mean.Size() != shape[1] || d.Mean.Dtype() != n.Out.Type.Dtype() {
		return lower.BatchNorm{}, cmp.Or(err, n.misfit())
	}
	norm := lower.Norm{Shape: [3]int{shape[0], shape[1], array.Count(shape[2:])}, Epsilon: d.Epsilon}
	running := &vm.Statistics{Mean: d.Mean, Variance: d.Variance, Momentum: d.Momentum, Type: n.Out.Type, Count: norm.Shape[0] * norm.Shape[2]}
	n.live, n.source, n.sourceKey = &vm.Layer{Training: d.Training, Running: running}, running, running.String()
	return lower.BatchNorm{Norm: norm}, n.wideFloats()
}

func recogniseDropout(n *builtin) (lower.Rule, error) {
	d, err := private.Describe[private.DropoutOp](n.Op)
	if err == nil && !(d.Probability >= 0 && d.Probability <= 1) {
		err = errs.New(errs.ErrRange, "%v is not a probability", d.Probability)
	}
	n.live, n.source, n.sourceKey = &vm.Layer{Training: d.Training}, vm.NewDraws(), fmt.Sprintf("%p", d.Training)
	return lower.Dropout{Probability: d.Probability}, cmp.Or(err, n.wideFloats())
}

// mostTrials bounds those of all elements of a binomial node, since each takes a number of its own.
const mostTrials = 1 << 26

func recogniseRandom(n *builtin) (lower.Rule, error) {
	d, err := private.Describe[private.RandomOp](n.Op)
	if err == nil && d.Which == lower.Binomial && !(d.A >= 0 && d.A*float64(n.Out.Count()) <= mostTrials) {
		err = errs.New(errs.ErrRange, "a binomial node can have from 0 to %d trials in all", mostTrials)
	}
	n.source = vm.NewDraws()
	n.sourceKey = n.source.String()
	return lower.Random(d), cmp.Or(err, lower.WideFloat(n.Out))
}
