package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

const (
	// reach is how many steps back a step looks for others to share a pass with.
	reach        = 24
	maxRowParts  = 16
	maxRowViews  = 28
	maxRowValues = 1 << 15 // elements of one short row in all operands, which a GPU loads at once
)

// groupRows makes one pass of the reductions along the same rows and of the Maps around them, such as those of a
// softmax or a norm.
func (s *Schedule) groupRows() {
	steps, known := s.Steps, accesses{}
	s.Steps = s.Steps[:0]
	for _, step := range steps {
		s.Steps = append(s.Steps, step)
		for at, last := len(s.Steps)-2, len(s.Steps)-1; at >= max(last-reach, 0) && s.Steps[at].Stage == step.Stage; at-- {
			if merged, ok := s.mergeRows(at, last, known); ok {
				at, last = merged, merged // the group may now take in others before it
			}
		}
	}
	s.markLocal()
}

// mergeRows makes one step of two if it can, and returns its index. The steps between them that the second needs go
// before it, and the others after.
func (s *Schedule) mergeRows(first, second int, known accesses) (int, bool) {
	a, b := s.Steps[first], s.Steps[second]
	rows, ok := s.together(a.Op, b.Op, known)
	if !ok {
		return 0, false
	}
	var before, after []prim.Step
	needs := known.of(b.Op).reads
	for _, between := range slices.Backward(s.Steps[first+1 : second]) {
		switch own := known.of(between.Op); {
		case !shareBuffer(needs, own.writes):
			after = append(after, between)
		case shareBuffer(own.reads, known.of(a.Op).writes):
			return 0, false
		default:
			before, needs = append(before, between), slices.Concat(needs, own.reads)
		}
	}
	slices.Reverse(before)
	slices.Reverse(after)
	group := prim.Step{Op: rows, Stage: a.Stage, Origins: union(a.Origins, b.Origins)}
	s.Steps = slices.Replace(s.Steps, first, second+1, slices.Concat(before, []prim.Step{group}, after)...)
	return first + len(before), true
}

func shareBuffer(a, b []prim.View) bool {
	for i := range a {
		for j := range b {
			if a[i].Buffer == b[j].Buffer && !a[i].Immediate {
				return true
			}
		}
	}
	return false
}

// asRows returns an op as the parts of a Rows, which for a Map has no sizes yet.
func asRows(op prim.Op) (prim.Rows, bool) {
	switch op := op.(type) {
	case *prim.Rows:
		return *op, true
	case *prim.Map:
		return prim.Rows{Parts: []prim.Op{op}}, true
	case *prim.Reduce:
		return op.AsRows()
	}
	return prim.Rows{}, false
}

// together returns the Rows that does both ops, if there is one and it saves reading something twice.
func (s *Schedule) together(first, second prim.Op, known accesses) (*prim.Rows, bool) {
	a, aFits := asRows(first)
	b, bFits := asRows(second)
	count, length := max(a.Count, b.Count), max(a.Length, b.Length)
	if !aFits || !bFits || count == 0 || a.Count > 0 && b.Count > 0 && (a.Count != b.Count || a.Length != b.Length) {
		return nil, false
	}
	earlier, reads := known.of(first), known.of(second).reads
	if !shareBuffer(reads, earlier.writes) && !s.shareLarge(reads, earlier.reads, count*length) {
		return nil, false
	}
	rows := &prim.Rows{Count: count, Length: length, Parts: slices.Concat(a.Parts, b.Parts)}
	if len(rows.Parts) > maxRowParts || !s.staysInRows(rows) {
		return nil, false
	}
	both := known.of(rows)
	return rows, len(both.reads)+len(both.writes) <= maxRowViews && (length > prim.ShortRow || len(both.reads)*length <= maxRowValues)
}

// shareLarge is shareBuffer for buffers of at least so many elements.
func (s *Schedule) shareLarge(a, b []prim.View, count int) bool {
	for i := range a {
		if s.Buffers[a[i].Buffer].Count() >= count && shareBuffer(a[i:i+1], b) {
			return true
		}
	}
	return false
}

// accesses spares an op the listing of its views each time that it is tried with another.
type accesses map[prim.Op]access

type access struct{ reads, writes []prim.View }

func (known accesses) of(op prim.Op) access {
	a, ok := known[op]
	if !ok {
		a = access{op.Reads(), op.Writes()}
		known[op] = a
	}
	return a
}

// staysInRows reports whether every view can be walked by rows, and each part reads only its own row of earlier parts.
func (s *Schedule) staysInRows(rows *prim.Rows) bool {
	written := map[prim.Buffer]bool{} // whether whole
	for _, part := range rows.Parts {
		if Fallible(part) {
			return false
		}
		for _, v := range part.Reads() {
			byRows, ok := rows.ByRows(v)
			if whole, inside := written[v.Buffer]; !ok || byRows.Step > 1 || inside && (!whole || !s.ownRow(byRows, rows)) {
				return false
			}
		}
		for _, v := range part.Writes() {
			if byRows, ok := rows.ByRows(v); !ok || byRows.Step > 1 {
				return false
			}
			written[v.Buffer] = s.Covers(v)
		}
	}
	return true
}

// ownRow reports whether a view reads a whole buffer in order, or repeats each of its elements along a row.
func (s *Schedule) ownRow(v prim.RowView, rows *prim.Rows) bool {
	repeats := v.Step == 0 && v.Offset == 0 && len(v.Leads) == 1 && (v.Leads[0].Stride == 1 || rows.Count == 1)
	return s.Covers(v.View) || repeats && s.Buffers[v.Buffer].Count() == rows.Count
}

// markLocal leaves without memory whatever only its own group reads.
func (s *Schedule) markLocal() {
	needed := s.outputs()
	for _, step := range slices.Backward(s.Steps) {
		if rows, ok := step.Op.(*prim.Rows); ok {
			for _, v := range rows.Writes() {
				if !needed[v.Buffer] {
					rows.Local = append(rows.Local, v.Buffer)
				}
			}
		}
		for _, v := range step.Reads() {
			needed[v.Buffer] = true
		}
	}
}

// batchMaps starts neighbouring Maps of one program at once, such as the updates of all weights. On the host a Map whose
// result has planned memory stays alone, so that it can work in place.
func (s *Schedule) batchMaps(target Target) {
	planned := func(v prim.View) bool { return !s.isPort[v.Buffer] }
	var open *prim.Step
	var maps *prim.Maps
	written := map[prim.Buffer]bool{}
	for i := range s.Steps {
		step := &s.Steps[i]
		m, isMap := step.Op.(*prim.Map)
		switch {
		case !isMap || Fallible(m) || target == Host && slices.ContainsFunc(m.Out, planned):
			open = nil
			continue
		case open != nil && open.Stage == step.Stage && m.Program.String() == maps.Each[0].Program.String() &&
			!slices.ContainsFunc(m.In, func(v prim.View) bool { return written[v.Buffer] }):
			maps.Each = append(maps.Each, m)
			open.Op, open.Origins, step.Op = maps, union(open.Origins, step.Origins), nil
		default:
			open, maps = step, &prim.Maps{Each: []*prim.Map{m}}
			clear(written)
		}
		for _, v := range m.Out {
			written[v.Buffer] = true
		}
	}
	s.compact()
}
