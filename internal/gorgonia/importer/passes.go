package importer

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// Options are those of Replace and Fuse.
type Options struct {
	vm.Settings
	Skip []string
	Keep G.Nodes
	// HasPrecision says that Settings has one, and Seed is nil if there is none.
	HasPrecision bool
	Seed         *uint64
	// AsBuilt makes warnings of the faults.
	AsBuilt bool
	// cost is about to be differentiated, by the wanted nodes.
	cost   *G.Node
	wanted map[*G.Node]bool
	// For Export, inputs are taken as variables. With forwardOnly the model has only what Keep needs.
	inputs                 G.Nodes
	exporting, forwardOnly bool
}

func (o *Options) skips(name string) bool { return slices.Contains(o.Skip, name) }

// pass changes the model. Whatever it leaves without readers is dropped before the next pass.
type pass func(*model)

func swapPasses() []pass {
	return []pass{
		retypeConstants, swapLayers, mendGradients, repairHelpers, swapConvolutions, swapPointwise, foldSizes, foldBroadcasts, swapBuiltins,
		guardOtherDtypes, swapPatterns, rebuildGradients, mergeSums, foldTransposes, separateGradients,
	}
}

// Run rewrites g in place.
func Run(g *G.ExprGraph, opts Options) (Result, error) {
	m, err := swapped(g, opts)
	if err != nil {
		return Result{}, err
	}
	m.seed()
	m.listFused(m.commit())
	return m.Result, nil
}

// swapped returns the model of a graph after all passes, unless it has a fault. Whether gradients can be rebuilt shows
// only late. If they cannot, it starts again without the repairs that need that.
func swapped(g *G.ExprGraph, opts Options) (m *model, err error) {
	for _, keepsGradients := range []bool{false, true} {
		if m, err = load(g, opts); err == nil {
			err = m.readSkips()
		}
		if err != nil {
			return nil, err
		}
		m.keepsGradients = keepsGradients
		if m.swapAll(); !m.staleGradients {
			break
		}
	}
	return m, m.refusal()
}

func (m *model) swapAll() {
	m.markUnswappable()
	m.findFaults()
	if m.Fuse {
		m.run(dropSpareGradients)
	}
	m.run(swapPasses()...)
	m.listLeft()
}

// readSkips takes any name that a report of this graph could print. A fused region's stands for those of its ops.
func (m *model) readSkips() error {
	var names []string
	for _, given := range m.Skip {
		parts := []string{given}
		if list, isRegion := strings.CutPrefix(given, "fused{"); isRegion {
			parts = strings.Fields(strings.TrimSuffix(list, "}"))
		}
		for _, part := range parts {
			name := strings.TrimLeft(part, "∂")
			if !skippable(name) && !slices.ContainsFunc(m.items, func(it *item) bool { return strings.TrimLeft(it.label, "∂") == name }) {
				return errs.New(errs.ErrArgument, "there is no op or rule named %q to skip", given)
			}
			names = append(names, name)
		}
	}
	m.Skip = names
	return nil
}

// seed gives each random op a key of its own, by its place among them.
func (m *model) seed() {
	if m.Seed == nil {
		return
	}
	keys := rand.NewPCG(*m.Seed, 0)
	for _, it := range m.items {
		if draws := vm.DrawsOf(it.op); draws != nil {
			draws.Restart(keys.Uint64())
		}
	}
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

func (m *model) listFused(a vm.Account) {
	m.Traffic = a.Traffic
	for _, r := range a.Regions {
		slices.Reverse(r.Labels)
		m.Fused = append(m.Fused, Change{r.Last, "fused{" + strings.Join(r.Labels, " ") + "}", fmt.Sprint(r.Nodes, " nodes in one")})
	}
	m.Dropped = slices.Grow(m.Dropped, len(a.Inner))
	for _, n := range a.Inner {
		m.Dropped = append(m.Dropped, Change{n, vm.OpOf(n).String(), "its value stays inside the schedule"})
	}
}

func (m *model) listLeft() {
	for _, it := range m.items {
		_, ours := it.op.(*vm.Op)
		_, hidden := it.op.(private.Hidden)
		_, checks := it.op.(vm.IndexCheck)
		if ours || hidden || checks || len(it.operands) == 0 && it.leftFor == "" || private.IsStatement(it.node) && it.refusal == nil {
			continue
		}
		m.Left = append(m.Left, Change{it.node, it.label, cmp.Or(it.leftFor, "no rule covers it")})
	}
}

// OnHost makes every node of g run on the CPU, whatever the build. It is for reference runs: gradients can no longer
// be added to the graph afterwards.
func OnHost(g *G.ExprGraph) error { return onHost(g, func(G.Op) bool { return true }) }

// OthersOnHost is OnHost for the ops that are not ours. Ours then keep their modes and their state.
func OthersOnHost(g *G.ExprGraph) error {
	return onHost(g, func(op G.Op) bool {
		_, ours := op.(*vm.Op)
		return !ours
	})
}

func onHost(g *G.ExprGraph, applies func(G.Op) bool) error {
	m, err := load(g, Options{})
	if err != nil {
		return err
	}
	for _, it := range m.items {
		if _, ok := it.op.(G.CUDADoer); ok && applies(it.op) {
			it.op = private.OnHost{Op: it.op}
		}
	}
	m.commit()
	return nil
}
