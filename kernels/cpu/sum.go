package cpu

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Sum writes the sums of src to dst. Both are packed, not empty, and hold numbers other than the 16-bit floats.
// The order of additions is pairwise and depends on the shape alone, never on threads or the instruction set.
func Sum(th *Threads, dst, src *array.Array, r prim.Extents) error {
	return sumPasses[src.Type](th, dst, src, r)
}

var sumPasses = [dtype.Count]func(th *Threads, dst, src *array.Array, r prim.Extents) error{
	dtype.Uint8: sumPass[uint8], dtype.Int8: sumPass[int8], dtype.Int16: sumPass[int16], dtype.Int32: sumPass[int32],
	dtype.Int: sumPass[int], dtype.Int64: sumPass[int64], dtype.Float32: sumPass[float32], dtype.Float64: sumPass[float64],
}

var adders = steppers("add")

// steppers returns the step of a row of the op table for each type but the 16-bit floats, if the row takes that.
func steppers(row string) func() [dtype.Count]*step {
	return sync.OnceValue(func() (s [dtype.Count]*step) {
		for t := range dtype.Type(dtype.Count) {
			if p, err := (expr.Binary{Op: expr.Lookup(row), A: dtype.Operand{Type: t}, B: dtype.Operand{Type: t}}).Program(); err == nil {
				s[t] = &Compile(p).steps[0]
			}
		}
		return s
	})
}

// sumJob halves the rows some times, as sumRows would, so that a sum with few results still has a block for each thread.
type sumJob[T number] struct {
	reduction[T]
	add      *step
	halvings int
	partials []T // of each part
}

const plainRows = 32 // that are summed one after the other

var partialSums = sync.Pool{New: func() any { return new(scratch) }}

func sumPass[T number](th *Threads, dst, src *array.Array, r prim.Extents) error {
	j := &sumJob[T]{reduction: newReduction[T](dst, src, r), add: adders()[src.Type]}
	for r.Inner > 1 && j.blocks()<<j.halvings < th.worth(len(j.src)) && r.Length>>j.halvings > plainRows {
		j.halvings++
	}
	if j.partials = j.dst; j.halvings == 0 {
		return th.parallel(j, j.blocks(), len(j.src))
	}
	memory := partialSums.Get().(*scratch)
	defer partialSums.Put(memory)
	j.partials = room[T](memory, len(j.dst)<<j.halvings)
	defer j.addParts()
	return th.parallel(j, j.blocks()<<j.halvings, len(j.src))
}

func (j *sumJob[T]) addParts() {
	w, count := workers.Get().(*worker), len(j.dst)
	defer w.release()
	for apart := count; apart < len(j.partials); apart *= 2 {
		for at := 0; at < len(j.partials); at += 2 * apart {
			accumulate(w, j.add, j.partials[at:][:count], j.partials[at+apart:])
		}
	}
	copy(j.dst, j.partials)
}

// rowsOf returns where a part starts, and how many rows it has.
func (j *sumJob[T]) rowsOf(part int) (first, rows int) {
	rows = j.Length
	for bit := j.halvings - 1; bit >= 0; bit-- {
		if half := rows / 2; part>>bit&1 == 0 {
			rows = half
		} else {
			first, rows = first+half, rows-half
		}
	}
	return first, rows
}

func (j *sumJob[T]) do(w *worker, block int) error {
	if j.Inner == 1 {
		first, size := block*j.group, j.add.size
		sumRuns[T](w, grid{unsafe.Pointer(&j.dst[first]), 1, 0}, grid{unsafe.Add(unsafe.Pointer(&j.src[0]), first*j.Length*size), j.Length, 1},
			min(j.group, j.Outer-first), j.Length)
		return nil
	}
	part, into := block/j.blocks(), j.reduction
	first, rows := j.rowsOf(part)
	into.dst = j.partials[part*len(j.dst):]
	for dst, src := range into.parts(block % j.blocks()) {
		spare := len(dst) * bits.Len(uint(rows))
		j.sumRows(w, dst, src[first*j.Inner:], rows, unsafe.Slice((*T)(w.staging(0, spare*j.add.size)), spare))
	}
	return nil
}

func (j *sumJob[T]) sumRows(w *worker, dst, src []T, rows int, scratch []T) {
	if rows <= plainRows {
		copy(dst, src)
		for r := 1; r < rows; r++ {
			accumulate(w, j.add, dst, src[r*j.Inner:])
		}
		return
	}
	half, second := rows/2, scratch[:len(dst)]
	j.sumRows(w, dst, src, half, scratch)
	j.sumRows(w, second, src[half*j.Inner:], rows-half, scratch[len(dst):])
	accumulate(w, j.add, dst, second)
}

// sumRuns is sumRun for each of some contiguous rows.
func sumRuns[T number](w *worker, dst, src grid, rows, length int) {
	size, row := int(unsafe.Sizeof(T(0))), 0
	if isFloat := T(1)/2 != 0; isFloat && simd.Active.Sums[size] != nil && length >= 8 {
		if sumByRuns[T](w, dst, src, rows, length) {
			return
		}
		var sums [sideBySide]T
		for count := 0; row+simd.DotRows <= rows; row += count {
			if count = min(sideBySide, (rows-row)&^(simd.DotRows-1)); length > plainRun { // so that few places are read at once
				count = simd.DotRows
			}
			sumSideBySide(w, sums[:count], src.from(row, 0, size), length)
			for i, sum := range sums[:count] {
				*(*T)(dst.at(row+i, 0, size)) = sum
			}
		}
	}
	for ; row < rows; row++ {
		*(*T)(dst.at(row, 0, size)) = sumByQuarters(w, unsafe.Slice((*T)(src.at(row, 0, size)), length))
	}
}

// sumByRuns is sumRuns for long rows that halve evenly, and reports whether they do. It reads the memory in order, with
// neighbouring runs side by side.
func sumByRuns[T number](w *worker, dst, src grid, rows, length int) bool {
	size, runs := int(unsafe.Sizeof(T(0))), 1
	for ; length > plainRun && length%16 == 0; length /= 2 {
		runs *= 2
	}
	if length > plainRun || runs < simd.DotRows || runs > sideBySide {
		return false
	}
	together := 1
	if src.row == runs*length {
		together = sideBySide / runs
	}
	var sums [sideBySide]T
	for row := 0; row < rows; row += together {
		count := min(together, rows-row)
		sumSideBySide(w, sums[:count*runs], grid{src.at(row, 0, size), length, 1}, length)
		for left := count * runs / 2; left >= count; left /= 2 {
			for i := range left {
				sums[i] = sums[2*i] + sums[2*i+1]
			}
		}
		for i, sum := range sums[:count] {
			*(*T)(dst.at(row+i, 0, size)) = sum
		}
	}
	return true
}

// sumByQuarters is sumRun, with the quarters side by side where they have one length.
func sumByQuarters[T number](w *worker, x []T) T {
	switch isFloat := T(1)/2 != 0; {
	case !isFloat || len(x) <= 2*plainRun || simd.Active.Sums[unsafe.Sizeof(x[0])] == nil:
		return sumRun(x)
	case len(x)%32 != 0:
		half := len(x) / 2 &^ 7
		return sumByQuarters(w, x[:half]) + sumByQuarters(w, x[half:])
	}
	var sums [4]T
	sumSideBySide(w, sums[:], grid{unsafe.Pointer(&x[0]), len(x) / 4, 1}, len(x)/4)
	return sums[0] + sums[1] + (sums[2] + sums[3])
}

// sideBySide is the most rows that sumSideBySide takes.
const sideBySide = 8 * simd.DotRows

// sumSideBySide adds in sumRun's order, which leaves too little to do at once in one row.
func sumSideBySide[T number](w *worker, sums []T, src grid, length int) {
	size := int(unsafe.Sizeof(T(0)))
	if length > plainRun {
		var second [sideBySide]T
		half := length / 2 &^ 7
		sumSideBySide(w, sums, src, half)
		sumSideBySide(w, second[:len(sums)], src.from(0, half, size), length-half)
		for i := range sums {
			sums[i] += second[i]
		}
		return
	}
	lanes, sumLanes := room[[4]T](&w.edge, len(sums)), simd.Active.Sums[size]
	if faster := simd.Active.Products[size].FasterSums; faster != nil {
		sumLanes = faster
	}
	for row := 0; row < len(lanes); row += simd.DotRows {
		sumLanes(bytesAt(&lanes[row]), (*byte)(src.at(row, 0, size)), length/8, src.row*size)
	}
	for row := 0; row < len(lanes) && length%8 != 0; row++ {
		for _, v := range rowOf[T](src, row, length)[length&^7:] {
			lanes[row][0] += v
		}
	}
	for row := range sums {
		s := &lanes[row]
		sums[row] = s[0] + s[1] + (s[2] + s[3])
	}
}

const plainRun = 256 // elements that are summed without halving

func sumRun[T number](x []T) T {
	if len(x) > plainRun {
		half := len(x) / 2 &^ 7
		return sumRun(x[:half]) + sumRun(x[half:])
	}
	var s0, s1, s2, s3 T
	for ; len(x) >= 8; x = x[8:] {
		s0 += x[0] + x[4]
		s1 += x[1] + x[5]
		s2 += x[2] + x[6]
		s3 += x[3] + x[7]
	}
	for _, v := range x {
		s0 += v
	}
	return s0 + s1 + (s2 + s3)
}
