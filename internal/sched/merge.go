package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// A fused Map is bounded, which bounds compile times and the registers and scratch that a kernel needs.
const (
	MaxInstructions = 96
	MaxOperands     = 16
	maxResults      = 8
)

// merged is one program that is being made of several Maps over one shape. Each program is copied as it is, roundings
// included, so the results keep their bits.
type merged struct {
	builder  expr.Builder
	operands []prim.View
	results  []prim.View  // of the Maps so far
	values   []expr.Value // of those
}

// add appends a Map. It must read the results of earlier ones element for element.
func (m *merged) add(part *prim.Map) {
	args := make([]expr.Value, len(part.In))
	for i, v := range part.In {
		args[i] = m.read(v)
	}
	m.results, m.values = append(m.results, part.Out...), append(m.values, m.builder.Inline(part.Program, args)...)
}

func (m *merged) read(v prim.View) expr.Value {
	if i := slices.IndexFunc(m.results, v.Equal); i >= 0 {
		return m.values[i]
	}
	index := slices.IndexFunc(m.operands, v.Equal)
	if index < 0 {
		index, m.operands = len(m.operands), append(m.operands, v)
	}
	return m.builder.Input(index, dtype.Operand{Type: v.Type})
}

// finish returns the Map that writes the given results.
func (m *merged) finish(results []prim.View) *prim.Map {
	values := make([]expr.Value, len(results))
	for i, v := range results {
		values[i] = m.read(v)
	}
	program, used := m.builder.Finish(values...)
	whole := &prim.Map{Program: program, Out: results}
	for _, u := range used {
		whole.In = append(whole.In, m.operands[u])
	}
	return whole
}

// merge returns one Map for several, with the given results.
func merge(results []prim.View, parts ...*prim.Map) *prim.Map {
	var m merged
	for _, part := range parts {
		m.add(part)
	}
	return m.finish(results)
}

// through applies View.Through to each view.
func through(views []prim.View, outer prim.View) ([]prim.View, bool) {
	seen := make([]prim.View, len(views))
	for i, v := range views {
		var ok bool
		if seen[i], ok = v.Through(outer); !ok {
			return nil, false
		}
	}
	return seen, true
}

func union(a, b []int) []int {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
