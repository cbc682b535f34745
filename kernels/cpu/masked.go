package cpu

import "github.com/gorgems/gorgems/kernels/internal/simd"

// maskedCopies is indexed by the steps along a row of the destination and of the source, less one.
var maskedCopies = [2][2]simd.MaskedCopy{{newMaskedCopy(1, 1), newMaskedCopy(1, 2)}, {newMaskedCopy(2, 1), newMaskedCopy(2, 2)}}

func newMaskedCopy(dstStep, srcStep int) (m simd.MaskedCopy) {
	count := simd.MaskLanes / max(dstStep, srcStep)
	m.DstBytes, m.SrcBytes = 4*count*dstStep, 4*count*srcStep
	for i := range count {
		m.Lanes[i*dstStep] = int32(i * srcStep)
		m.DstMask |= 1 << (i * dstStep)
		m.SrcMask |= 1 << (i * srcStep)
	}
	return m
}

// copyByMasks is copyGrid for elements of four bytes, in short rows or with a stride of 2. It reports whether it could.
func copyByMasks(dst, src grid, rows, cols int) bool {
	vector := simd.Active.Products[4].CopyByMasks
	if vector == nil || uint(dst.col-1) > 1 || uint(src.col-1) > 1 || rows < 1 || cols < 1 || dst.col+src.col == 2 && cols >= 2*simd.MaskLanes {
		return false
	}
	m, each := &maskedCopies[dst.col-1][src.col-1], simd.MaskLanes/max(dst.col, src.col)
	last := (cols-1)&(each-1) + 1
	vector((*byte)(dst.ptr), (*byte)(src.ptr), bytesAt(m), rows, (cols-last)*max(dst.col, src.col)/simd.MaskLanes, 4*dst.row, 4*src.row,
		m.DstMask&(1<<(last*dst.col)-1), m.SrcMask&(1<<(last*src.col)-1))
	return true
}
