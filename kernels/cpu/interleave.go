package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
)

// A copy that interleaves a few rows, as a pixel shuffle does, has too short an inner loop to be done row by row. It lists the
// offsets of its inner loops once, and then picks by those.

// interleaves reports whether a job's one operand is read so, for a result that is contiguous.
func (j *job) interleaves() bool {
	const fewest, manyRows = 8, 256
	p, last := &j.nest, j.nest.Rank-1
	packed := array.RowMajor(p.Dims[:p.Rank])
	return last > 0 && p.Dims[last] < fewest && p.Strides[1][last] != 1 && p.Count() >= manyRows*fewest &&
		slices.Equal(p.Strides[0][:p.Rank], packed[:p.Rank])
}

func (j *job) copyByTable(th *Threads) error {
	p, size, offsets := &j.nest, j.k.sizes[0], []int{0}
	axis, each := p.Rank, 1 // the table has so many indices of this axis, and all of the later ones
	for ; axis > 0 && (axis == p.Rank || each == p.Dims[axis]); offsets = repeated(offsets, each, p.Strides[1][axis]) {
		axis--
		each = min(p.Dims[axis], max(shortBlock/len(offsets), 1))
	}
	inner, across := len(offsets)/each, ceilDiv(p.Dims[axis], each)
	return th.over(array.Count(p.Dims[:axis])*across, 2*len(offsets), func(_ *worker, unit, end int) error {
		for ; unit < end; unit++ {
			first, outer := unit%across*each, unit/across
			to, from := (outer*p.Dims[axis]+first)*inner, first*p.Strides[1][axis]
			for i := axis - 1; i >= 0; i-- {
				from, outer = from+outer%p.Dims[i]*p.Strides[1][i], outer/p.Dims[i]
			}
			movers[size].pick(unsafe.Add(j.bases[0], to*size), unsafe.Add(j.bases[1], from*size), offsets[:min(each, p.Dims[axis]-first)*inner])
		}
		return nil
	})
}

// repeated returns some offsets so many times, each time a stride further on.
func repeated(offsets []int, times, stride int) []int {
	for i := range (times - 1) * len(offsets) {
		offsets = append(offsets, offsets[i]+stride)
	}
	return offsets
}
