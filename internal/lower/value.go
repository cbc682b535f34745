package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file has the arithmetic of a script. Operands broadcast and promote as those of package ops do.

// Run applies a program.
func Run(p *expr.Program, operands ...Value) Value {
	var shape []int
	for _, v := range operands {
		shape = Must(array.Broadcast(shape, v.Shape))
	}
	r := &Pointwise{Program: p}
	for _, v := range operands {
		r.Axes = append(r.Axes, array.Aligned(v.Shape, len(shape)))
	}
	return Apply(r, array.Spec{Type: p.Type(), Shape: shape}, operands...)
}

// Map applies a function that uses all its operands.
func Map(f func(b *expr.Builder, x []expr.Value) expr.Value, operands ...Value) Value {
	var b expr.Builder
	x := make([]expr.Value, len(operands))
	for i, v := range operands {
		x[i] = b.Input(i, v.Operand())
	}
	p, _ := b.Finish(f(&b, x))
	return Run(p, operands...)
}

// Do applies a row of the op table to v and the rest.
func (v Value) Do(row string, rest ...Value) Value {
	return Map(func(b *expr.Builder, x []expr.Value) expr.Value { return Must(b.Apply(expr.Lookup(row), x...)) }, append([]Value{v}, rest...)...)
}

// Add is v + w.
func (v Value) Add(w Value) Value { return v.Do("add", w) }

// Sub is v - w.
func (v Value) Sub(w Value) Value { return v.Do("sub", w) }

// Mul is v × w.
func (v Value) Mul(w Value) Value { return v.Do("mul", w) }

// Div is v / w.
func (v Value) Div(w Value) Value { return v.Do("div", w) }

// Plus is v + n.
func (v Value) Plus(n int) Value { return v.Add(v.Num(float64(n))) }

// Times is v × n.
func (v Value) Times(n int) Value { return v.Mul(v.Num(float64(n))) }

// Over is v / n, for floats.
func (v Value) Over(n int) Value { return v.Div(v.Num(float64(n))) }

// Pick is x where v is true or not zero, and y elsewhere.
func (v Value) Pick(x, y Value) Value {
	return Map(func(b *expr.Builder, x []expr.Value) expr.Value { return b.Select(x[0], x[1], x[2]) }, v, x, y)
}

// If returns v, but fails the run with errs.ErrRange where some bools are false.
func (v Value) If(holds Value) Value {
	return Map(func(_ *expr.Builder, x []expr.Value) expr.Value { return x[0].If(x[1]) }, v, holds)
}

// Within reports whether v is from 0 up to a bound.
func (v Value) Within(bound int) Value {
	return v.Do("gte", v.Num(0)).Do("and", v.Do("lt", v.Num(float64(bound))))
}

// Root is the p-th root of a norm's sum. Its gradient at 0 is 0.
func (v Value) Root(p float64) Value { return Run(RootOfNorm(v.Type, p), v) }

// Cast converts v as expr.Conversion does.
func (v Value) Cast(to dtype.Type) Value {
	if v.Type == to {
		return v
	}
	return Run(expr.Conversion(v.Type, to), v)
}

// Narrowed converts bools or integers to an integer type, and fails the run where one does not fit.
func (v Value) Narrowed(to dtype.Type) Value {
	if dtype.Join(v.Type, to) == to {
		return v.Cast(to)
	}
	return Run(expr.Narrowing(v.Type, to), v)
}

// Widen gives 16-bit floats in float32, and bools and integers in int64.
func (v Value) Widen() Value { return v.Cast(widened(v.Type)) }

func widened(t dtype.Type) dtype.Type {
	if t.IsFloat() {
		return t.Work()
	}
	return dtype.Int64
}

// number takes nothing, and gives a scalar of a widened type.
type number struct {
	gradientless
	float   float64
	integer int64
}

func (r number) lower(b *prim.Builder, op *Op, _ []prim.View) prim.View {
	if op.Out.Type.IsFloat() {
		return b.Number(op.Out.Type, r.float)
	}
	return b.Integer(r.integer)
}

func (s *script) number(t dtype.Type, f float64) Value {
	if !t.IsFloat() {
		return s.apply(number{integer: int64(f)}, array.Spec{Type: dtype.Int64})
	}
	return s.apply(number{float: f}, array.Spec{Type: t.Work()})
}

// Num returns a scalar of v's widened type.
func (v Value) Num(f float64) Value { return v.script.number(v.Type, f) }

// Float returns a scalar of float64.
func (v Value) Float(f float64) Value { return v.script.number(dtype.Float64, f) }

// Int returns a scalar of int64.
func (v Value) Int(n int) Value { return v.Int64(int64(n)) }

// Int64 is Int for any such number.
func (v Value) Int64(n int64) Value {
	return v.script.apply(number{integer: n}, array.Spec{Type: dtype.Int64})
}

// Truth returns a scalar bool.
func (v Value) Truth(holds bool) Value { return v.Int(map[bool]int{true: 1}[holds]).Cast(dtype.Bool) }

// Filled returns a number in v's type and shape.
func (v Value) Filled(f float64) Value { return v.Num(f).Cast(v.Type).Expand(v.Shape...) }

type positions struct{ gradientless }

func (positions) lower(b *prim.Builder, op *Op, _ []prim.View) prim.View {
	return b.Positions(op.Out.Count(), op.Out.Type)
}

// Positions returns a vector of 0, 1 and so on, in a widened type.
func (v Value) Positions(count int, t dtype.Type) Value {
	return v.script.apply(positions{}, array.Spec{Type: t, Shape: []int{count}})
}

// Index returns the int64 index along one of v's axes, in a shape that broadcasts to v's.
func (v Value) Index(axis int) Value {
	return v.Positions(v.Shape[axis], dtype.Int64).Reshape(append([]int{v.Shape[axis]}, slices.Repeat([]int{1}, len(v.Shape)-1-axis)...)...)
}

// detached gives its operand, but passes no gradient on.
type detached struct{ gradientless }

func (detached) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return in[0] }

// Detach returns v as a value that passes no gradient on.
func (v Value) Detach() Value { return Apply(detached{}, v.Spec, v) }

// standIn gives its first operand, and passes the gradient on to its second.
type standIn struct{}

func (standIn) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return in[0] }

func (standIn) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return nil
	}
	return &Chain{Reads: []int{op.resultGradient()}}
}

// WithGradientOf returns v with the gradient of an equal value, which is costlier, and is computed only as far as that needs it.
func (v Value) WithGradientOf(equal Value) Value { return Apply(standIn{}, v.Spec, v, equal) }

// Uniform returns floats of a widened type from 0 up to 1, if v is the operand of a prim.Uniform.
func (v Value) Uniform(t dtype.Type, shape ...int) Value {
	return Apply(Random{Which: Uniform, B: 1}, array.Spec{Type: t, Shape: shape}, v)
}

type wholeNumbers struct {
	gradientless
	prim.Uniform
}

func (r wholeNumbers) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return b.Call(r.Uniform, in, op.Out)[0]
}

// WholeNumbers is Uniform for int64 from low up to high.
func (v Value) WholeNumbers(low, high int64, shape ...int) Value {
	return Apply(wholeNumbers{Uniform: prim.Uniform{Low: low, Span: uint64(high - low)}}, array.Spec{Type: dtype.Int64, Shape: shape}, v)
}

// MatMul multiplies stacks of matrices, each of which may be stored transposed.
func MatMul(a, b Value, transA, transB bool) Value {
	m, k := Stored(a.Shape[1], a.Shape[2], transA)
	_, n := Stored(b.Shape[1], b.Shape[2], transB)
	return Apply(Product{a.Shape[0], m, n, k, transA, transB}, array.Spec{Type: a.Type, Shape: []int{a.Shape[0], m, n}}, a, b)
}
