//go:build (amd64 || arm64) && !purego

package simd

// Pause tells the processor that this is a spin, which leaves the core to its other thread for some nanoseconds.
func Pause()
