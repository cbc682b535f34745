package node

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gpu"
	"github.com/gorgems/gorgems/kernels"
)

// Name is what an op is called: Label in a graph, and Errors at the start of its errors.
type Name struct{ Label, Errors string }

func newOp(name Name, b body, out array.Spec, in ...array.Spec) *Op {
	return &Op{label: name.Label, body: b, in: in, out: out, traits: gpu.Traits{Name: name.Errors}}
}

// Pointwise runs a program on every element, and reads each operand by its Axes.
type Pointwise struct {
	Program *expr.Program
	Axes    []array.Axes
	cpu     *kernels.CPU
}

// NewPointwise returns the op that runs p over a shape.
func NewPointwise(name Name, p *expr.Program, shape []int, in []array.Spec, axes []array.Axes) *Op {
	return newOp(name, &Pointwise{Program: p, Axes: axes, cpu: kernels.ForCPU(p)}, array.Spec{Type: p.Type(), Shape: shape}, in...)
}

// AsPointwise returns the body of a pointwise op of ours, or nil.
func AsPointwise(op G.Op) *Pointwise {
	if op, ok := op.(*Op); ok {
		b, _ := op.body.(*Pointwise)
		return b
	}
	return nil
}

func (b *Pointwise) String() string         { return fmt.Sprint(b.Program, b.Axes) }
func (b *Pointwise) differentiable() []bool { return b.Program.Differentiable() }

func (b *Pointwise) compute(dst *array.Array, operands []array.Array) error {
	inPlace := dst.Overlaps(&operands[0])
	for i := range operands {
		operands[i] = operands[i].Along(b.Axes[i], dst.Shape)
	}
	if inPlace {
		return b.cpu.Update(dst, operands)
	}
	return b.cpu.Run(dst, operands)
}

// zeros reads only its operand's data order.
type zeros struct {
	rowMajor bool
}

// NewZeros returns the op that gives zeros. Unless rowMajor is set they have the data order of the operand.
func NewZeros(name Name, out, like array.Spec, rowMajor bool) *Op {
	op := newOp(name, &zeros{rowMajor: rowMajor}, out, like)
	op.traits.ShapeOnly = true
	return op
}

func (b *zeros) String() string          { return fmt.Sprint("zeros ", b.rowMajor) }
func (b *zeros) differentiable() []bool  { return []bool{false} }
func (b *zeros) gradient(*Op, int) chain { return chain{} }

func (b *zeros) compute(dst *array.Array, _ []array.Array) error { return kernels.Zero(dst) }

// order returns the data order of the result, given the first operand.
func (op *Op) order(first G.Value) tensor.DataOrder {
	if b, ok := op.body.(*zeros); ok && !b.rowMajor {
		if t, ok := first.(interface{ DataOrder() tensor.DataOrder }); ok {
			return t.DataOrder() & tensor.ColMajor
		}
	}
	return 0
}

// view copies its operand's elements in row-major order.
type view struct {
	float bool
}

// NewView returns the op that gives its operand a shape of as many elements.
func NewView(name Name, in array.Spec, shape []int) *Op {
	return newOp(name, &view{float: in.Type.IsFloat()}, array.Spec{Type: in.Type, Shape: shape}, in)
}

func (b *view) String() string         { return "view" }
func (b *view) differentiable() []bool { return []bool{b.float} }

func (b *view) compute(dst *array.Array, operands []array.Array) error {
	shaped := array.Over(operands[0].Spec, dst.Data)
	return kernels.Copy(&shaped, &operands[0])
}

// sum adds along some axes.
type sum struct {
	summed []bool
	passes []kernels.Reduction
}

// CanSum reports whether NewSum takes an operand.
func CanSum(in array.Spec) bool { return in.Type >= dtype.Float32 && in.Count() > 0 }

// NewSum returns the op that sums along the marked axes. The shape is the other axes', give or take sizes of 1.
func NewSum(name Name, in array.Spec, summed []bool, shape []int) *Op {
	b := &sum{summed: slices.Clone(summed), passes: kernels.Reductions(in.Shape, summed)}
	return newOp(name, b, array.Spec{Type: in.Type, Shape: shape}, in)
}

// Remaining returns a shape with 1 in place of each summed axis.
func Remaining(shape []int, summed []bool) []int {
	rest := slices.Clone(shape)
	for i := range rest {
		if summed[i] {
			rest[i] = 1
		}
	}
	return rest
}

func (b *sum) String() string         { return fmt.Sprint("sum ", b.summed) }
func (b *sum) differentiable() []bool { return []bool{true} }

func (b *sum) compute(dst *array.Array, operands []array.Array) error {
	src, err := kernels.Pack(&operands[0])
	if err != nil {
		return err
	}
	return kernels.Sum(dst, &src, b.passes)
}
