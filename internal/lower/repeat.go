package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Repeat gives each element several times in a row along some axes. Its shape has each such axis split in two, and
// Repeated marks the second of each pair.
type Repeat struct {
	Shape    []int
	Repeated []bool
}

func (r Repeat) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reshape(in[0], prim.Reduced(r.Shape, r.Repeated)).Broadcast(slices.Clone(r.Shape))
}

func (r Repeat) gradient(op *Op, _ int) *Chain { return inverse(op, Unrepeat(r)) }

// Unrepeat sums what a repeat has made of each element.
type Unrepeat Repeat

func (r Unrepeat) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reduce(prim.Sum, b.Reshape(in[0], r.Shape), r.Repeated)
}

func (r Unrepeat) gradient(op *Op, _ int) *Chain { return inverse(op, Repeat(r)) }
