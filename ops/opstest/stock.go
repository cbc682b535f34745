package opstest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/ops"
)

func (c *check) equivalent(model Model) error {
	if err := c.takes("Steps", "Strict"); err != nil {
		return err
	}
	replaced, err := c.rewriteForStock(model, "replaced", ops.Replace)
	if err != nil {
		return err
	}
	fused, err := c.rewriteForStock(model, "fused", ops.Fuse)
	if err != nil {
		return err
	}
	reference, err := c.newStock(model, replaced)
	if err = cmp.Or(err, fused.sameGraph(replaced.built), replaced.checkBound(nil)); err != nil {
		return err
	}
	exactly := *c
	exactly.tolerance = new(0.0)
	toReplaced := comparison{check: &exactly, got: fused, want: replaced}
	return c.eachStep(fused, replaced.initial, stockSolver, func(from state) error {
		if err := reference.compare(model, from); err != nil {
			return err
		}
		return toReplaced.compare(from)
	})
}

// rewriteForStock keeps the dropouts that train out of any pattern, since stock needs their masks.
func (c *check) rewriteForStock(model Model, name string, rewrite func(*G.ExprGraph, ...ops.Option) (ops.Report, error)) (*instance, error) {
	in, err := c.build(model, c.where(name))
	if err != nil {
		return nil, err
	}
	if c.mode == training {
		dropouts := in.those(func(n node) bool { return n.label == "dropout" && n.isForward() })
		in.options = append(in.options, ops.Keep(in.handles(dropouts)...))
	}
	return in, in.rewrite(rewrite, c.mode)
}

// stock runs the built-in ops, each on its own copy of the operands, and puts the right value in the place of a wrong one.
type stock struct {
	*check
	*instance
	replaced *instance
	// left has the nodes that stay built in, and so stay wrong.
	left map[int]bool
	// These belong to one run. ours is that of replaced, and computed has what the built-in ops have given so far.
	from           state
	ours, computed trace
	// overruled has the nodes that have got another value than their op's.
	overruled map[int]bool
}

func (c *check) newStock(model Model, replaced *instance) (*stock, error) {
	s := &stock{check: c, replaced: replaced, left: map[int]bool{}}
	for _, e := range replaced.report.Left {
		s.left[replaced.placeOf[e.Node]] = true
	}
	if !slices.ContainsFunc(replaced.nodes, replaced.canProbe) {
		c.note("stock", "the model has no built-in op, as after ops.Grad, so only fusing is checked")
	}
	var err error
	if s.instance, err = s.probed(model, func(p probe) G.Op { return isolated{p} }); err != nil {
		return nil, err
	}
	if err := importer.OthersOnHost(s.graph); err != nil {
		return nil, err
	}
	return s, s.start(c.mode)
}

// probed builds the model with a probe around each built-in op, and with replaced's keys for the random ops of ours.
func (s *stock) probed(model Model, wrap func(probe) G.Op) (*instance, error) {
	in, err := s.build(model, recipe{name: "stock"})
	if err == nil {
		err = in.sameGraph(s.replaced.built)
	}
	if err != nil {
		return nil, err
	}
	in.swaps = s.replaced.swaps
	for place, n := range in.nodes {
		if d := vm.DrawsOf(n.op); d != nil {
			in.draws = append(in.draws, randomOp{d, s.replaced.keyOf(vm.DrawsOf(s.replaced.nodes[place].op))})
		} else if in.canProbe(n) {
			private.SetOp(n.Node, wrap(probe{n.op, s, in, place}))
		} else if own, err := fetch(n.Value(), n.spec); err == nil && private.Kind(n.op) == private.TensorConstant { // which stock may overwrite
			private.SetOp(n.Node, private.ConstantOp(private.Value(own, 0)))
			private.Unbind(n.Node)
		}
	}
	return in, nil
}

func (in *instance) keyOf(d *vm.Draws) uint64 {
	if i := slices.IndexFunc(in.draws, func(r randomOp) bool { return r.Draws == d }); i >= 0 {
		return in.draws[i].key
	}
	return 0 // nothing reads it
}

// canProbe leaves out an op that has to overwrite its operand, for G.Set.
func (in *instance) canProbe(n node) bool {
	lacksValue := func(o int) bool { return !in.nodes[o].hasValue }
	stores := func(r int) bool {
		set := in.nodes[r]
		return private.Kind(set.op) == private.Set && set.operands[1] == in.placeOf[n.Node] && vm.StoresItself(in.nodes[set.operands[0]].Node, n.Node)
	}
	return private.Kind(n.op) != "" && !private.IsConstant(n.op) && n.hasValue &&
		!slices.ContainsFunc(n.operands, lacksValue) && !slices.ContainsFunc(n.readers, stores)
}

func (s *stock) run(from state, d depth) (_ trace, err error) {
	if s.ours, err = s.replaced.run(from, everyNode); err != nil {
		return nil, err
	}
	s.from, s.computed, s.overruled = from, trace{}, map[int]bool{}
	return s.instance.run(from, d)
}

// compare falls back on finite differences where stock has built its gradients wrongly.
func (s *stock) compare(model Model, from state) error {
	c := comparison{check: s.check, got: s.replaced, want: s, yardstick: s.replaced, halvesExact: true}
	err := c.compare(from)
	if m, isMismatch := errors.AsType[*mismatch](err); isMismatch {
		name := s.gradientCorrection(m)
		if name == "" {
			return fmt.Errorf("%w\n\tthat is none of the known corrections of stock (%s)", m, manual)
		}
		s.corrected(name, m.text+"\n\tso the gradients are compared with finite differences instead")
		return s.differences(s.replaced, from, nil)
	}
	if err != nil || from.step > 0 || G.CUDA { // in which build stock's machine has no kernels
		return err
	}
	return s.watchMachine(model)
}

// watchMachine runs the ops as stock's machine does, on views and in place, to note where that alone makes a difference.
func (s *stock) watchMachine(model Model) error {
	in, err := s.probed(model, func(p probe) G.Op { return inPlace{p} })
	if err == nil {
		err = in.start(s.mode)
	}
	if err != nil {
		return err
	}
	after, err := in.run(s.from, resultsOnly)
	for place, slot := range in.slots {
		if p := (point{afterRun, place}); err == nil && slot.variable != nil && s.isUnchanged(p) && gapOf(after[p], s.ours[p]).unequal > 0 {
			s.corrected(ofTheMachine, in.result(p)+"\n\t"+gapOf(after[p], s.ours[p]).show("stock", "the correction"))
		}
	}
	return err
}

const ofTheMachine = "an op on a view, or on memory that another has overwritten"

// isUnchanged reports whether our run has left a slot alone.
func (s *stock) isUnchanged(p point) bool {
	return gapOf(s.ours[p], s.from.values[s.slots[p.place].name]).unequal == 0
}
