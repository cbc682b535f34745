//go:build !purego

package simd

// Stream copies whole cache lines to an aligned dst, past the cache. Call Fence before another thread reads them.
//
//go:noescape
func Stream(dst, src *byte, lines int)

// Fence makes the stores of Stream visible.
func Fence()

// Prefetch starts to load some cache lines of each of some rows, which start at an offset from src and need not
// exist. Offset and pitch are in bytes.
//
//go:noescape
func Prefetch(src *byte, offset, rows, lines, pitch int)

// Repeat stores a word so many times, without reading the cache lines that it overwrites.
//
//go:noescape
func Repeat(dst *byte, word uint64, count int)
