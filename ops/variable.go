package ops

import (
	"cmp"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// Variable returns a variable that holds t. If g has one of that name, it is returned if it holds t too, and is otherwise
// an error. G.NodeFromAny would silently take it for this one.
func Variable(g *G.ExprGraph, t tensor.Tensor, name string) (*G.Node, error) {
	n, err := variable(g, t, name)
	return n, errs.In("ops.Variable", err)
}

func variable(g *G.ExprGraph, t tensor.Tensor, name string) (*G.Node, error) {
	spec, err := value.SpecOf(t)
	switch err = cmp.Or(private.Check(), err); {
	case err != nil:
		return nil, err
	case g == nil:
		return nil, errs.New(errs.ErrArgument, "the graph is nil")
	case name == "":
		return nil, errs.New(errs.ErrArgument, "the name is empty")
	}
	switch named := private.VariablesNamed(g, name); {
	case len(named) == 0:
		return private.Variable(g, name, spec, t), nil
	case value.Same(named[0].Value(), t):
		return named[0], nil
	}
	return nil, errs.New(errs.ErrArgument, "the name %q is taken by another tensor", name)
}
