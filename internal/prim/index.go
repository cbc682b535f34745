package prim

// These routines read or write by indices along the middle axis of an array of Extents. Each fails on an index that is out of
// range. Unless they add or compare elements, those may have any type.

// Gather takes the array and a vector of ints, and picks those indices.
type Gather struct{ Extents }

// Scatter takes the floats that such a Gather gives and the indices, and adds the elements to zeros at those indices, in order.
type Scatter struct{ Extents }

// ScatterOnto is a Scatter that adds to a third operand in place of zeros. Only the CPU has it.
type ScatterOnto struct{ Scatter }

// Take is a Gather with an index for each element that it gives. Those are any view of int64, of (Outer, picked, Inner).
type Take struct{ Extents }

// Put takes the array, or one element that fills it, the indices of a Take, and any view of as many values. It gives the array with each value put at its
// index. To add or to compare, it takes float32, float64 or int64.
type Put struct {
	Extents
	Mode PutMode
}

// PutMode is what a Put does with the values that meet at an index, and with what is there.
type PutMode string

// The modes.
const (
	KeepLast    PutMode = "last"
	AddUp       PutMode = "sum"
	KeepLargest PutMode = "max" // which a NaN is
)

// Update takes the array, a part that is shorter along the middle axis, and an int64. It gives the array with the part at that
// offset. The result may be in the array's own memory, and then only the part is written.
type Update struct{ Extents }

// Bags multiplies the array, of floats, by a sparse matrix: it gives weighted sums along the middle axis. The outer indices
// are in so many Groups, each with its own matrix. It also takes three vectors: the int64 start of each sum's terms, group by
// group, and then their end; the int64 index of each term; and its weight. A negative index stands for no term. The starts
// must not fall, nor leave the terms.
type Bags struct {
	Extents
	Groups int
	// Largest takes the maximum of the terms, or a NaN among them, and ignores the weights. Each has terms, and none is absent.
	Largest bool
}

func (Gather) name() string  { return "gather" }
func (Scatter) name() string { return "scatter" }
func (Take) name() string    { return "take" }
func (Put) name() string     { return "put" }
func (Update) name() string  { return "update" }
func (Bags) name() string    { return "bags" }

// Bound returns what each index in the second operand must be below.
func (r Gather) Bound() int { return r.Length }

// Bound is as for a Gather.
func (r Scatter) Bound() int { return r.Length }

// Bound is as for a Gather.
func (r Take) Bound() int { return r.Length }

// Bound is as for a Gather.
func (r Put) Bound() int { return r.Length }
