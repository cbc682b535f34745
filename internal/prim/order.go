package prim

// These routines go through elements in order, or put them in order. They take float32, float64 or int64, and their indices
// are int64. A NaN is larger than any number, and the two zeros are equal.

// Scan gives running totals along the middle axis of an array of Extents, from its first index or from its last.
type Scan struct {
	Extents
	Total   Total
	Reverse bool
}

// Total is what a Scan keeps.
type Total string

// The totals.
const (
	RunningSum     Total = "sum"
	RunningProduct Total = "product"
	// RunningLogSum is the logarithm of the sum of the exponentials of floats.
	RunningLogSum Total = "log sum"
	// RunningMax also gives the index, the latest among equals. It cannot go in Reverse.
	RunningMax Total = "max"
	// Recurrence takes factors too, after the terms. Each total is the last one times the factor, plus the term.
	Recurrence Total = "recurrence"
)

// Product multiplies the elements along the middle axis.
type Product struct{ Extents }

// ArgMax gives the first index along the middle axis of the largest element, or of the Least. Either way a NaN comes first.
type ArgMax struct {
	Extents
	Least bool
}

// Sort takes a matrix, and gives as many of each row's first elements in order as its results have room for, and their
// indices. Equal elements keep their order.
type Sort struct{ Descending bool }

// Search takes a matrix of sorted rows, and one with values for each row. It gives how many elements are below each value, or
// if it searches from the Right, not above it.
type Search struct{ Right bool }

func (Scan) name() string    { return "scan" }
func (Product) name() string { return "product" }
func (ArgMax) name() string  { return "argmax" }
func (Sort) name() string    { return "sort" }
func (Search) name() string  { return "search" }
