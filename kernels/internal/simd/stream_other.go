//go:build purego || !amd64

package simd

import "unsafe"

// Stream copies whole cache lines.
func Stream(dst, src *byte, lines int) {
	copy(unsafe.Slice(dst, lines*StreamAlign), unsafe.Slice(src, lines*StreamAlign))
}

// Fence has nothing to do.
func Fence() {}

// Prefetch leaves that to the processor.
func Prefetch(*byte, int, int, int, int) {}
