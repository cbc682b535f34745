package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// BagOption is an option of [EmbeddingBag].
type BagOption func(*bagSettings)

type bagSettings struct {
	offsets, weights *G.Node
	total            bagTotal
}

type bagTotal int

const (
	bagMean bagTotal = iota
	bagSum
	bagMax
)

// Offsets is a vector of integers that has the start of each bag in a vector of ids. The first is 0, and none falls.
func Offsets(offsets *G.Node) BagOption { return func(s *bagSettings) { s.offsets = offsets } }

// BagSum adds the rows of a bag, and does not average them.
func BagSum() BagOption { return func(s *bagSettings) { s.total = bagSum } }

// BagMax takes the maximum of a bag's rows.
func BagMax() BagOption { return func(s *bagSettings) { s.total = bagMax } }

// SampleWeights has a factor for each of the ids. It needs [BagSum].
func SampleWeights(weights *G.Node) BagOption { return func(s *bagSettings) { s.weights = weights } }

// EmbeddingBag returns the mean of [Embedding] over each bag of ids, without the memory for their rows. The ids are a matrix
// with a row for each bag, or a vector with [Offsets]. An empty bag gives zeros. The run fails with [ErrRange] on an id or an
// offset that is out of range.
func EmbeddingBag(ids, table *G.Node, opts ...BagOption) (*G.Node, error) {
	s, err := configured(bagSettings{}, opts)
	return written{name: "EmbeddingBag", operands: G.Nodes{ids, table}, optional: G.Nodes{s.offsets, s.weights}}.one(func(x []term) term {
		lower.Check(err)
		need(len(x[1].Shape) == 2 && x[1].Shape[0] > 0, errs.ErrShape, "the table must be a matrix with rows: the ids come first")
		ids, table, weights := indices("the ids", x[0]).Flat(), floating(x[1]), x[3]
		starts := bagStarts(x[0], x[2])
		sameType(x[1], weights)
		ofShape("the weights", weights, x[0].Shape...)
		need(weights.Absent() || s.total == bagSum, errs.ErrArgument, "ops.SampleWeights needs ops.BagSum")
		if s.total == bagMax {
			return largestOfBags(table.Gather(0, ids), starts).Cast(x[1].Type)
		}
		if weights.Absent() {
			weights = table.Num(1).Expand(ids.Shape...)
		}
		y := table.Bags(0, 1, starts, ids.If(ids.Within(table.Shape[0])), weights.Widen().Flat())
		if bags := y.Shape[0]; s.total == bagMean {
			y = y.Div(starts.Narrow(0, 1, bags).Sub(starts.Narrow(0, 0, bags)).Do("max", ids.Int(1)).Cast(y.Type).Reshape(bags, 1))
		}
		return y.Cast(x[1].Type)
	})
}

// bagStarts also has the end of the last.
func bagStarts(ids, offsets term) term {
	if offsets.Absent() {
		need(len(ids.Shape) == 2, errs.ErrShape, "the ids must be a matrix, or a vector with ops.Offsets")
		return ids.Positions(ids.Shape[0]+1, dtype.Int64).Times(ids.Shape[1])
	}
	need(len(ids.Shape) == 1 && len(offsets.Shape) == 1, errs.ErrShape, "with offsets, they and the ids must be vectors")
	need(offsets.Count() > 0 || ids.Count() == 0, errs.ErrShape, "the ids are in no bag")
	starts := lower.Join(0, indices("the offsets", offsets), ids.Int(ids.Count()).Flat())
	before := starts.Shift(0, false, 0)
	return starts.If(starts.Index(0).Do("eq", ids.Int(0)).Pick(starts.Do("eq", before), starts.Do("gte", before)))
}

// largestOfBags picks the first row that has each maximum, so that this one gets the gradient.
func largestOfBags(rows, starts term) term {
	count, bags, plain := rows.Shape[0], starts.Count()-1, rows.Detach()
	bag := starts.Search(rows.Index(0), true).Plus(-1).Expand(rows.Shape...)
	maxima := rows.Num(math.Inf(-1)).Expand(bags, rows.Shape[1]).Put(0, bag, plain, prim.KeepLargest)
	fromEnd := plain.Do("eq", maxima.Take(0, bag)).Do("or", plain.Do("is_nan")).Pick(bag.Int(count).Sub(rows.Index(0)), bag.Int(0))
	first := bag.Int(count).Sub(bag.Int(0).Expand(maxima.Shape...).Put(0, bag, fromEnd, prim.KeepLargest))
	return rows.Frame([]int{0, 0}, []int{1, 0}, 0).Take(0, first)
}
