package ops

import (
	"slices"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/option"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// construction is one call of a constructor whose operands have been checked. It adds no node before all else is checked too.
type construction struct {
	name  lower.Name
	graph *G.ExprGraph
}

// construct calls build for a constructor of some name, whose nodes get a label. Those of the optional operands may be nil.
func construct[T any](name, label string, operands, optional G.Nodes, build func(construction) (T, error)) (result T, err error) {
	all := slices.Concat(operands, slices.DeleteFunc(optional, func(n *G.Node) bool { return n == nil }))
	if _, err = vm.Check(all...); err == nil {
		result, err = build(construction{lower.Name{Label: label, Errors: "ops." + name}, vm.GraphOf(all...)})
	}
	return result, errs.In("ops."+name, err)
}

// configured applies options to their defaults.
func configured[S any, O ~func(*S)](settings S, opts []O) (S, error) {
	err := option.Apply(&settings, opts)
	return settings, err
}

// particular names the options that were given, of those that only some of a type's constructors take.
type particular []string

func (given particular) only(allowed []string) error {
	for _, name := range given {
		if !slices.Contains(allowed, name) {
			return errs.New(errs.ErrArgument, "it does not take ops.%s", name)
		}
	}
	return nil
}

// specOf is for a node that has been checked, or that a construction has added.
func specOf(n *G.Node) array.Spec {
	s, _ := private.Spec(n)
	return s
}

func (c construction) op(r lower.Rule, out array.Spec, operands ...*G.Node) *lower.Op {
	op := &lower.Op{Name: c.name, Rule: r, Out: out.Clone()}
	for _, n := range operands {
		op.In = append(op.In, specOf(n))
	}
	return op
}

// add returns a node that has the type of its first operand.
func (c construction) add(r lower.Rule, shape []int, operands ...*G.Node) *G.Node {
	return vm.Add(vm.New(c.op(r, array.Spec{Type: specOf(operands[0]).Type, Shape: shape}, operands...)), operands...)
}

func (c construction) reshape(x *G.Node, shape ...int) *G.Node {
	if slices.Equal(specOf(x).Shape, shape) {
		return x
	}
	return c.add(lower.Reshape{}, shape, x)
}

// pointwise runs a program on operands that broadcast to the first.
func (c construction) pointwise(p *expr.Program, operands ...*G.Node) *G.Node {
	in := c.op(nil, array.Spec{}, operands...).In
	op, _ := broadcasting(c.name, p, in)
	return vm.Add(op, operands...)
}

// binary applies a row of the op table to two operands of one type.
func (c construction) binary(row string, x, y *G.Node) *G.Node {
	p, _ := expr.Formula(specOf(x).Type, 2, func(v []expr.Value) []expr.Value { return []expr.Value{v[0].Do(row, v[1])} })
	return c.pointwise(p, x, y)
}

func (c construction) cast(x *G.Node, to dtype.Type) *G.Node {
	if from := specOf(x).Type; from != to {
		return c.pointwise(expr.Conversion(from, to), x)
	}
	return x
}

// beside gives floats the type of those that they are used with, unless they have that one's working type.
func (c construction) beside(x *G.Node, t dtype.Type) *G.Node {
	if own := specOf(x).Type; !own.IsFloat() || own == t.Work() {
		return x
	}
	return c.cast(x, t)
}

// expand broadcasts x to a shape.
func (c construction) expand(x *G.Node, shape ...int) *G.Node {
	s := specOf(x)
	if s.Count() == array.Count(shape) {
		return c.reshape(x, shape...)
	}
	return vm.Add(vm.New(lower.NewConversion(c.name, s, array.Spec{Type: s.Type, Shape: shape}, array.Aligned(s.Shape, len(shape)))), x)
}

func (c construction) permute(x *G.Node, order ...int) *G.Node {
	s := specOf(x)
	to, axes := prim.Whole(0, s).Permuted(order...).Spec, array.Axes(order).Through(array.Aligned(s.Shape, len(order)))
	return vm.Add(vm.New(lower.NewConversion(c.name, s, to, axes)), x)
}

// orNumber returns an optional operand, or else the scalar that stands for it.
func (c construction) orNumber(n *G.Node, t dtype.Type, number float64) *G.Node {
	switch {
	case n != nil:
		return c.beside(n, t)
	case t == dtype.Float64:
		return Scalar(c.graph, number)
	}
	return Scalar(c.graph, float32(number))
}

// table returns a constant vector of a type that holds the values.
func table[T int | float64](c construction, values []T, t dtype.Type) *G.Node {
	from := dtype.Float64
	if T(1)/2 == 0 {
		from = dtype.Int
	}
	given := array.Over(array.Spec{Type: from, Shape: []int{len(values)}}, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*from.Size()))
	converted, _ := cpu.Convert(&given, t) // which is no larger
	return private.Table(c.graph, &converted)
}

// sameFloats refuses operands that are not floats of one type. It passes over nil.
func sameFloats(first *G.Node, others ...*G.Node) error {
	for _, n := range others {
		if n != nil && specOf(n).Type != specOf(first).Type {
			return errs.New(errs.ErrDtype, "%v and %v differ in dtype: use ops.Cast", specOf(first), specOf(n))
		}
	}
	return lower.Floats(specOf(first))
}

// floatsOfShape checks an operand that may be nil.
func floatsOfShape(what string, n *G.Node, shape ...int) error {
	switch {
	case n == nil:
		return nil
	case !slices.Equal(specOf(n).Shape, shape):
		return errs.New(errs.ErrShape, "%s must have the shape %v, not %v", what, tensor.Shape(shape), tensor.Shape(specOf(n).Shape))
	}
	return errs.In(what, lower.Floats(specOf(n)))
}

func integers(what string, n *G.Node) error {
	if t := specOf(n).Type; !t.IsInt() {
		return errs.New(errs.ErrDtype, "%s must be integers, not %v", what, t)
	}
	return nil
}

// share refuses a number that is not from 0 to 1.
func share(what string, f float64) error {
	if !(f >= 0 && f <= 1) {
		return errs.New(errs.ErrArgument, "%s is %v, but must be from 0 to 1", what, f)
	}
	return nil
}
