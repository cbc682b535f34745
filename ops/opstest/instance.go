package opstest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/ops"
)

// recipe says how to rewrite a model, and what messages call the result.
type recipe struct {
	name    string
	options []ops.Option
	gpu     *cudaops.Device
}

// instance is one call of a builder, with its machine.
type instance struct {
	*built
	recipe
	slots []slot
	// initial is what the slots held when it was built.
	initial state
	// unbound names the variables that had no value then, and got zeros.
	unbound []string
	draws   []randomOp
	report  ops.Report
	machine G.VM
	// unfused returns an instance in which inner nodes have values. It is nil if they do in this one.
	unfused func() (*instance, error)
}

// randomOp draws the numbers that belong to a key.
type randomOp struct {
	*vm.Draws
	key uint64
}

func (c *check) build(model Model, r recipe) (in *instance, err error) {
	in = &instance{recipe: r}
	if in.built, err = newBuilt(model); err == nil {
		err = in.findSlots()
	}
	if err != nil {
		return nil, errs.In("building the model", err)
	}
	c.instances = append(c.instances, in)
	return in, nil
}

func (c *check) replace(model Model, r recipe) (*instance, error) {
	in, err := c.build(model, r)
	if err != nil {
		return nil, err
	}
	return in, in.rewrite(ops.Replace, c.mode)
}

func (c *check) fuse(model Model, r recipe) (*instance, error) {
	in, err := c.build(model, r)
	if err != nil {
		return nil, err
	}
	var replaced *instance
	in.unfused = func() (_ *instance, err error) {
		if replaced == nil {
			replaced, err = c.replace(model, r)
		}
		if err != nil {
			return nil, err
		}
		return replaced, replaced.sameGraph(in.built)
	}
	return in, in.rewrite(ops.Fuse, c.mode)
}

func (in *instance) rewrite(rewrite func(*G.ExprGraph, ...ops.Option) (ops.Report, error), m mode) (err error) {
	opts := append(slices.Clip(in.options), ops.Keep(in.handles(in.outputs)...))
	if in.gpu != nil {
		opts = append(opts, ops.On(in.gpu))
	}
	if in.report, err = rewrite(in.graph, opts...); err != nil {
		return err
	}
	for _, e := range in.report.Swapped {
		if place, found := in.placeOf[e.Node]; found {
			in.swaps[place] = append(in.swaps[place], strings.TrimPrefix(e.Reason, "now "))
		}
	}
	if err = in.findDraws(m); err == nil && in.gpu != nil {
		err = in.gpu.Move(in.handles(in.those(node.isWeight))...)
	}
	if err != nil {
		return err
	}
	return in.start(m)
}

// findDraws gives the random ops keys that go by their order.
func (in *instance) findDraws(m mode) error {
	for _, e := range in.report.Left {
		if kind := private.Kind(e.Node.Op()); kind == private.Random || kind == private.Dropout && m == training {
			return errs.New(errs.ErrArgument, "%s stays built in, and so draws other numbers in each run: %s", e.Op, e.Reason)
		}
	}
	var s vm.State
	err := s.Add(in.graph)
	keys := rand.NewPCG(1, 2)
	for _, d := range s.Draws {
		in.draws = append(in.draws, randomOp{d, keys.Uint64()})
	}
	return err
}

func (in *instance) start(m mode) (err error) {
	defer recovering(&err)
	if m == evaluation {
		in.machine = G.NewTapeMachine(in.graph, G.EvalMode())
	} else {
		in.machine = G.NewTapeMachine(in.graph)
	}
	return nil
}

// recovering is deferred around Gorgonia's own code.
func recovering(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v", p)
	}
}

func (in *instance) hasModes() bool { return slices.ContainsFunc(in.nodes, node.hasMode) }

// close puts back the statistics, whose tensors may be the user's.
func (in *instance) close() (err error) {
	if in.machine != nil {
		err = in.machine.Close()
		in.machine = nil // which has a finalizer, and through a probe would keep itself alive
	}
	for _, s := range in.slots {
		if s.statistic != nil {
			copy(s.statistic.Raw, s.asBuilt)
		}
	}
	return err
}

func (in *instance) String() string { return in.name }

func (in *instance) run(from state, d depth) (trace, error) {
	if d == everyNode && in.unfused != nil {
		replaced, err := in.unfused()
		if err != nil {
			return nil, err
		}
		return replaced.run(from.over(in.initial), d)
	}
	if err := in.execute(from); err != nil {
		return nil, err
	}
	return in.trace(d)
}

func (in *instance) execute(from state) error {
	if err := in.restore(from); err != nil {
		return err
	}
	in.machine.Reset()
	return errs.In(in.name+" fails to run", ops.Cause(in.machine.RunAll()))
}
