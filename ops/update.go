package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// UpdateSlice returns x with a part in the place of some indices along an axis. They start at an offset, which is one integer
// that is read at run time. The run fails with [ErrRange] unless the part fits there.
func UpdateSlice(x *G.Node, axis int, offset, part *G.Node) (*G.Node, error) {
	return write("UpdateSlice", overwrite(axis), x, part, offset)
}

// UpdateSliceInPlace is [UpdateSlice] for a variable, such as a cache of keys, or for the last such result for one. The
// variable's tensor has the result when a run ends, also that of a [Function] whose outputs need the node. Other nodes that
// read the variable see its old value.
//
// If there are none, a run of a fused graph or of a Function writes only the part, and a run that fails may have written it.
func UpdateSliceInPlace(x *G.Node, axis int, offset, part *G.Node) (*G.Node, error) {
	return written{name: "UpdateSliceInPlace", operands: G.Nodes{x, part, offset}, inPlace: true}.one(func(v []term) term {
		need(vm.IsLatest(x), errs.ErrArgument, "it takes a variable, or after an update of one the result of that")
		return overwrite(axis)(v)
	})
}

func overwrite(axis int) func(v []term) term {
	return func(v []term) term {
		x, part, offset, axis := v[0], v[1], v[2], v[0].Axis(axis)
		sameType(x, part)
		need(offset.Type.IsInt(), errs.ErrDtype, "the offset must be an integer")
		need(offset.Count() == 1, errs.ErrShape, "there must be one offset")
		need(len(part.Shape) == len(x.Shape) && part.Shape[axis] <= x.Shape[axis] && part.Equal(x.Resized(axis, part.Shape[axis])), errs.ErrShape,
			"the part can be shorter along axis %d, but cannot differ otherwise", axis)
		return lower.Apply(lower.Overwrite{Axis: axis}, x.Spec, x, part, offset)
	}
}
