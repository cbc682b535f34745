package prim

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/expr"
)

// Columns runs a Map over a matrix on a device, and sums some of its results down the columns in the same pass.
type Columns struct {
	// Map has views with a stride of 0 or 1 along a row. Its first results are those that are summed, and have no memory.
	Map *Map
	// Sums are packed, with an element for each column.
	Sums []View
}

// Stored returns the Map's results that have memory.
func (c *Columns) Stored() []View { return c.Map.Out[len(c.Sums):] }

// Reads returns the operands.
func (c *Columns) Reads() []View { return c.Map.In }

// Writes returns the sums, and the results that have memory.
func (c *Columns) Writes() []View { return slices.Concat(c.Sums, c.Stored()) }

// Work names the program's ops and the shape.
func (c *Columns) Work() string {
	return fmt.Sprintf("columns %v {%s, [%d sums]}", c.Map.Shape(), c.Map.Program.Summary(), len(c.Sums))
}

func (c *Columns) String() string { return fmt.Sprintf("%s = columns of %v", List(c.Sums), c.Map) }

// AsColumns returns the Reduce as a Columns, or false if it is not a sum of floats down a matrix that is large enough.
func (r *Reduce) AsColumns() (*Columns, bool) {
	const fewestRows, fewestColumns, fewestElements = 64, 8, 1 << 20
	if r.Reduction != Sum || !r.In.Type.IsFloat() || r.Outer > 1 || r.Length < fewestRows || r.Inner < fewestColumns ||
		r.In.Count() < fewestElements || max(r.Length, r.Inner) > MostRows {
		return nil, false
	}
	matrix, _ := r.In.Reshaped([]int{r.Length, r.Inner})
	return &Columns{&Map{expr.Convert(r.In.Type, r.In.Type), []View{matrix}, []View{matrix}}, []View{r.Out}}, true
}
