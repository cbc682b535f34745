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
	// Deriv returns the gradients of a and b from the gradient g of the result y. It is nil if there are none.
	Deriv func(g, y, a, b Value) (da, db Value)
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
	if op.Go.Float64.Unary != nil {
		return 1
	}
	return 2
}

// Compares reports whether the op's result is a truth value.
func (op *Op) Compares() bool { return op.Go.Float64.Compare != nil }

// TakesInts reports whether the op works on integers as they are.
func (op *Op) TakesInts() bool {
	f := op.Go.Int
	return f.Unary != nil || f.Binary != nil || f.Compare != nil || op.Go.Divide != nil
}

// table is set in init, because derivatives refer to other rows.
var table []*Op

func init() { table = rows() }

// Ops returns the op table.
func Ops() []*Op { return table }

// Lookup returns the row of the given name, or nil.
func Lookup(name string) *Op {
	if i := slices.IndexFunc(table, func(op *Op) bool { return op.Name == name }); i >= 0 {
		return table[i]
	}
	return nil
}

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
