package expr

import (
	"math"

	"github.com/gorgems/gorgems/internal/dtype"
)

// These methods spell formulas, such as derivatives and update rules. They promote nothing: the operands all have one
// type, which is not a 16-bit float.

// Do applies the named row of the op table to v and the rest.
func (v Value) Do(name string, rest ...Value) Value {
	return v.b.call(Lookup(name), append([]Value{v}, rest...)...)
}

// Add is v + w.
func (v Value) Add(w Value) Value { return v.Do("add", w) }

// Sub is v - w.
func (v Value) Sub(w Value) Value { return v.Do("sub", w) }

// Mul is v × w.
func (v Value) Mul(w Value) Value { return v.Do("mul", w) }

// Div is v / w.
func (v Value) Div(w Value) Value { return v.Do("div", w) }

// Neg is -v.
func (v Value) Neg() Value { return v.Do("neg") }

// Num returns a constant of v's type.
func (v Value) Num(f float64) Value {
	if !v.Type.IsFloat() {
		return v.b.Const(v.Operand, uint64(int64(f)))
	}
	return v.b.Cast(v.b.Const(dtype.Operand{Type: dtype.Float64, Strength: v.Strength}, math.Float64bits(f)), v.Type)
}

// Equals is 1 where v equals w, and 0 elsewhere.
func (v Value) Equals(w Value) Value { return v.b.Cast(v.Do("eq", w), v.Type) }

// Below is 1 where v is less than w, and 0 elsewhere.
func (v Value) Below(w Value) Value { return v.b.Cast(v.Do("lt", w), v.Type) }

// ZeroIf is 0 where cond is not, and v elsewhere. Unlike a product with a mask, it also clears an infinity.
func (v Value) ZeroIf(cond Value) Value { return v.b.Cast(cond, v.Type).Do("zero_if", v) }

// Pick is x where v holds, and y elsewhere.
func (v Value) Pick(x, y Value) Value { return v.b.Select(v, x, y) }

// If returns v, and fails where a bool is false.
func (v Value) If(holds Value) Value {
	return v.b.emit(Instr{Kind: Require, Type: v.Type}, v.Strength, holds, v)
}

// To converts v as Conversion does.
func (v Value) To(t dtype.Type) Value {
	if t.Holds(v.Type) {
		return v.b.Cast(v, t)
	}
	if v = v.b.Cast(v, v.Type.Work()); t == dtype.Bool {
		return v.Do("ne", v.Num(0))
	}
	return v.b.emit(Instr{Kind: Narrow, Type: t}, v.Strength, v)
}

// Formula returns the program of f on operands of one type. The program's operands are those that f uses, and used
// gives the index of each. It computes 16-bit floats in float32, and rounds each result once.
func Formula(t dtype.Type, operands int, f func(x []Value) []Value) (p *Program, used []int) {
	var b Builder
	x := make([]Value, operands)
	for i := range x {
		x[i] = b.Input(i, dtype.Operand{Type: t, Strength: dtype.Tensor})
	}
	results := f(b.widened(x))
	for i := 0; t.IsHalf() && i < len(results); i++ {
		results[i] = b.Cast(results[i], t)
	}
	return b.Finish(results...)
}

// widened puts each 16-bit float in float32.
func (b *Builder) widened(values []Value) []Value {
	for i, v := range values {
		if v.Type.IsHalf() {
			values[i] = b.Cast(v, dtype.Float32)
		}
	}
	return values
}
