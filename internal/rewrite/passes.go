package rewrite

import (
	"cmp"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Options are those of Replace and Fuse.
type Options struct {
	node.Settings
	Skip []string
	Keep G.Nodes
}

func (o *Options) skips(name string) bool { return slices.Contains(o.Skip, name) }

// pass changes the model. Whatever it leaves without readers is dropped before the next pass.
type pass func(*model)

var swapPasses = []pass{swapPointwise, foldSizes, foldBroadcasts, swapBuiltins}

// Run rewrites g in place.
func Run(g *G.ExprGraph, opts Options) (Result, error) {
	for _, name := range opts.Skip {
		if !skippable(name) {
			return Result{}, errs.New(errs.ErrArgument, "there is no op or rule named %q to skip", name)
		}
	}
	m, err := load(g, opts)
	if err != nil {
		return Result{}, err
	}
	if opts.Fuse {
		m.run(dropSpareGradients)
	}
	m.run(swapPasses...)
	m.listLeft()
	m.listFused(m.commit())
	return m.Result, nil
}

func (m *model) run(passes ...pass) {
	for _, p := range passes {
		p(m)
		m.sweep()
	}
}

// dropSpareGradients explains the gradients that G.Grad builds for operands nobody asked about. The sweep drops them.
func dropSpareGradients(m *model) {
	for _, it := range m.items {
		if it.readers == 0 {
			it.dropFor = "a gradient that nothing uses"
		}
	}
}

func (m *model) listFused(a node.Account) {
	for _, r := range a.Regions {
		m.Fused = append(m.Fused, Change{r.Last, r.Label, fmt.Sprint(r.Nodes, " nodes in one")})
	}
	for _, n := range a.Inner {
		m.Dropped = append(m.Dropped, Change{n, label(n.Op()), "its value stays inside the schedule"})
	}
}

func (m *model) listLeft() {
	for _, it := range m.items {
		_, ours := it.op.(*node.Op)
		_, hidden := it.op.(upstream.Hidden)
		if ours || hidden || len(it.operands) == 0 || upstream.IsStatement(it.node) {
			continue
		}
		m.Left = append(m.Left, Change{it.node, label(it.op), cmp.Or(it.leftFor, "no rule covers it")})
	}
}

// OnHost makes every node of g run on the CPU, whatever the build. It is for reference runs: gradients can no longer
// be added to the graph afterwards.
func OnHost(g *G.ExprGraph) error {
	m, err := load(g, Options{})
	if err != nil {
		return err
	}
	for _, it := range m.items {
		if _, ok := it.op.(G.CUDADoer); ok {
			it.op = upstream.OnHost{Op: it.op}
		}
	}
	m.commit()
	return nil
}
