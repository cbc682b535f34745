package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Upsample] = family{"upsample", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseRepeat(n, n.In[0], n.Out)
		return r, []int{0}, err
	}}
	families["upsampleDiffOp"] = family{"upsample", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseRepeat(n, n.Out, n.In[2])
		return unrepeat(r), []int{2}, cmp.Or(err, wideFloats(n))
	}}
	families[upstream.Repeat] = family{"broadcast", func(n *Builtin) (Rule, []int, error) {
		if rule, reads, err := recogniseRearrangement(n); err == nil {
			return rule, reads, nil
		}
		r, err := recogniseRepeat(n, n.In[0], n.Out)
		return r, []int{0}, err
	}}
}

// repeat gives each element several times in a row along some axes. Its shape has each such axis split in two, and
// repeated marks the second of each pair.
type repeat struct {
	shape    []int
	repeated []bool
}

func recogniseRepeat(n *Builtin, few, many array.Spec) (r repeat, err error) {
	if len(few.Shape) != len(many.Shape) {
		return r, n.misfit()
	}
	for axis, size := range few.Shape {
		r.shape, r.repeated = append(r.shape, size), append(r.repeated, false)
		if times := many.Shape[axis] / max(size, 1); size*times != many.Shape[axis] {
			return r, n.misfit()
		} else if times != 1 {
			r.shape, r.repeated = append(r.shape, times), append(r.repeated, true)
		}
	}
	return r, array.CheckShape(r.shape)
}

func (r repeat) String() string { return fmt.Sprint("repeat ", r.shape, r.repeated) }

func (r repeat) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reshape(in[0], prim.Reduced(r.shape, r.repeated)).Broadcast(slices.Clone(r.shape))
}

func (r repeat) gradient(op *Op, _ int) *Chain { return inverse(op, unrepeat(r)) }

// unrepeat sums what a repeat has made of each element.
type unrepeat repeat

func (r unrepeat) String() string { return "gradient of " + repeat(r).String() }

func (r unrepeat) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Reduce(prim.Sum, b.Reshape(in[0], r.shape), r.repeated)
}

func (r unrepeat) gradient(op *Op, _ int) *Chain { return inverse(op, repeat(r)) }
