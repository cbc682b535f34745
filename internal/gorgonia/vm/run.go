package vm

import (
	"errors"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/prim"
)

// start begins a run of a tape.
func (p *Plan) start(t *tape) {
	p.run++
	p.tape, p.done, p.awaited, p.anyAlone, p.failure = t, 0, false, false, nil
}

// prepareSchedule reads the variables and the constants, and has a schedule ready for them.
func (p *Plan) prepareSchedule() error {
	if err := Verify(p.assumed); err != nil {
		return err
	}
	for _, in := range p.inputs {
		if in.opaque() {
			continue
		}
		v := in.Node.Value()
		if v == nil {
			return errs.New(errs.ErrArgument, "No value bound to node %v", in.Node.Name())
		}
		if err := p.take(in, v); err != nil {
			return err
		}
	}
	if err := p.load(); err != nil {
		return err
	}
	if p.Reuse {
		p.spareVariables()
	}
	return p.bindSources()
}

// take makes v an input's value for this run.
func (p *Plan) take(in *input, v G.Value) (err error) {
	to := &p.in[in.index]
	if in.value = v; p.Device == nil {
		to.Host, err = value.HostArray(v, in.spec)
	} else {
		*to, err = value.Where(v, in.spec)
	}
	if err != nil {
		return errs.In(in.Node.Name(), err)
	}
	return nil
}

// spareVariables gives up any memory that a variable is bound to, as when one run's result is the next run's input.
func (p *Plan) spareVariables() {
	for i := range p.variables {
		v := &p.variables[i]
		if a, err := array.From(v.Value()); err == nil && uintptr(a.Ptr()) != v.memory {
			v.memory = uintptr(a.Ptr())
			for j := range p.loaded.out {
				if out := &p.loaded.out[j].Host; out.Overlaps(&a) {
					out.Data = nil
				}
			}
		}
	}
}

// makeWayForCopy is for a trace, which copies each value into the one that its node holds.
func makeWayForCopy(n *G.Node) {
	if v := n.Value(); isPlaceholder(v) || value.ResidentOf(v) != nil {
		private.Bind(n, nil)
	}
}

// bindSources gives zeros to the sources that have no value yet. A stage pulls nodes forward, so that the machine may
// come to a gradient before the node that it belongs to, which it would not survive.
func (p *Plan) bindSources() error {
	for _, n := range p.loaded.sources {
		if dropPlaceholder(n); n.Value() != nil {
			continue
		}
		if spec, err := private.Spec(n); err == nil {
			a, err := array.New(spec)
			if err != nil {
				return err
			}
			clear(a.Data)
			private.Bind(n, private.Value(&a, 0))
		}
	}
	return nil
}

// runStage runs the next stage, given the values of the opaque nodes that it needs.
func (p *Plan) runStage(stage int, given []G.Value) error {
	if err := p.await(); err != nil {
		return err
	}
	for i, in := range p.given[stage] {
		if err := p.take(in, given[i]); err != nil {
			return err
		}
	}
	err := p.compute(stage)
	if errors.Is(err, errs.ErrOutOfMemory) && p.hasGlances() && !p.lean && p.Device != nil {
		p.lean = true
		if p.unload(); stage == 0 {
			if err = p.load(); err == nil {
				err = p.compute(stage)
			}
		}
	}
	if err != nil {
		return err
	}
	if p.done, p.awaited = stage+1, true; G.CUDA {
		return p.await()
	}
	return nil
}

func (p *Plan) hasGlances() bool {
	return slices.ContainsFunc(p.members, func(m *member) bool { return m.glance && !m.glanceOnHost })
}

// await makes sure that the last stage's values on the host are there. Until the machine comes to the first of those,
// it walks its tape while the device works. The machine drops some errors and asks again, so an error stays.
func (p *Plan) await() error {
	if l := p.loaded; p.awaited && l != nil {
		p.failure = l.session.Finish(p.done-1, l.started)
		clear(l.started)
	}
	p.awaited = false
	return p.failure
}

func (p *Plan) compute(stage int) error {
	l := p.loaded
	if l == nil {
		return errs.New(errs.ErrArgument, "the run has failed: call Reset before the next")
	}
	for i, o := range l.outputs {
		if o.stage == stage {
			l.out[i].Resident = nil
		}
	}
	if err := p.aimUpdates(stage); err != nil {
		return err
	}
	if err := p.allocateOutputs(stage, false); err != nil {
		return err
	}
	if err := p.startStage(stage); err != nil {
		return err
	}
	l.started = append(l.started[:0], l.out...)
	for i, o := range l.outputs {
		if o.stage == stage {
			if err := p.deliver(o, &l.out[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) startStage(stage int) error {
	if model, averages := p.loaded.models[stage]; averages {
		return p.runTogether(stage, model)
	}
	if err := p.loaded.session.Start(stage, p.in, p.loaded.out); err != nil {
		return err
	}
	return p.allocateOutputs(stage, true)
}

// allocateOutputs gives host memory to those that need it by now. Allocating the others can wait until the device is busy.
func (p *Plan) allocateOutputs(stage int, started bool) error {
	for i, o := range p.loaded.outputs {
		if to := &p.loaded.out[i].Host; o.stage == stage && o.place == prim.OnHost && to.Data == nil && started == p.Device.Stages(o.spec) {
			if err := o.op.allocate(to, o.spec, p.Device); err != nil {
				return errs.In(o.op.Name.Errors, err)
			}
			if started && o.glanceOnHost {
				clear(to.Data) // brings it into the cache while the device works
			}
		}
	}
	return nil
}

func (p *Plan) deliver(o output, v *backend.Value) error {
	if o.to == nil || o.direct {
		return nil
	}
	if o.place == prim.OnDevice {
		*o.to = value.Wrapped(v.Resident)
	} else if *o.to = private.Value(&v.Host, o.op.order(p.orderedLike(o.member))); !p.reusesOutputs() {
		v.Host.Data = nil
	}
	if o.to != &o.value {
		return nil
	}
	return placeTotals(o.weights, v.Resident)
}

// reusesOutputs reports whether a run writes into the last run's host memory.
func (p *Plan) reusesOutputs() bool { return p.Reuse && !G.CUDA }

// orderedLike returns the input whose data order a member's value has, if any.
func (p *Plan) orderedLike(m *member) G.Value {
	for ; m != nil && m.op.KeepsOrder(); m = p.memberOf[m.operands[0]] {
		if in := p.inputOf[m.operands[0]]; in != nil {
			return in.value
		}
	}
	return nil
}

// placeTotals moves the sums of the weights' gradients to where the machine is about to add one: to that tensor's
// device, or to the host if it is nil.
func placeTotals(weights G.Nodes, gradient *backend.Resident) (err error) {
	for _, w := range weights {
		if total := private.Total(w); total != nil && *total != nil {
			if *total, err = value.PlaceTotal(*total, gradient); err != nil {
				return errs.In("the gradient of "+w.Name(), err)
			}
		}
	}
	return nil
}

// end stores the results of a run that has succeeded, and lets go of its values.
func (p *Plan) end() error {
	err := p.await()
	for i := 0; err == nil && p.done == len(p.given) && p.done > 0 && i < len(p.loaded.outputs); i++ {
		if o := &p.loaded.outputs[i]; o.to == nil {
			o.op.keepStatistics(&p.loaded.out[i].Host)
		} else if o.direct {
			err, p.loaded.out[i] = value.Refresh(o.changes.value), backend.Value{}
		} else if o.changes != nil {
			err, *o.to = errs.In(o.op.Name.Errors, handTo(o.changes.value, *o.to, o.spec)), nil
		}
	}
	for _, m := range p.members {
		if m.bind(); m.pending != nil && err == nil {
			err = errs.In("cudaops.Into", m.store())
		}
		m.forget()
	}
	clear(p.in)
	p.tape = nil
	return err
}

// handTo lets a device tensor take the memory of a result, where it can.
func handTo(to, result G.Value, spec array.Spec) error {
	if from := value.ResidentOf(result); value.IsOnDevice(to) && from != nil {
		return value.ResidentOf(to).Take(from)
	}
	return value.Assign(to, result, spec)
}

func (m *member) store() error {
	err := handTo(m.op.Into, m.pending, m.op.Out)
	if err == nil {
		private.Bind(m.node, m.op.Into)
	}
	return err
}

// opaqueGradients returns the variables whose gradients come from opaque nodes, and so arrive on the host.
func (p *Plan) opaqueGradients() G.Nodes {
	return slices.DeleteFunc(slices.Clone(p.all), func(n *G.Node) bool {
		return !n.IsVar() || n.Deriv() == nil || p.memberOf[n.Deriv()] != nil
	})
}
