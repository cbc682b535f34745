package ops

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/zeros"
)

// ZerosOption is an option of [ZerosLike], here and in package eager.
type ZerosOption = zeros.Option

// ZerosDtype gives the zeros another dtype than the input's.
func ZerosDtype(dt tensor.Dtype) ZerosOption { return func(o *zeros.Options) { o.Dtype = &dt } }

// ZerosRowMajor makes the zeros row-major, whatever the input's data order.
func ZerosRowMajor() ZerosOption { return func(o *zeros.Options) { o.RowMajor = true } }

// ZerosPinned puts the zeros in page-locked host memory, which moves to and from the GPU several times faster.
// It has no effect where no GPU is in use.
func ZerosPinned() ZerosOption { return func(o *zeros.Options) { o.Pinned = true } }

// ZerosLike returns zeros with the shape, dtype and data order of x. It never reads or transfers x's values.
func ZerosLike(x *G.Node, opts ...ZerosOption) (*G.Node, error) {
	name := lower.Name{Label: "zeros_like", Errors: "ops.ZerosLike"}
	in, err := vm.Check(x)
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	o, t, err := zeros.Parse(opts, in[0].Type)
	if err == nil && (o.HasOut || o.HasDevice) {
		err = errs.New(errs.ErrArgument, "a graph node has no out form and no device of its own")
	}
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	op := vm.New(lower.NewZeros(name, array.Spec{Type: t, Shape: in[0].Shape}, in[0], o.RowMajor))
	return vm.Add(op.Delivering(vm.Delivery{Pinned: o.Pinned}), x), nil
}

// UnsafeView returns x's elements in row-major order, in a new shape and in memory of their own.
// One size may be -1, and is then worked out.
func UnsafeView(x *G.Node, shape ...int) (*G.Node, error) {
	name := lower.Name{Label: "unsafe_view", Errors: "ops.UnsafeView"}
	in, err := vm.Check(x)
	if err == nil {
		shape, err = array.ViewShape(in[0].Shape, shape)
	}
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	return vm.Add(vm.New(lower.NewReshape(name, in[0], shape)), x), nil
}

// Scalar returns a constant of rank 0 whose dtype is v's own Go type. Beside a tensor it is weak: it can raise the
// category, from integer to float, but not the width. Unlike G.NewConstant, it is never taken for a constant of
// another dtype that prints alike.
//
// If v is not a number of a supported dtype, the constructor that is given the node returns the error.
func Scalar(g *G.ExprGraph, v any) *G.Node {
	a, err := array.From(v)
	switch {
	case err != nil:
	case g == nil:
		err = errs.New(errs.ErrArgument, "the graph is nil")
	case len(a.Shape) > 0:
		err = errs.New(errs.ErrShape, "a tensor of %v is not a scalar", a.Spec)
	default:
		err = private.Check()
	}
	if err != nil {
		return private.FailedNode(errs.In("ops.Scalar", err))
	}
	a.Data = append(make([]byte, 0, 8), a.Data...) // v may be a pointer, and may change
	return private.Constant(g, &a, private.Value(&a, 0))
}
