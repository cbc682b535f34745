// Package kernels does the arithmetic: it runs the op table's programs on the CPU, and turns them into CUDA kernels.
//
// It imports neither Gorgonia nor the CUDA driver, so every CUDA kernel compiles on a machine with no GPU.
// Programs have no need to import it, except for [InstructionSet]: its other functions take the module's internal
// types, and are no part of the public API.
package kernels

import "github.com/gorgems/gorgems/kernels/internal/simd"

//go:generate go run -C gen .

// InstructionSet names the CPU kernels in use: "avx512", "avx2", "neon" or "portable".
func InstructionSet() string { return simd.Active.Name }
