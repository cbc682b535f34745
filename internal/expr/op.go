// Package expr is the op table, and the typed programs that are built from its rows. A single op, a fused region,
// a user's function and a gradient are all programs, and both devices run nothing else.
package expr

import (
	"slices"

	"github.com/gorgems/gorgems/internal/scalar"
)

// Op is a row of the op table.
type Op struct {
	Name string
	// Builtin is how Gorgonia prints the built-in op that this row replaces, if there is one.
	Builtin string
	// Go computes one element. An op with no integer function takes bools and integers to float32.
	Go Functions
	// CUDA is the same in C++, on a and b of type T, with m for division and roots (see kernels/cuda/prelude.cuh).
	// CUDAInt overrides it for integers; in a division it has their truncated quotient q too.
	CUDA, CUDAInt string
	// CUDAFast, if set, is for float32 in a program that is Approximated. It may be a few ulp off, and flush subnormals.
	CUDAFast string
	// Written stands for Go and CUDA in a row that is written in other rows.
	Written *Written
	// Takes needs setting only where Go does not tell it.
	Takes Domain
	// Deriv is nil if no gradient reaches the operands.
	Deriv Deriv
	// Last marks a derivative whose own we lack.
	Last bool

	alone *Defined
}

// Deriv returns the gradients of the operands x from the gradient g of the result y. One that has none may be left out, or zero.
type Deriv func(g, y Value, x []Value) []Value

// Written is an op as a formula. It stays one instruction, with a gradient of its own, until its program is Expanded.
type Written struct {
	Operands int
	Compares bool
	As       func(x []Value) Value
}

// Domain is the types that an op works in.
type Domain uint8

// The domains.
const (
	Floats     Domain = iota // and it takes bools and integers to float32
	Numbers                  // floats and integers
	Everything               // bools too
	Bits                     // bools and integers
	Integers
)

// domain returns the op's.
func (op *Op) domain() Domain {
	if f := op.Go.Int; op.Takes == Floats && (f.Unary != nil || f.Binary != nil || f.Compare != nil || op.Go.Divide != nil) {
		return Numbers
	}
	return op.Takes
}

// Functions are an op's scalar functions, by the type that it works in.
type Functions struct {
	Float32 Function[float32]
	Float64 Function[float64]
	Int     Function[int64]
	// Divide is an integer division, as a function of a, b and their truncated quotient. A zero b is an error.
	Divide func(a, b, q int64) int64
}

// Function has at most one of its fields set.
type Function[T scalar.Number] struct {
	Unary   func(a T) T
	Binary  func(a, b T) T
	Compare func(a, b T) bool
}

// Arity returns the number of operands.
func (op *Op) Arity() int {
	switch {
	case op.Written != nil:
		return op.Written.Operands
	case op.Go.Float64.Unary != nil:
		return 1
	}
	return 2
}

// Compares reports whether the op's result is a truth value.
func (op *Op) Compares() bool {
	return op.Go.Float64.Compare != nil || op.Written != nil && op.Written.Compares
}

// table is set in init, because derivatives refer to other rows.
var (
	table  []*Op
	byName = map[string]*Op{}
)

func init() {
	table = slices.Concat(rows(), functionRows(), logicRows(), writtenRows())
	for _, op := range table {
		byName[op.Name], op.alone = op, rowAlone(op)
	}
}

// Ops returns the op table.
func Ops() []*Op { return table }

// Lookup returns the row of the given name, or nil.
func Lookup(name string) *Op { return byName[name] }

func unary(f32 func(float32) float32, f64 func(float64) float64, i func(int64) int64) (f Functions) {
	f.Float32.Unary, f.Float64.Unary, f.Int.Unary = f32, f64, i
	return f
}

// viaFloat64 is a unary op whose float32 form rounds the float64 result.
func viaFloat64(f func(float64) float64) Functions {
	return unary(func(a float32) float32 { return float32(f(float64(a))) }, f, nil)
}

func binary(f32 func(a, b float32) float32, f64 func(a, b float64) float64, i func(a, b int64) int64) (f Functions) {
	f.Float32.Binary, f.Float64.Binary, f.Int.Binary = f32, f64, i
	return f
}

func division(f32 func(a, b float32) float32, f64 func(a, b float64) float64, i func(a, b, q int64) int64) Functions {
	f := binary(f32, f64, nil)
	f.Divide = i
	return f
}

func comparison(f32 func(a, b float32) bool, f64 func(a, b float64) bool, i func(a, b int64) bool) (f Functions) {
	f.Float32.Compare, f.Float64.Compare, f.Int.Compare = f32, f64, i
	return f
}

// bitwise is an op of integers alone.
func bitwise(i func(a, b int64) int64) Functions { return binary(nil, nil, i) }

// partials makes a binary op's Deriv.
func partials(f func(g, y, a, b Value) (da, db Value)) Deriv {
	return func(g, y Value, x []Value) []Value {
		da, db := f(g, y, x[0], x[1])
		return []Value{da, db}
	}
}

// slope makes a unary op's Deriv from dy/da.
func slope(f func(y, a Value) Value) Deriv {
	return func(g, y Value, x []Value) []Value { return []Value{f(y, x[0]).Mul(g)} }
}

// inverseSlope makes a unary op's Deriv from da/dy.
func inverseSlope(f func(y, a Value) Value) Deriv {
	return func(g, y Value, x []Value) []Value { return []Value{g.Div(f(y, x[0]))} }
}

func zeroDeriv(g, _ Value, x []Value) []Value { return slices.Repeat([]Value{g.Num(0)}, len(x)) }
