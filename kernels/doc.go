// Package kernels says which CPU kernels are in use. Its folders hold the arithmetic: cpu runs the primitives, cuda
// writes them as CUDA kernels, and gen generates the assembly. None imports Gorgonia's graph.
package kernels

import "github.com/gorgems/gorgems/kernels/internal/simd"

//go:generate go run -C gen .

// InstructionSet names the CPU kernels in use: "avx512", "avx2", "neon" or "portable".
func InstructionSet() string { return simd.Active.Name }

// Check returns the error in GORGEMS_ISA, if there is one.
func Check() error { return simd.Misnamed }
