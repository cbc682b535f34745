package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// UpdateSlice returns x with a part in the place of some indices along an axis. They start at an offset, which is one integer
// that is read at run time. The run fails with [ErrRange] unless the part fits there.
func UpdateSlice(x *G.Node, axis int, offset, part *G.Node) (*G.Node, error) {
	return write("UpdateSlice", overwrite(axis), x, part, offset)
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
