// Package cuda writes primitives as CUDA kernels, from the templates in this folder, and plans their launches. It needs
// none of NVIDIA's libraries. It takes the module's internal types, and is no part of the public API.
package cuda

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// gcd is for a power of two.
func gcd(n, power int) int { return min(n&-n, power) }
