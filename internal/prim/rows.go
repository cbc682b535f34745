package prim

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// ShortRow is the most elements in a row that a GPU holds in registers. It reads a longer one again from its cache.
	ShortRow = 4096
	// MostRows keeps a GPU's numbers of rows, of columns and of blocks within 32 bits.
	MostRows = 1<<31 - 1
	// MostLeads is the most runs that a RowView has.
	MostLeads = 3
)

// Rows runs several primitives on each of Count rows of Length elements, in one pass. A part is a Reduce of those rows,
// a Map over all their elements, or a Map with an element for each row. A row needs no other row's results.
type Rows struct {
	Count, Length int
	Parts         []Op
	// Local are the buffers that only the parts need, and that therefore have no memory.
	Local []Buffer
}

// Reads returns the operands that come from outside.
func (r *Rows) Reads() (reads []View) {
	var written []Buffer
	for _, part := range r.Parts {
		for _, v := range part.Reads() {
			if !slices.Contains(written, v.Buffer) && !slices.ContainsFunc(reads, v.Equal) {
				reads = append(reads, v)
			}
		}
		for _, v := range part.Writes() {
			written = append(written, v.Buffer)
		}
	}
	return reads
}

// Writes returns the results that have memory.
func (r *Rows) Writes() (writes []View) {
	for _, part := range r.Parts {
		writes = append(writes, part.Writes()...)
	}
	return slices.DeleteFunc(writes, func(v View) bool { return slices.Contains(r.Local, v.Buffer) })
}

// Work lists the parts.
func (r *Rows) Work() string {
	names := make([]string, len(r.Parts))
	for i, part := range r.Parts {
		if m, isMap := part.(*Map); isMap {
			names[i] = m.Program.Summary()
		} else {
			names[i] = "[" + string(part.(*Reduce).Reduction) + "]"
		}
	}
	return fmt.Sprintf("rows %d×%d {%s}", r.Count, r.Length, strings.Join(names, ", "))
}

func (r *Rows) String() string {
	text := fmt.Sprintf("%s = rows{%d×%d}", List(r.Writes()), r.Count, r.Length)
	for _, part := range r.Parts {
		text += "\n    " + part.String()
	}
	return text
}

// RowView is a view as a Rows walks it.
type RowView struct {
	View
	RowWalk
}

// RowWalk is where the rows of a view are in its buffer.
type RowWalk struct {
	first int
	// Leads say where each row starts, innermost first. There is at least one.
	Leads []Run
	// Step is the stride along a row.
	Step int
}

// Start returns the index in the buffer of a row's first element.
func (v *RowWalk) Start(row int) int {
	at := v.first
	for _, lead := range v.Leads {
		at, row = at+row%lead.Size*lead.Stride, row/lead.Size
	}
	return at
}

// ByRows returns a view of one of the parts by its rows, or false if strides cannot express that.
func (r *Rows) ByRows(v View) (RowView, bool) {
	rows := RowView{v, RowWalk{first: v.Offset, Leads: v.Walk()}}
	switch v.Count() {
	case r.Count:
	case r.Count * r.Length:
		inner := &rows.Leads[0]
		if inner.Size%r.Length != 0 {
			return rows, false
		}
		if rows.Step, *inner = inner.Stride, (Run{inner.Size / r.Length, inner.Stride * r.Length}); inner.Size == 1 {
			rows.Leads = rows.Leads[1:]
		}
	default:
		return rows, false
	}
	if len(rows.Leads) == 0 {
		rows.Leads = []Run{{1, 0}}
	}
	return rows, len(rows.Leads) <= MostLeads
}

// Maps is Maps of one program that need nothing of each other, and that start at once.
type Maps struct{ Each []*Map }

// Reads returns all operands.
func (m *Maps) Reads() (reads []View) {
	for _, each := range m.Each {
		reads = append(reads, each.In...)
	}
	return reads
}

// Writes returns all results.
func (m *Maps) Writes() (writes []View) {
	for _, each := range m.Each {
		writes = append(writes, each.Out...)
	}
	return writes
}

// Work names the program.
func (m *Maps) Work() string {
	return fmt.Sprintf("%d maps{%s}", len(m.Each), m.Each[0].Program.Summary())
}

func (m *Maps) String() string { return "at once: " + List(m.Each) }
