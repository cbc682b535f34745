package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

func outOfRange[T int | int64](index T, length int) error {
	return errs.New(errs.ErrRange, "index %d is not in an axis of size %d", index, length)
}

func checkIndices(indices []int, length int) error {
	for _, index := range indices {
		if uint(index) >= uint(length) {
			return outOfRange(index, length)
		}
	}
	return nil
}

// gather cuts the indices, or else the outer axis, into blocks.
type gather struct {
	prim.Extents
	arrays
	across, outers int // blocks along the indices, and outer indices in a block
	// runs has the start and the end of each long run of consecutive indices, which is copied whole.
	runs [][2]int
	// windows, if there are any, do it all.
	windows []simd.Window
}

func (g *gather) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	indices := array.Elements[int](&in[1])
	if err := checkIndices(indices, g.Length); err != nil {
		return err
	}
	each := len(indices) * g.Inner
	g.arrays, g.across, g.outers = arrays{out, in}, min(ceilDiv(each, 4*blockSize), len(indices)), max(blockSize/each, 1)
	g.findRuns(indices)
	g.findWindows(indices, in[0].Type.Size())
	return th.parallel(g, ceilDiv(g.Outer, g.outers)*g.across, 2*out[0].Count())
}

func (g *gather) findRuns(indices []int) {
	const longRun = 24
	g.runs = g.runs[:0]
	for first, end := 0, 1; end <= len(indices) && g.Outer > 1; end++ {
		if end < len(indices) && indices[end] == indices[end-1]+1 {
			continue
		}
		if end-first >= longRun {
			g.runs = append(g.runs, [2]int{first, end})
		}
		first = end
	}
}

// findWindows finds none unless neighbouring indices are always close, as those of a flip or a padding are.
func (g *gather) findWindows(indices []int, size int) {
	const lanes = simd.WindowLanes
	g.windows = g.windows[:0]
	if simd.Active.Permute == nil || size != 4 || g.Inner > 1 || g.across > 1 || min(g.Outer, g.Length, len(indices)) < lanes {
		return
	}
	for at := 0; at < len(indices); at += lanes {
		w := simd.Window{To: min(at, len(indices)-lanes)}
		w.From = min(slices.Min(indices[w.To:][:lanes]), g.Length-lanes)
		for i, index := range indices[w.To:][:lanes] {
			if w.Lanes[i] = int32(index - w.From); index-w.From >= lanes {
				g.windows = g.windows[:0]
				return
			}
		}
		g.windows = append(g.windows, w)
	}
}

func (g *gather) do(_ *worker, block int) error {
	if outer, picked := block*g.outers, g.in[1].Count(); len(g.windows) > 0 {
		simd.Active.Permute(&g.out[0].Data[4*outer*picked], &g.in[0].Data[4*outer*g.Length], bytesAt(&g.windows[0]), len(g.windows),
			min(g.outers, g.Outer-outer), 4*picked, 4*g.Length)
		return nil
	}
	indices, size, part := array.Elements[int](&g.in[1]), g.in[0].Type.Size(), block%g.across
	first, end, bytes := len(indices)*part/g.across, len(indices)*(part+1)/g.across, g.Inner*size
	for outer := block / g.across * g.outers; outer < min((block/g.across+1)*g.outers, g.Outer); outer++ {
		to, from := g.out[0].Data[outer*len(indices)*bytes:], g.in[0].Data[outer*g.Length*bytes:][:g.Length*bytes]
		pick := func(first, end int) {
			if g.Inner == 1 && first < end {
				movers[size].pick(unsafe.Pointer(&to[first*size]), unsafe.Pointer(&from[0]), indices[first:end])
			}
			for i := first; i < end && g.Inner > 1; i++ {
				copy(to[i*bytes:][:bytes], from[indices[i]*bytes:])
			}
		}
		done := first
		for _, run := range g.runs {
			if run[0] >= first && run[1] <= end {
				pick(done, run[0])
				copy(to[run[0]*bytes:run[1]*bytes], from[indices[run[0]]*bytes:])
				done = run[1]
			}
		}
		pick(done, end)
	}
	return nil
}

// scatter gives each block some of the result's rows, so that no two add to one element.
type scatter[T scalar.Float] struct {
	prim.Extents
	arrays
	parts int // of the middle axis
}

func (s *scatter[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	if err := checkIndices(array.Elements[int](&in[1]), s.Length); err != nil {
		return err
	}
	cost := out[0].Count() + 2*in[0].Count()
	s.arrays, s.parts = arrays{out, in}, min(ceilDiv(th.worth(cost), s.Outer), s.Length)
	return th.parallel(s, s.Outer*s.parts, cost)
}

func (s *scatter[T]) do(w *worker, block int) error {
	const longRow = 16
	outer, part, indices := block/s.parts, block%s.parts, array.Elements[int](&s.in[1])
	first, end := s.Length*part/s.parts, s.Length*(part+1)/s.parts
	sums, terms := array.Elements[T](&s.out[0])[outer*s.Length*s.Inner:], array.Elements[T](&s.in[0])[outer*len(indices)*s.Inner:]
	if own := sums[first*s.Inner : end*s.Inner]; len(s.in) > 2 {
		copy(own, array.Elements[T](&s.in[2])[(outer*s.Length+first)*s.Inner:])
	} else {
		clear(own)
	}
	add := adders()[s.out[0].Type]
	for row, index := range indices {
		switch {
		case index < first || index >= end:
		case s.Inner == 1:
			sums[index] += terms[row]
		case s.Inner >= longRow:
			accumulate(w, add, sums[index*s.Inner:][:s.Inner], terms[row*s.Inner:])
		default:
			for i, v := range terms[row*s.Inner:][:s.Inner] {
				sums[index*s.Inner+i] += v
			}
		}
	}
	return nil
}

// accumulate combines a row into another by a step that cannot fail.
func accumulate[T number](w *worker, s *step, dst, row []T) { combine(w, s, dst, dst, row) }

func combine[T number](w *worker, s *step, dst, a, b []T) {
	w.call = call{unsafe.Pointer(&dst[0]), [3]operand{{unsafe.Pointer(&a[0]), 1}, {unsafe.Pointer(&b[0]), 1}}, len(dst)}
	_ = s.run(&w.call, false)
}

func positions[T wide](th *Threads, _ *Workspace, out, _ []array.Array) error {
	all := array.Elements[T](&out[0])
	if len(all) <= blockSize { // which needs no closure
		countFrom(all, 0)
		return nil
	}
	return th.over(len(all), 2, func(_ *worker, first, end int) error {
		countFrom(all[first:end], first)
		return nil
	})
}

func countFrom[T wide](to []T, first int) {
	for i := range to {
		to[i] = T(first + i)
	}
}

type update prim.Update

func (u update) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	row := u.Inner * out[0].Type.Size()
	offset, length := array.Elements[int64](&in[2])[0], in[1].Count()/(u.Outer*u.Inner)
	if offset < 0 || offset > int64(u.Length-length) {
		return errs.New(errs.ErrRange, "an axis of size %d has no %d indices from %d on", u.Length, length, offset)
	}
	if whole := array.Over(out[0].Spec, in[0].Data); whole.Ptr() != out[0].Ptr() {
		if err := copiers()[whole.Type].RunAll(th, out, []array.Array{whole}); err != nil {
			return err
		}
	}
	for outer := range u.Outer {
		copy(out[0].Data[(outer*u.Length+int(offset))*row:][:length*row], in[1].Data[outer*length*row:])
	}
	return nil
}
