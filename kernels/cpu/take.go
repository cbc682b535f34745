package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// strided is some elements that are a step apart.
type strided[T any] struct {
	first *T
	step  int
}

// along returns the elements of an array of three axes along one of them, from some place on.
func along[T any](a *array.Array, axis, outer, middle, inner int) strided[T] {
	return strided[T]{&array.Elements[T](a)[outer*a.Strides[0]+middle*a.Strides[1]+inner*a.Strides[2]], a.Strides[axis]}
}

func (s strided[T]) at(i int) T { return *element(s.first, i*s.step) }

// runAxis returns the axis of indices that a kernel's inner loop goes along.
func runAxis(e prim.Extents) int { return min(e.Inner, 2) }

type take[T word] prim.Take

func (t take[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	picked, axis, dst := in[1].Shape[1], runAxis(t.Extents), array.Elements[T](&out[0])
	length := in[1].Shape[axis]
	return th.over(len(dst), 3, func(_ *worker, at, end int) error {
		for at < end {
			outer, inner := at/(picked*t.Inner), at%t.Inner
			run := dst[at:min(at-at%length+length, end)]
			indices, src := along[int64](&in[1], axis, outer, at/t.Inner%picked, inner), array.Elements[T](&in[0])[outer*t.Length*t.Inner+inner:]
			if bad := takeRun(run, &src[0], indices, t.Length, t.Inner, axis-1); bad >= 0 {
				return outOfRange(indices.at(bad), t.Length)
			}
			at += len(run)
		}
		return nil
	})
}

// takeRun returns the place of an index that is out of range, or -1.
func takeRun[T word](dst []T, src *T, indices strided[int64], length, pitch, step int) int {
	if pitch == 1 && indices.step == 1 {
		for i, index := range unsafe.Slice(indices.first, len(dst)) {
			if uint64(index) >= uint64(length) {
				return i
			}
			dst[i] = *element(src, int(index))
		}
		return -1
	}
	for i := range dst {
		index := indices.at(i)
		if uint64(index) >= uint64(length) {
			return i
		}
		dst[i] = *element(src, int(index)*pitch+i*step)
	}
	return -1
}

func putRoutine(r prim.Put, t dtype.Type) Routine {
	if r.Mode == prim.KeepLast {
		return [...]Routine{1: put[uint8](r).run, 2: put[int16](r).run, 4: put[int32](r).run, 8: put[int64](r).run}[t.Size()]
	}
	return byWideType(t, put[float32](r).run, put[float64](r).run, put[int64](r).run)
}

// put gives each block some columns of a matrix, so that values meet in their order.
type put[T number] prim.Put

func (p put[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	picked, axis := in[1].Shape[1], runAxis(p.Extents)
	width := columnsEach(th, p.Extents, 4*picked+p.Length)
	across, runs := ceilDiv(p.Inner, width), []int{1: 1, 2: picked}[axis]
	return th.over(p.Outer*across, (4*picked+p.Length)*width, func(_ *worker, first, end int) error {
		for unit := first; unit < end; unit++ {
			outer, col, size := unit/across, unit%across*width, out[0].Type.Size()
			cols, start := min(width, p.Inner-col), outer*p.Length*p.Inner+col
			dst := &array.Elements[T](&out[0])[start]
			base, rows, length := grid{ptr: in[0].Ptr()}, p.Length, cols
			if in[0].Count() > 1 {
				base = grid{unsafe.Pointer(&in[0].Data[start*size]), p.Inner, 1}
			}
			if cols == p.Inner {
				rows, length = 1, rows*cols
			}
			movers[size].copy(grid{unsafe.Pointer(dst), p.Inner, 1}, base, rows, length)
			for row := range runs {
				indices := along[int64](&in[1], axis, outer, row, col)
				if bad := p.putRun(dst, indices, along[T](&in[2], axis, outer, row, col), []int{1: picked, 2: cols}[axis], axis-1); bad >= 0 {
					return outOfRange(indices.at(bad), p.Length)
				}
			}
		}
		return nil
	})
}

// columnsEach returns how many of the inner axis a block takes, for work that costs so much in each column.
func columnsEach(th *Threads, e prim.Extents, cost int) int {
	const fewest = 16
	return min(roundUp(ceilDiv(e.Inner, ceilDiv(th.worth(cost*e.Outer*e.Inner), e.Outer)), fewest), reducedCols, e.Inner)
}

// putRun returns the place of an index that is out of range, or -1.
func (p put[T]) putRun(dst *T, indices strided[int64], values strided[T], count, step int) int {
	if p.Inner == 1 && indices.step == 1 {
		return putAlongRow(unsafe.Slice(dst, p.Length), unsafe.Slice(indices.first, count), values, p.Mode)
	}
	adds, replaces := p.Mode == prim.AddUp, p.Mode == prim.KeepLast
	for i := range count {
		index := indices.at(i)
		if uint64(index) >= uint64(p.Length) {
			return i
		}
		switch to := element(dst, int(index)*p.Inner+i*step); {
		case adds:
			*to += values.at(i)
		case replaces:
			*to = values.at(i)
		default:
			*to = max(*to, values.at(i))
		}
	}
	return -1
}

// putAlongRow is putRun with a loop for each mode, which is twice as fast.
func putAlongRow[T number](row []T, indices []int64, values strided[T], mode prim.PutMode) (i int) {
	fits := func() bool { return i < len(indices) && uint64(indices[i]) < uint64(len(row)) }
	switch mode {
	case prim.AddUp:
		for ; fits(); i++ {
			row[indices[i]] += values.at(i)
		}
	case prim.KeepLast:
		for ; fits(); i++ {
			row[indices[i]] = values.at(i)
		}
	default:
		for ; fits(); i++ {
			row[indices[i]] = max(row[indices[i]], values.at(i))
		}
	}
	if i == len(indices) {
		return -1
	}
	return i
}
