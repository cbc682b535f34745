// Package kernels does the arithmetic: it runs the primitives on the CPU, and writes them as CUDA kernels.
//
// It imports neither Gorgonia nor any of NVIDIA's libraries.
// Programs have no need to import it, except for [InstructionSet]: its other functions take the module's internal
// types, and are no part of the public API.
package kernels

import "github.com/gorgems/gorgems/kernels/internal/simd"

//go:generate go run -C gen .

// InstructionSet names the CPU kernels in use: "avx512", "avx2", "neon" or "portable".
func InstructionSet() string { return simd.Active.Name }

// Check returns the error in GORGEMS_ISA, if there is one.
func Check() error { return simd.Misnamed }
