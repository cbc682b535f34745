package ops

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// SortOption is an option of [Sort] and [TopK].
type SortOption func(descending *bool)

// Descending puts the largest first, as [TopK] does by default.
func Descending() SortOption { return func(descending *bool) { *descending = true } }

// Ascending puts the least first, as [Sort] does by default.
func Ascending() SortOption { return func(descending *bool) { *descending = false } }

// Sort returns the elements in order along an axis, and the int64 index that each had. Equal ones keep their order, and
// a NaN is larger than any number. The axis can have 2³¹ - 1 elements.
func Sort(x *G.Node, axis int, opts ...SortOption) (sorted, indices *G.Node, err error) {
	return written{name: "Sort", operands: G.Nodes{x}}.two(func(v []term) (_, _ term) {
		x := withAxis(v[0])
		return firstOf(v[0], x.Axis(axis), x.Shape[x.Axis(axis)], options(false, opts))
	})
}

// TopK returns the first k elements of a descending [Sort], and their indices.
func TopK(x *G.Node, k, axis int, opts ...SortOption) (largest, indices *G.Node, err error) {
	return written{name: "TopK", operands: G.Nodes{x}}.two(func(v []term) (_, _ term) {
		return firstOf(v[0], withAxis(v[0]).Axis(axis), k, options(true, opts))
	})
}

func firstOf(x term, axis, k int, descending bool) (sorted, indices term) {
	length := withAxis(x).Shape[axis]
	need(k >= 0 && k <= length, errs.ErrArgument, "axis %d has no %d elements", axis, k)
	need(length <= math.MaxInt32, errs.ErrShape, "axis %d is too long to sort", axis)
	if sorted, indices = withAxis(x).Widen().Sort(axis, k, descending); k == length {
		sorted, indices = sorted.Reshape(x.Shape...), indices.Reshape(x.Shape...)
	}
	return sorted.Cast(x.Type), indices
}

// SearchOption is an option of [SearchSorted].
type SearchOption func(right *bool)

// Right places a value after the elements that equal it.
func Right() SearchOption { return func(right *bool) { *right = true } }

// SearchSorted returns, as int64, how many elements of an ascending row are below each value. A vector is the row for all
// values. Otherwise the rows are along the last axis, and the values have the other axes too.
func SearchSorted(sorted, values *G.Node, opts ...SearchOption) (*G.Node, error) {
	return write("SearchSorted", func(x []term) term {
		last := len(x[0].Shape) - 1
		need(last == 0 || last > 0 && len(x[1].Shape) == last+1 && slices.Equal(x[0].Shape[:last], x[1].Shape[:last]), errs.ErrShape,
			"the sorted rows must be a vector, or differ from the values in the last axis alone")
		common := x[0].Narrow(last, 0, 0).Flat().Do("maximum", x[1].Flat().Narrow(0, 0, 0)).Widen().Type
		return x[0].Cast(common).Search(x[1].Cast(common), options(false, opts))
	}, sorted, values)
}

// Bincount returns how often a vector has each integer from 0 up to bins, as int64. With weights, which may be nil, it adds
// those of each instead. The run fails with [ErrRange] on any other integer.
func Bincount(x, weights *G.Node, bins int) (*G.Node, error) {
	return written{name: "Bincount", operands: G.Nodes{x}, optional: G.Nodes{weights}}.one(func(v []term) term {
		const longPart, binsToPart = 1 << 13, 16
		x, weights := indices("what is counted", v[0]), v[1]
		sizes("the number of bins", 0, bins)
		need(len(x.Shape) == 1, errs.ErrShape, "it counts a vector")
		if ofShape("the weights", weights, x.Shape...); weights.Absent() {
			weights = x.Filled(1)
		}
		// Parts of a long vector are counted side by side.
		length := max(longPart, binsToPart*bins)
		parts, terms := x.Count()/length, weights.Widen()
		byParts := func(v term) term { return v.Narrow(0, 0, parts*length).Reshape(parts, length) }
		rest := func(v term) term { return v.Narrow(0, parts*length, x.Count()%length) }
		counts := terms.Num(0).Expand(parts, bins).Put(1, byParts(x), byParts(terms), prim.AddUp).Sum(0).Flat()
		return totalOf(weights, counts.Put(0, rest(x), rest(terms), prim.AddUp))
	})
}
