package cpu

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// multiplyByDots is for a row vector and a matrix whose columns are contiguous. It takes columns that lie far apart, so
// that each of the kernel's reads goes on through the memory from one call to the next.
func multiplyByDots[T scalar.Float](b *productBlock) {
	const layer = 16 * depthBlock // bounds the length of each operand's sum
	x, results := unsafe.Slice((*T)(b.a.ptr), b.depth), unsafe.Slice((*T)(b.c.ptr), b.cols)
	sums := room[T](&b.worker.edge, simd.DotRows*(b.Lanes+1))
	totals := sums[simd.DotRows*b.Lanes:]
	dots, size, whole := b.Dots, b.sizeInB(), b.depth/b.Lanes*b.Lanes
	if b.bfloat16 {
		dots = b.BFloat16Dots
	}
	take := func(col, count, apart int) {
		for first := 0; first < whole; first += layer {
			dots(bytesAt(&sums[0]), (*byte)(b.b.at(first, col, size)), bytesAt(&x[first]), min(layer, whole-first)/b.Lanes, apart*b.b.col*size)
			sumRuns[T](b.worker, column(totals), grid{unsafe.Pointer(&sums[0]), b.Lanes, 1}, count, b.Lanes)
			for i, total := range totals[:count] {
				results[col+i*apart] += total
			}
		}
	}
	clear(results)
	apart := b.cols / simd.DotRows
	for col := range apart {
		take(col, simd.DotRows, apart)
	}
	for col := apart * simd.DotRows; col < b.cols; col++ {
		take(col, 1, 0)
	}
	for term := whole; term < b.depth; term++ {
		for col := range results {
			if weight := b.b.at(term, col, size); b.bfloat16 {
				results[col] += T(x[term] * T(math.Float32frombits(uint32(*(*uint16)(weight))<<16)))
			} else {
				results[col] += T(x[term] * *(*T)(weight))
			}
		}
	}
}

func (p *product) sizeInB() int {
	if p.bfloat16 {
		return 2
	}
	return p.size
}

func (p *product) isByDots() bool {
	return p.bfloat16 || p.m == 1 && p.panels == nil && !p.inOrder && p.b.row == 1 && p.a.col == 1
}
