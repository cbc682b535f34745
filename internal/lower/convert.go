package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Convert] = family{"convert", recogniseConversion}
	families["Iop"] = family{"reshape", recogniseReshape}
}

// recogniseConversion rounds a float toward zero to make an integer, and fails the run if that does not fit.
func recogniseConversion(n *Builtin) (Rule, []int, error) {
	from, to := n.In[0].Type, n.Out.Type
	axes, fits := array.Loosely(n.In[0].Shape, n.Out.Shape)
	switch {
	case !fits:
		return nil, nil, n.misfit()
	case to.IsInt() && !from.IsHalf():
		return &Pointwise{expr.Narrowing(from, to), []array.Axes{axes}}, []int{0}, nil
	case !to.Holds(from):
		return nil, nil, errs.New(errs.ErrDtype, "there is no conversion from %v to %v", from, to)
	}
	return &Pointwise{expr.Convert(from, to), []array.Axes{axes}}, []int{0}, nil
}
