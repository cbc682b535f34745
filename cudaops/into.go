package cudaops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// Into makes dst the destination of a node of ours, in machines that have not run yet. When a run ends dst holds the
// node's result and is its Value; a run that fails leaves dst untouched.
//
// With a *Tensor the result never leaves the device, and costs no copy. That tensor may be one of the graph's inputs
// too, so that each run updates it. With a host tensor, best from [NewPinned], runs allocate nothing for the result.
//
// With -tags cuda, clones and subgraphs share dst. In an ordinary build, call Into after ops.Fuse or ops.Replace with
// ops.On, and only runs of that whole graph write to dst.
func Into(n *G.Node, dst G.Value) error { return errs.In("cudaops.Into", into(n, dst)) }

func into(n *G.Node, dst G.Value) error {
	specs, err := vm.Check(n)
	if err != nil {
		return err
	}
	if _, ok := n.Op().(*vm.Op); !ok {
		return errs.New(errs.ErrArgument, "node %s has no op of ours: call ops.Replace first", n.Name())
	}
	have, err := value.SpecOf(dst)
	if err != nil {
		return err
	}
	if have.Type != specs[0].Type {
		return errs.New(errs.ErrDtype, "a result of %v does not fit a destination of %v", specs[0], have)
	}
	if err := have.MustHold(specs[0].Shape); err != nil {
		return err
	}
	return vm.SetInto(n, dst)
}
