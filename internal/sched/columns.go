package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// takeColumns makes a Columns of each large sum down a matrix, with the Map that computes its terms for it alone. That
// Map would otherwise join others, and its result would need memory.
func (s *Schedule) takeColumns() {
	readers, writer := s.uses()
	for i, step := range s.Steps {
		r, reduces := step.Op.(*prim.Reduce)
		if !reduces {
			continue
		}
		c, fits := r.AsColumns()
		if !fits {
			continue
		}
		s.Steps[i].Op = c
		terms := r.In.Buffer
		if at := writer[terms]; at >= 0 && readers[terms] == 1 && !s.isPort[terms] && s.Steps[at].Stage == step.Stage {
			if both, ok := s.sameColumns(s.Steps[at].Op, c); ok && len(both.Stored()) == 1 {
				s.Steps[i].Op, s.Steps[i].Origins, s.Steps[at].Op = withStored(both, nil), union(s.Steps[at].Origins, step.Origins), nil
			}
		}
	}
	s.compact()
}

// joinColumns moves each Columns into the last step that it waits for, or else into a recent one that reads the same matrix.
func (s *Schedule) joinColumns() {
	lastWriter, lastColumns := slices.Repeat([]int{-1}, len(s.Buffers)), slices.Repeat([]int{-1}, len(s.Buffers))
	for i, step := range s.Steps {
		home := i
		if c, sums := step.Op.(*prim.Columns); sums {
			producer, sibling := s.lastOf(c.Reads(), lastWriter, lastColumns, c.Map.Out[0].Count())
			for _, at := range []int{max(producer, sibling), producer} {
				if at < 0 || s.Steps[at].Stage != step.Stage || at > producer && at < i-reach {
					continue
				}
				if both, ok := s.sameColumns(s.Steps[at].Op, c); ok {
					s.Steps[at].Op, s.Steps[at].Origins, s.Steps[i].Op, home = both, union(s.Steps[at].Origins, step.Origins), nil, at
					break
				}
			}
			for _, v := range c.Reads() {
				lastColumns[v.Buffer] = home
			}
		}
		for _, v := range step.Writes() {
			lastWriter[v.Buffer] = max(lastWriter[v.Buffer], home)
		}
	}
	s.compact()
}

// lastOf returns the last step that writes one of some views, and the last that reads one of so many elements, or -1.
func (s *Schedule) lastOf(views []prim.View, lastWriter, lastReader []int, count int) (writer, reader int) {
	writer, reader = -1, -1
	for _, v := range views {
		if writer = max(writer, lastWriter[v.Buffer]); s.Buffers[v.Buffer].Count() >= count {
			reader = max(reader, lastReader[v.Buffer])
		}
	}
	return writer, reader
}

// sameColumns returns the Columns that does a Map or a Columns, and then another.
func (s *Schedule) sameColumns(op prim.Op, second *prim.Columns) (*prim.Columns, bool) {
	first, ok := asColumns(op, second.Map.Shape())
	if !ok || shareBuffer(second.Reads(), first.Sums) || !s.readsAsWritten(second.Map, first.Stored()) ||
		len(first.Sums) > 0 && first.Sums[0].Type != second.Sums[0].Type {
		return nil, false
	}
	if _, fits := extended(first.Map, second.Map); !fits {
		return nil, false
	}
	results := slices.Concat(first.Map.Out[:len(first.Sums)], second.Map.Out[:len(second.Sums)], first.Stored(), second.Stored())
	return &prim.Columns{Map: merge(results, first.Map, second.Map), Sums: slices.Concat(first.Sums, second.Sums)}, true
}

// asColumns takes a Map for a Columns without sums.
func asColumns(op prim.Op, shape []int) (*prim.Columns, bool) {
	switch op := op.(type) {
	case *prim.Columns:
		return op, slices.Equal(op.Map.Shape(), shape)
	case *prim.Map:
		if op.Out[0].Count() != shape[0]*shape[1] || Fallible(op) {
			return nil, false
		}
		m, ok := reshaped(op, shape)
		return &prim.Columns{Map: m}, ok && !slices.ContainsFunc(slices.Concat(m.In, m.Out), func(v prim.View) bool { return v.Strides[1] > 1 })
	}
	return nil, false
}

func withStored(c *prim.Columns, stored []prim.View) *prim.Columns {
	return &prim.Columns{Map: merge(slices.Concat(c.Map.Out[:len(c.Sums)], stored), c.Map), Sums: c.Sums}
}
