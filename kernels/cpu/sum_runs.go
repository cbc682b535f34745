package cpu

import (
	"math/bits"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// plainRun is how many elements are summed without halving.
const plainRun = 256

// sumRun sets the order of additions: that within each plain run, and then neighbouring sums in pairs.
func sumRun[T number](x []T) T {
	if len(x) > plainRun {
		half := 1 << (bits.Len(uint(len(x)-1)) - 1)
		return sumRun(x[:half]) + sumRun(x[half:])
	}
	var s [simd.SumLanes]T
	for ; len(x) >= len(s); x = x[len(s):] {
		for i, v := range x[:len(s)] {
			s[i] += v
		}
	}
	var tail T
	for _, v := range x {
		tail += v
	}
	quarter := func(i int) T { return s[i] + s[i+8] + (s[i+4] + s[i+12]) }
	return quarter(0) + quarter(2) + (quarter(1) + quarter(3)) + tail
}

// sumRuns is sumRun for each of some contiguous rows.
func sumRuns[T number](w *worker, dst, src grid, rows, length int) {
	size := int(unsafe.Sizeof(T(0)))
	vector := simd.Active.Sums[size]
	switch isFloat := T(1)/2 != 0; {
	case !isFloat || vector == nil:
		for row := range rows {
			*(*T)(dst.at(row, 0, size)) = sumRun(rowOf[T](src, row, length))
		}
	case length <= plainRun:
		vector((*byte)(dst.ptr), (*byte)(src.ptr), rows, length, dst.row*size, src.row*size)
	default:
		sumLongRuns[T](w, vector, dst, src, rows, length)
	}
}

func sumLongRuns[T number](w *worker, vector simd.Sums, dst, src grid, rows, length int) {
	size, runs, whole := int(unsafe.Sizeof(T(0))), ceilDiv(length, plainRun), length/plainRun
	sums, together := room[T](&w.runSums, rows*runs), 1
	if whole == runs && src.row == length {
		together = rows
	}
	for row := 0; row < rows; row += together {
		vector(bytesAt(&sums[row*runs]), (*byte)(src.at(row, 0, size)), together*whole, plainRun, size, plainRun*size)
		if whole < runs {
			vector(bytesAt(&sums[row*runs+whole]), (*byte)(src.at(row, whole*plainRun, size)), 1, length%plainRun, 0, 0)
		}
	}
	for row := range rows {
		*(*T)(dst.at(row, 0, size)) = addInPairs(sums[row*runs:][:runs])
	}
}

// addInPairs overwrites the sums.
func addInPairs[T number](sums []T) T {
	for len(sums) > 4 {
		left := 0
		for rest := sums; len(rest) > 0; rest, left = rest[min(len(rest), 4):], left+1 {
			sums[left] = addFew(rest)
		}
		sums = sums[:left]
	}
	return addFew(sums)
}

// addFew adds up to four.
func addFew[T number](x []T) T {
	switch len(x) {
	case 1:
		return x[0]
	case 2:
		return x[0] + x[1]
	case 3:
		return x[0] + x[1] + x[2]
	}
	return x[0] + x[1] + (x[2] + x[3])
}
