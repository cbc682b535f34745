package node

import (
	"slices"
	"weak"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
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
			return errs.In(upstream.NameOf(n), err)
		}
		if moved[i] = r; isNew {
			made = append(made, r)
		}
	}
	for i, n := range variables {
		if r := moved[i]; r != nil {
			upstream.Bind(n, r.Value())
			r.HeldBy(movedVariable{weak.Make(n)})
		}
	}
	return nil
}

func checkMovable(n *G.Node) error {
	specs, err := Check(n)
	switch {
	case n != nil && !n.IsVar():
		return errs.New(errs.ErrArgument, "%s is not a variable", upstream.NameOf(n))
	case err != nil:
		return err
	case n.Value() == nil:
		return errs.New(errs.ErrArgument, "%s has no value: give it one with G.Let first", upstream.NameOf(n))
	}
	spec, err := backend.SpecOf(n.Value())
	if err == nil {
		err = (&array.Array{Spec: spec}).Conform(specs[0])
	}
	return errs.In(upstream.NameOf(n), err)
}

// moveValue returns nil for a value that stays on the host. That includes one which G.Set changes, since its readers
// stay built in.
func moveValue(d *backend.Device, n *G.Node) (r *backend.Resident, isNew bool, err error) {
	v := n.Value()
	if r = backend.ResidentOf(v); r != nil && r.Successor() == nil {
		return r, false, d.Adopt(r)
	} else if r != nil {
		v = r.Successor()
	}
	t, isDense := v.(*tensor.Dense)
	if !isDense || slices.ContainsFunc(upstream.Readers(n), func(reader *G.Node) bool {
		return upstream.Kind(reader.Op()) == upstream.Set && upstream.Children(reader)[0] == n
	}) {
		return nil, false, nil
	}
	return d.Move(t, upstream.NameOf(n))
}

// movedVariable is a backend.Variable.
type movedVariable struct{ node weak.Pointer[G.Node] }

func (v movedVariable) Holds(r *backend.Resident) bool {
	n := v.node.Value()
	return n != nil && backend.ResidentOf(n.Value()) == r
}

// MovedBack takes the total of the variable's gradients along, so that a stock solver can go on.
func (v movedVariable) MovedBack(r *backend.Resident) {
	n := v.node.Value()
	if n == nil {
		return
	}
	upstream.Bind(n, r.Successor())
	if total := upstream.Total(n); total != nil {
		if r := backend.ResidentOf(*total); r != nil && r.Successor() != nil {
			*total = r.Successor()
		}
	}
}
