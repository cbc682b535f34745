// Package cpu does the arithmetic of the primitives on host memory, in Go and in assembly, on as many threads as the work
// is worth. It takes the module's internal types, and is no part of the public API.
package cpu
