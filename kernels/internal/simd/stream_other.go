//go:build purego || !amd64

package simd

import (
	"encoding/binary"
	"unsafe"
)

// Stream copies whole cache lines.
func Stream(dst, src *byte, lines int) {
	copy(unsafe.Slice(dst, lines*StreamAlign), unsafe.Slice(src, lines*StreamAlign))
}

// Fence has nothing to do.
func Fence() {}

// Prefetch leaves that to the processor.
func Prefetch(*byte, int, int, int, int) {}

// Repeat stores a word so many times.
func Repeat(dst *byte, word uint64, count int) {
	for to := unsafe.Slice(dst, 8*count); len(to) > 0; to = to[8:] {
		binary.NativeEndian.PutUint64(to, word)
	}
}
