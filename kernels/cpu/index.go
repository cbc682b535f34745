package cpu

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

type gather struct {
	prim.Extents
	arrays
	group int // picked rows in a block
}

func (g *gather) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	indices := array.Elements[int](&in[1])
	for _, index := range indices {
		if index < 0 || index >= g.Length {
			return errs.New(errs.ErrRange, "index %d is not in an axis of size %d", index, g.Length)
		}
	}
	g.arrays, g.group = arrays{out, in}, ceilDiv(blockSize, g.Inner)
	return th.parallel(g, ceilDiv(g.Outer*len(indices), g.group), out[0].Count())
}

func (g *gather) do(_ *worker, block int) error {
	indices, bytes := array.Elements[int](&g.in[1]), g.Inner*g.in[0].Type.Size()
	for row := block * g.group; row < min((block+1)*g.group, g.Outer*len(indices)); row++ {
		from := row/len(indices)*g.Length + indices[row%len(indices)]
		copy(g.out[0].Data[row*bytes:][:bytes], g.in[0].Data[from*bytes:])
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
	cost := out[0].Count() + 2*in[0].Count()
	s.arrays, s.parts = arrays{out, in}, min(ceilDiv(th.worth(cost), s.Outer), s.Length)
	return th.parallel(s, s.Outer*s.parts, cost)
}

func (s *scatter[T]) do(_ *worker, block int) error {
	outer, part, indices := block/s.parts, block%s.parts, array.Elements[int](&s.in[1])
	first, end := s.Length*part/s.parts, s.Length*(part+1)/s.parts
	sums, terms := array.Elements[T](&s.out[0])[outer*s.Length*s.Inner:], array.Elements[T](&s.in[0])[outer*len(indices)*s.Inner:]
	clear(sums[first*s.Inner : end*s.Inner])
	for row, index := range indices {
		if first <= index && index < end {
			to := sums[index*s.Inner:][:s.Inner]
			for i, v := range terms[row*s.Inner:][:s.Inner] {
				to[i] += v
			}
		}
	}
	return nil
}

func positions[T scalar.Float](_ *Threads, _ *Workspace, out, _ []array.Array) error {
	all := array.Elements[T](&out[0])
	for i := range all {
		all[i] = T(i)
	}
	return nil
}
