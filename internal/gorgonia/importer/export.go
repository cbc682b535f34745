package importer

import (
	"fmt"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/exec"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// Export is what Compile needs to know.
type Export struct {
	Options
	Inputs, Outputs G.Nodes
	// Detached takes the variables' tensors as they are now, so that the model does not keep the graph alive.
	Detached bool
	// HostOps is held while an op runs that is not ours, since nothing says that it is safe for concurrent use.
	HostOps *sync.Mutex
}

// Model returns the part of a graph that gives some outputs, in evaluation mode. It changes nothing.
func (e Export) Model() (*exec.Model, Result, error) {
	g, err := e.check()
	if err != nil {
		return nil, Result{}, err
	}
	e.Keep, e.inputs, e.Fuse, e.exporting = e.Outputs, e.Inputs, true, true
	e.forwardOnly = !slices.ContainsFunc(ancestors(e.Outputs, e.Inputs), private.IsGradient)
	m, err := swapped(g, e.Options)
	if err != nil {
		return nil, Result{}, err
	}
	x := newExporter(e, m)
	return x.to, m.Result, x.run()
}

func (e Export) check() (*G.ExprGraph, error) {
	if len(e.Outputs) == 0 {
		return nil, errs.New(errs.ErrArgument, "there are no outputs")
	}
	all := slices.Concat(e.Outputs, e.Inputs)
	if _, err := vm.Check(all...); err != nil {
		return nil, err
	}
	for i, n := range e.Inputs {
		if slices.Contains(e.Inputs[:i], n) {
			return nil, errs.New(errs.ErrArgument, "%s is among the inputs twice", private.NameOf(n))
		}
	}
	return vm.GraphOf(all...), nil
}

// scope returns the nodes that a model is made of, each after its operands.
func (o *Options) scope(g *G.ExprGraph) (nodes G.Nodes, drafts []vm.Draft, err error) {
	if o.forwardOnly {
		nodes = ancestors(o.Keep, o.inputs)
	} else if nodes, err = private.Sorted(g, o.Keep...); err != nil {
		return nil, nil, err
	}
	drafts = vm.Drafts(nodes)
	for i := range drafts {
		if slices.Contains(o.inputs, drafts[i].Node) {
			drafts[i].Op, drafts[i].Operands = nil, nil
		}
	}
	return nodes, drafts, nil
}

// ancestors returns some nodes and all that they read, as far as the inputs, each after its operands.
func ancestors(of, inputs G.Nodes) (sorted G.Nodes) {
	seen := map[*G.Node]bool{}
	var visit func(*G.Node)
	visit = func(n *G.Node) {
		if seen[n] {
			return
		}
		if seen[n] = true; !slices.Contains(inputs, n) {
			for _, o := range vm.Operands(n) {
				visit(o)
			}
		}
		sorted = append(sorted, n)
	}
	for _, n := range of {
		visit(n)
	}
	return sorted
}

// Build calls the user's function on a new graph that has a variable for each spec. A panic, as from G.Must, is an error.
func Build(specs []array.Spec, build func(*G.ExprGraph, ...*G.Node) (G.Nodes, error)) (inputs, outputs G.Nodes, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w", r)
		default:
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	g := G.NewGraph()
	inputs = variables(g, "gorgems: input ", specs)
	outputs, err = build(g, slices.Clone(inputs)...)
	return inputs, outputs, err
}
