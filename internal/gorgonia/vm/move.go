package vm

import (
	"slices"
	"weak"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// Move gives variables device tensors. It changes none unless it can move them all.
func Move(d *backend.Device, variables G.Nodes) error {
	for _, n := range variables {
		if err := checkMovable(n); err != nil {
			return err
		}
	}
	moved, made := make([]*backend.Resident, len(variables)), []*backend.Resident{}
	for i, n := range variables {
		r, isNew, err := moveValue(d, n)
		if err != nil {
			for _, r := range made {
				r.Free()
			}
			return errs.In(private.NameOf(n), err)
		}
		if moved[i] = r; isNew {
			made = append(made, r)
		}
	}
	for i, n := range variables {
		if r := moved[i]; r != nil {
			private.Bind(n, value.Wrapped(r))
			r.HeldBy(movedVariable{weak.Make(n)})
		}
	}
	return nil
}

func checkMovable(n *G.Node) error {
	specs, err := Check(n)
	switch {
	case n != nil && !n.IsVar():
		return errs.New(errs.ErrArgument, "%s is not a variable", private.NameOf(n))
	case err != nil:
		return err
	case n.Value() == nil:
		return errs.New(errs.ErrArgument, "%s has no value: give it one with G.Let first", private.NameOf(n))
	}
	spec, err := value.SpecOf(n.Value())
	if err == nil {
		err = (&array.Array{Spec: spec}).Conform(specs[0])
	}
	return errs.In(private.NameOf(n), err)
}

// moveValue returns nil for a value that stays on the host. That includes one which G.Set changes, since its readers
// stay built in.
func moveValue(d *backend.Device, n *G.Node) (r *backend.Resident, isNew bool, err error) {
	v := n.Value()
	if r = value.ResidentOf(v); r != nil && r.Successor() == nil {
		return r, false, d.Adopt(r)
	} else if r != nil {
		v = r.Successor()
	}
	t, isDense := v.(*tensor.Dense)
	if !isDense || slices.ContainsFunc(private.Readers(n), func(reader *G.Node) bool {
		return private.Kind(reader.Op()) == private.Set && private.Children(reader)[0] == n
	}) {
		return nil, false, nil
	}
	return d.Move(t, private.NameOf(n))
}

// movedVariable is a backend.Variable.
type movedVariable struct{ node weak.Pointer[G.Node] }

func (v movedVariable) Holds(r *backend.Resident) bool {
	n := v.node.Value()
	return n != nil && value.ResidentOf(n.Value()) == r
}

// MovedBack takes the total of the variable's gradients along, so that a stock solver can go on.
func (v movedVariable) MovedBack(r *backend.Resident) {
	n := v.node.Value()
	if n == nil {
		return
	}
	private.Bind(n, r.Successor())
	if total := private.Total(n); total != nil {
		if r := value.ResidentOf(*total); r != nil && r.Successor() != nil {
			*total = r.Successor()
		}
	}
}
