package cpu

import (
	"encoding/binary"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// grid is a block of rows in memory. Its strides are in elements.
type grid struct {
	ptr      unsafe.Pointer
	row, col int
}

func (g grid) at(row, col, size int) unsafe.Pointer {
	return unsafe.Add(g.ptr, (row*g.row+col*g.col)*size)
}

// from returns the grid that starts at one of g's elements.
func (g grid) from(row, col, size int) grid { return grid{g.at(row, col, size), g.row, g.col} }

func (g grid) transposed() grid { return grid{g.ptr, g.col, g.row} }

// bytesAt returns an address as the vector kernels take it.
func bytesAt[T any](element *T) *byte { return (*byte)(unsafe.Pointer(element)) }

// movers holds, by element size, the loops that move elements without looking at them.
var movers = [9]struct {
	copy   func(dst, src grid, rows, cols int)
	choose loop
	// pick gathers single elements, by indices that are in range.
	pick func(dst, src unsafe.Pointer, indices []int)
}{
	1: {copyGrid[uint8], choose[uint8], pick[uint8]},
	2: {copyGrid[uint16], choose[uint16], pick[uint16]},
	4: {copyGrid[uint32], choose[uint32], pick[uint32]},
	8: {copyGrid[uint64], choose[uint64], pick[uint64]},
}

func copyGrid[T word](dst, src grid, rows, cols int) {
	const fewBytes = 1024 // in a row, for which a call of copy would cost more than it gains
	const fewColumns = 5  // are copied one by one
	size := int(unsafe.Sizeof(T(0)))
	if dst.col == 1 && src.col > 1 && src.row == 1 {
		transposeGrid[T](dst, src, rows, cols)
		return
	}
	if fill := simd.Active.Fill[size]; fill != nil && dst.col == 1 && src.col == 0 && rows > 0 && cols*size >= simd.FillBytes && cols*size < longFill {
		fill((*byte)(dst.ptr), (*byte)(src.ptr), rows, cols*size, dst.row*size, src.row*size)
		return
	}
	if dst.col == 1 && dst.row == cols && src.col == 1 && src.row == 0 {
		to := unsafe.Slice((*T)(dst.ptr), rows*cols)
		repeat(to, copy(to, unsafe.Slice((*T)(src.ptr), cols)))
		return
	}
	if size == 4 && copyByMasks(dst, src, rows, cols) {
		return
	}
	if bytes := cols * size; simd.Active.Copy != nil && dst.col == 1 && src.col == 1 && rows > 0 && bytes >= simd.FillBytes && bytes <= fewBytes {
		simd.Active.Copy((*byte)(dst.ptr), (*byte)(src.ptr), rows, bytes, dst.row*size, src.row*size)
		return
	}
	if cols < fewColumns && rows > cols {
		dst, src, rows, cols = dst.transposed(), src.transposed(), cols, rows
	}
	for r := range rows {
		switch to, from := (*T)(dst.at(r, 0, size)), (*T)(src.at(r, 0, size)); {
		case dst.col != 1 || src.col > 1:
			copyStrided(to, from, cols, dst.col, src.col)
		case src.col == 1:
			copy(unsafe.Slice(to, cols), unsafe.Slice(from, cols))
		default:
			fill(unsafe.Slice(to, cols), *from)
		}
	}
}

// element returns the one that is so many after another, with no check.
func element[T any](first *T, index int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(first), index*int(unsafe.Sizeof(*first))))
}

func copyStrided[T word](dst, src *T, count, dstStep, srcStep int) {
	to, from := 0, 0
	for ; dstStep == 2 && srcStep == 1 && count >= 4; count, to, from = count-4, to+8, from+4 { // as a stride of 2 needs
		d, s := (*[7]T)(unsafe.Pointer(element(dst, to))), (*[4]T)(unsafe.Pointer(element(src, from)))
		d[0], d[2], d[4], d[6] = s[0], s[1], s[2], s[3]
	}
	for ; dstStep == 1 && count >= 4; count, to, from = count-4, to+4, from+4*srcStep {
		d := (*[4]T)(unsafe.Pointer(element(dst, to)))
		d[0], d[1], d[2], d[3] = *element(src, from), *element(src, from+srcStep), *element(src, from+2*srcStep), *element(src, from+3*srcStep)
	}
	for ; count > 0; count, to, from = count-1, to+dstStep, from+srcStep {
		*element(dst, to) = *element(src, from)
	}
}

func pick[T word](dst, src unsafe.Pointer, indices []int) {
	to, from := unsafe.Slice((*T)(dst), len(indices)), (*T)(src)
	for ; len(indices) >= 4 && len(to) >= 4; indices, to = indices[4:], to[4:] {
		to[0], to[1], to[2], to[3] = *element(from, indices[0]), *element(from, indices[1]), *element(from, indices[2]), *element(from, indices[3])
	}
	for i, index := range indices {
		to[i] = *element(from, index)
	}
}

// streamRows copies contiguous rows past the cache, so that the lines that it overwrites need not be read.
func streamRows(dst, src grid, rows, cols, size int) {
	for r := range rows {
		streamRow(dst.at(r, 0, size), src.at(r, 0, size), cols*size)
	}
	simd.Fence()
}

// streamRow needs a simd.Fence before another thread reads what it has written.
func streamRow(dst, src unsafe.Pointer, bytes int) {
	to, from := unsafe.Slice((*byte)(dst), bytes), unsafe.Slice((*byte)(src), bytes)
	head := copy(to[:min(int(-uintptr(dst)%cacheLine), bytes)], from)
	lines := (bytes - head) / cacheLine
	if lines > 0 {
		simd.Stream(&to[head], &from[head], lines)
	}
	copy(to[head+lines*cacheLine:], from[head+lines*cacheLine:])
}

// gatherFar copies from memory that is not in the cache. The processor does not foresee which short columns come next,
// but follows one that has been started.
func gatherFar(dst, src grid, rows, cols, size int) {
	const group, firstLines = 8, 4
	for c := 0; c < cols; c += group {
		if next := min(cols-c-group, group); next > 0 && src.row == 1 {
			simd.Prefetch((*byte)(src.at(0, c+group, size)), 0, next, min(firstLines, ceilDiv(rows*size, cacheLine)), src.col*size)
		}
		movers[size].copy(dst.from(0, c, size), src.from(0, c, size), rows, min(group, cols-c))
	}
}

// longFill is the bytes from which simd.Repeat makes up for its slow start.
const longFill = 4096

func fill[T word](to []T, v T) {
	if v == 0 {
		clear(to)
		return
	}
	head := to[:min(len(to), 32)]
	for i := range head {
		head[i] = v
	}
	size := int(unsafe.Sizeof(v))
	if len(to)*size < longFill {
		repeat(to, len(head))
		return
	}
	simd.Repeat(bytesAt(&to[0]), binary.NativeEndian.Uint64(unsafe.Slice(bytesAt(&to[0]), 8)), len(to)*size/8)
	copy(to[len(to)-len(head):], head)
}

// repeat fills a slice with its first elements.
func repeat[T word](to []T, first int) {
	for done := first; done < len(to); done *= 2 {
		copy(to[done:], to[:done])
	}
}

// transposeGrid copies from a source whose columns are contiguous, with the vector kernel as far as it goes.
func transposeGrid[T word](dst, src grid, rows, cols int) {
	size := int(unsafe.Sizeof(T(0)))
	kernel, chunks, c := simd.Active.Transpose[size], rows*size/simd.ChunkBytes, 0
	if kernel.Run != nil && chunks > 0 {
		for ; c+kernel.Rows <= cols; c += kernel.Rows {
			kernel.Run((*byte)(dst.at(0, c, size)), (*byte)(src.at(0, c, size)), chunks, dst.row*size, src.col*size)
		}
		if done := chunks * simd.ChunkBytes / size; done < rows {
			transposeByFours[T](dst.from(done, 0, size), src.from(done, 0, size), rows-done, c)
		}
	}
	if c < cols {
		transposeByFours[T](dst.from(0, c, size), src.from(0, c, size), rows, cols-c)
	}
}

func transposeByFours[T word](dst, src grid, rows, cols int) {
	size := int(unsafe.Sizeof(T(0)))
	column := func(c int) []T { return unsafe.Slice((*T)(src.at(0, c, size)), rows) }
	c := 0
	for ; c+4 <= cols; c += 4 {
		c0, c1, c2, c3 := column(c), column(c+1), column(c+2), column(c+3)
		for r := range c0 {
			to := (*[4]T)(dst.at(r, c, size))
			to[0], to[1], to[2], to[3] = c0[r], c1[r], c2[r], c3[r]
		}
	}
	for ; c < cols; c++ {
		for r, v := range column(c) {
			*(*T)(dst.at(r, c, size)) = v
		}
	}
}

func choose[T word](c *call) error {
	dst := dest[T](c)
	cond, condStep := source[uint8](c, 0)
	a, aStep := source[T](c, 1)
	b, bStep := source[T](c, 2)
	done := 0
	if vector := &simd.Active.Choose[unsafe.Sizeof(dst[0])]; vector.Run != nil && condStep == 1 && c.n >= vector.Lanes {
		vector.Run(bytesAt(&dst[0]), &cond[0], bytesAt(&a[0]), bytesAt(&b[0]), c.n/vector.Lanes, aStep, bStep)
		done = c.n - c.n%vector.Lanes
	}
	for i := done; i < len(dst); i++ {
		x, y := a[i*aStep], b[i*bStep]
		if cond[i*condStep] != 0 {
			y = x
		}
		dst[i] = y
	}
	return nil
}
