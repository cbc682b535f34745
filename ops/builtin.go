package ops

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// These constructors have the signatures of Gorgonia's own, which go wrong while the graph is built, before Fuse can see it.

// Grad is G.Grad by our own rules. It has the gradients that G.Grad lacks or merges, such as those of
// G.GlobalAveragePool2D and of a wide G.Concat, and it takes time in proportion to the graph.
// A variable that the cost does not depend on gets zeros. It first swaps the graph's ops as [Replace] does.
//
// The wanted nodes may be computed ones, and a cost may depend on gradients from an earlier call. Each call returns nodes of its
// own, and a variable's Deriv and Grad are those of the last call that wanted it.
func Grad(cost *G.Node, wrt ...*G.Node) (G.Nodes, error) {
	grads, r, err := importer.Grad(cost, wrt)
	logWarnings("ops.Grad", r.Warnings)
	return grads, errs.In("ops.Grad", err)
}

// rebuilt returns what one of Gorgonia's constructors means, as nodes of ours.
func rebuilt(name string, build func(x G.Nodes) (*G.Node, error), operands ...*G.Node) (n *G.Node, err error) {
	if _, err = vm.Check(operands...); err == nil {
		n, err = importer.Transplant(vm.GraphOf(operands...), operands, func(_ *G.ExprGraph, x G.Nodes) (*G.Node, error) { return build(x) })
	}
	return n, errs.In("ops."+name, err)
}

// Slice is G.Slice, but never takes one slice for another, and gives a stepped slice its full length. A slice that picks
// one index drops its axis, and one that ends where it starts picks nothing. G.UnsafeLet cannot move it.
func Slice(n *G.Node, slices ...tensor.Slice) (*G.Node, error) {
	name := lower.Name{Label: "slice", Errors: "ops.Slice"}
	in, err := vm.Check(n)
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	if len(slices) > len(in[0].Shape) {
		return nil, errs.New(errs.ErrShape, "ops.Slice: %d slices are too many for %v", len(slices), in[0])
	}
	var steps []*lower.Op
	for axis, spec := len(slices)-1, in[0]; axis >= 0; axis-- {
		if slices[axis] == nil {
			continue
		}
		op, err := vm.NewSlice(name, spec, axis, slices[axis])
		if err != nil {
			return nil, errs.In(name.Errors, err)
		}
		steps, spec = append(steps, op), op.Out
	}
	for _, op := range steps {
		n = vm.Add(vm.New(op), n)
	}
	return n, nil
}

// Unconcat is G.Unconcat by [Slice]: it cuts a into n equal parts along an axis.
func Unconcat(a *G.Node, along, n int) (G.Nodes, error) {
	in, err := vm.Check(a)
	if err != nil {
		return nil, errs.In("ops.Unconcat", err)
	}
	shape := in[0].Shape
	if along < 0 || along >= len(shape) || n < 1 || shape[along] < n || shape[along]%n != 0 {
		return nil, errs.New(errs.ErrShape, "ops.Unconcat: axis %d of %v does not make %d equal parts", along, in[0], n)
	}
	parts, ranges, size := make(G.Nodes, n), make([]tensor.Slice, along+1), shape[along]/n
	for i := 0; i < n && err == nil; i++ {
		ranges[along] = G.S(i*size, (i+1)*size)
		parts[i], err = Slice(a, ranges...)
	}
	return parts, err
}

// Concat is G.Concat, but each part gets its own gradient, from G.Grad too.
func Concat(axis int, ns ...*G.Node) (*G.Node, error) {
	return rebuilt("Concat", func(x G.Nodes) (*G.Node, error) { return G.Concat(axis, x...) }, ns...)
}

// SoftMax is G.SoftMax, but is never taken for [LogSoftMax].
func SoftMax(x *G.Node, axes ...int) (*G.Node, error) {
	return softMax("SoftMax", G.SoftMax, lower.Softmax{}, x, axes)
}

// LogSoftMax is G.LogSoftMax, but is never taken for [SoftMax].
func LogSoftMax(x *G.Node, axes ...int) (*G.Node, error) {
	return softMax("LogSoftMax", G.LogSoftMax, lower.Softmax{Log: true}, x, axes)
}

// softMax takes 16-bit floats too, which Gorgonia's constructors refuse.
func softMax(name string, builtin func(*G.Node, ...int) (*G.Node, error), r lower.Softmax, x *G.Node, axes []int) (*G.Node, error) {
	if in, err := vm.Check(x); err != nil || !in[0].Type.IsHalf() {
		return rebuilt(name, func(x G.Nodes) (*G.Node, error) { return builtin(x[0], axes...) }, x)
	}
	return write(name, func(v []term) term {
		x := v[0].Widen()
		r.Axis = x.Axis(append(slices.Clip(axes), -1)[0])
		return lower.Apply(r, x.Spec, x).Cast(v[0].Type)
	}, x)
}

// Sparsemax is G.Sparsemax, but is never taken for one along another axis.
func Sparsemax(x *G.Node, axes ...int) (*G.Node, error) {
	return rebuilt("Sparsemax", func(x G.Nodes) (*G.Node, error) { return G.Sparsemax(x[0], axes...) }, x)
}

// BinaryXent is G.BinaryXent as PyTorch computes it. The loss of a sigmoid comes from its operand, and so is exact however
// large that is. For any other output the logarithms stop at -100, so the loss and its gradient are finite at 0 and 1.
func BinaryXent(output, target *G.Node) (*G.Node, error) {
	if _, err := vm.Check(output, target); err != nil || importer.Logits(output) == nil {
		return rebuilt("BinaryXent", func(x G.Nodes) (*G.Node, error) { return G.BinaryXent(x[0], x[1]) }, output, target)
	}
	n, err := rebuilt("BinaryXent", func(x G.Nodes) (*G.Node, error) { return G.BinaryXent(G.Must(G.Sigmoid(x[0])), x[1]) },
		importer.Logits(output), target)
	if err == nil {
		private.HideIfUnread(output)
	}
	return n, err
}

// Dropout is G.Dropout, but each call has a mask of its own.
func Dropout(x *G.Node, dropProb float64) (*G.Node, error) {
	return rebuilt("Dropout", func(x G.Nodes) (*G.Node, error) { return G.Dropout(x[0], dropProb) }, x)
}

// Im2Col is G.Im2Col, but is never taken for one with another dilation.
func Im2Col(n *G.Node, kernel, pad, stride, dilation tensor.Shape) (*G.Node, error) {
	return rebuilt("Im2Col", func(x G.Nodes) (*G.Node, error) { return G.Im2Col(x[0], kernel, pad, stride, dilation) }, n)
}

// Conv2d is G.Conv2d, but is never taken for one with another dilation.
func Conv2d(im, filter *G.Node, kernelShape tensor.Shape, pad, stride, dilation []int) (*G.Node, error) {
	return rebuilt("Conv2d", func(x G.Nodes) (*G.Node, error) { return G.Conv2d(x[0], x[1], kernelShape, pad, stride, dilation) }, im, filter)
}

// Conv1d is G.Conv1d by [Conv2d].
func Conv1d(in, filter *G.Node, kernel, pad, stride, dilation int) (*G.Node, error) {
	return Conv2d(in, filter, tensor.Shape{1, kernel}, []int{0, pad}, []int{1, stride}, []int{1, dilation})
}

// AveragePool1D averages along the last of four axes, where G.AveragePool1D takes maxima. Padding counts as zeros.
func AveragePool1D(x *G.Node, kernel, pad, stride int) (*G.Node, error) {
	return rebuilt("AveragePool1D", func(x G.Nodes) (*G.Node, error) {
		return G.AveragePool2D(x[0], tensor.Shape{1, kernel}, []int{0, pad}, []int{1, stride})
	}, x)
}

// Norm is the p-norm along an axis. Its gradient at 0 is 0. G.Norm is the same only after [Fuse] or [Replace].
func Norm(a *G.Node, axis, p int) (*G.Node, error) {
	if p < 1 {
		return nil, errs.New(errs.ErrArgument, "ops.Norm: p is %d, but must be at least 1", p)
	}
	if in, err := vm.Check(a); err == nil && in[0].Count() == 0 && in[0].Type.IsFloat() && axis >= 0 && axis < len(in[0].Shape) {
		zeros := array.Spec{Type: in[0].Type, Shape: slices.Delete(slices.Clone(in[0].Shape), axis, axis+1)} // G.Sum panics on some
		return vm.Add(vm.New(lower.NewZeros(lower.Named("norm"), zeros, in[0], true)), a), nil
	}
	return rebuilt("Norm", func(x G.Nodes) (*G.Node, error) { return G.Norm(x[0], axis, p) }, a)
}

// LogSumExp is log Σ exp(a) along an axis, which it drops. It does not overflow.
func LogSumExp(a *G.Node, axis int) (*G.Node, error) {
	name := lower.Name{Label: "log_sum_exp", Errors: "ops.LogSumExp"}
	in, err := vm.Check(a)
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	op, err := lower.NewLogSumExp(name, in[0], axis)
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	return vm.Add(vm.New(op), a), nil
}

type randomConstructor func(g *G.ExprGraph, dt tensor.Dtype, a, b float64, shape ...int) *G.Node

func random(name string, build randomConstructor, g *G.ExprGraph, dt tensor.Dtype, a, b float64, shape []int) *G.Node {
	var n *G.Node
	err := cmp.Or(private.Check(), array.CheckShape(shape))
	if g == nil {
		err = errs.New(errs.ErrArgument, "the graph is nil")
	}
	if err == nil {
		n, err = importer.Transplant(g, nil, func(g *G.ExprGraph, _ G.Nodes) (*G.Node, error) { return build(g, dt, a, b, shape...), nil })
	}
	if err != nil {
		return private.FailedNode(errs.In("ops."+name, err))
	}
	return n
}

// UniformRandomNode is G.UniformRandomNode, but each call has numbers of its own. As with [Scalar], the constructor that
// is given the node returns any error.
func UniformRandomNode(g *G.ExprGraph, dt tensor.Dtype, low, high float64, shape ...int) *G.Node {
	return random("UniformRandomNode", G.UniformRandomNode, g, dt, low, high, shape)
}

// GaussianRandomNode is to G.GaussianRandomNode what [UniformRandomNode] is to its namesake.
func GaussianRandomNode(g *G.ExprGraph, dt tensor.Dtype, mean, stdev float64, shape ...int) *G.Node {
	return random("GaussianRandomNode", G.GaussianRandomNode, g, dt, mean, stdev, shape)
}

// BinomialRandomNode is to G.BinomialRandomNode what [UniformRandomNode] is to its namesake. Its elements can have 2²⁶
// trials in all.
func BinomialRandomNode(g *G.ExprGraph, dt tensor.Dtype, trials, prob float64, shape ...int) *G.Node {
	return random("BinomialRandomNode", G.BinomialRandomNode, g, dt, trials, prob, shape)
}
