package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/internal/upstream"
)

// binding is what a Plan's schedule depends on that can change between runs.
type binding struct {
	layouts  []layout // of the inputs
	outputs  []output
	variants []lower.Variant // of the members that vary
}

// loaded is a Plan's schedule for a binding.
type loaded struct {
	*binding
	program backend.Program
	out     []backend.Value
	// started is out as the last stage got it.
	started []backend.Value
	// sources are the nodes other than variables whose gradients a machine may add up.
	sources G.Nodes
	// certain means that it runs on a device, and that no operand can make it fail.
	certain bool
}

type layout struct {
	place   prim.Place
	strides array.Strides
}

// output is a value that leaves the schedule.
type output struct {
	*member
	spec  array.Spec
	place prim.Place
	// to is the member's value or its pending one, or nil for the op's note.
	to *G.Value
	// copied keeps it apart from what later stages read, since a built-in op may overwrite it.
	copied bool
}

// layoutOf returns how the schedule takes an input's value. That of an opaque node is not there yet.
func (p *Plan) layoutOf(in *input, v *backend.Value) layout {
	switch {
	case in.OnDevice || v.Resident != nil:
		return layout{place: prim.OnDevice}
	case p.Device != nil && upstream.Kind(in.Op) == upstream.ScalarConstant:
		return layout{place: prim.Immediate}
	case p.Device != nil || in.opaque() || in.varies || v.Host.Count() == 0 || v.Host.Packed():
		return layout{place: prim.OnHost}
	}
	return layout{prim.AsItLies, v.Host.Strides}
}

// placeOf returns where a member's value is needed, or false if it can stay inside the schedule. A gradient goes to
// where its weights are.
func (p *Plan) placeOf(m *member) (place prim.Place, needed bool) {
	onHost := func(w *G.Node) bool { return !backend.IsOnDevice(w.Value()) }
	if m.onHost || slices.ContainsFunc(m.weights, onHost) {
		return prim.OnHost, true
	}
	return p.nearest(), m.anywhere || len(m.weights) > 0 || m.glance && !p.lean
}

// nearest returns the place that costs no transfer.
func (p *Plan) nearest() prim.Place {
	if p.Device == nil && !G.CUDA {
		return prim.OnHost
	}
	return prim.OnDevice
}

// bind returns the binding for the inputs in hand.
func (p *Plan) bind() *binding {
	b := new(binding)
	for i, in := range p.inputs {
		b.layouts = append(b.layouts, p.layoutOf(in, &p.in[i]))
	}
	for _, m := range p.varying {
		b.variants = append(b.variants, m.op.Variant())
	}
	for _, m := range p.members {
		if m.op.Into != nil {
			b.outputs = append(b.outputs, output{m, m.op.Out, p.nearest(), &m.pending, false})
		}
		if place, needed := p.placeOf(m); needed {
			b.outputs = append(b.outputs, output{m, m.op.Out, place, &m.value, m.mayOverwrite && p.Device == nil && m.stage < len(p.given)-1})
		}
		if spec, notes := m.op.Notes(); notes {
			b.outputs = append(b.outputs, output{m, spec, prim.OnHost, nil, false})
		}
	}
	return b
}

// lower writes the members in primitives. The origins in the graph are the members', in order.
func (p *Plan) lower(bound *binding) (prim.Graph, error) {
	b, results, outputs := p.Device.NewBuilder(), make([]prim.View, len(p.members)), bound.outputs
	b.Precision = p.Device.Precision(p.Precision)
	var inputs []prim.View
	for _, m := range p.members {
		b.Begin(m.origin(), m.stage)
		operands := make([]prim.View, len(m.sources))
		for i, source := range m.sources {
			if ^source == len(inputs) {
				inputs = append(inputs, addInput(b, p.inputs[^source].spec, bound.layouts[^source]))
			}
			if source < 0 {
				operands[i] = inputs[^source]
			} else {
				operands[i] = results[source]
			}
		}
		for results[m.index] = m.op.Lower(b, operands); len(outputs) > 0 && outputs[0].member == m; outputs = outputs[1:] {
			outputs[0].add(b, results[m.index], operands)
		}
	}
	return b.Graph, b.Err
}

func addInput(b *prim.Builder, spec array.Spec, l layout) prim.View {
	if l.place == prim.AsItLies {
		return b.StridedInput(&array.Array{Spec: spec, Strides: l.strides})
	}
	return b.Input(spec, l.place)
}

func (o *output) add(b *prim.Builder, result prim.View, operands []prim.View) {
	switch {
	case o.to == nil:
		result = o.op.LowerNote(b, operands)
	case o.copied:
		result = b.Copy(result)
	}
	b.Output(result, o.place)
}

// load makes sure of a schedule that fits the inputs.
func (p *Plan) load() error {
	if p.loaded != nil && p.fits() {
		return nil
	}
	p.unload()
	l := &loaded{binding: p.bind()}
	s, err := p.schedule(l.binding)
	if err == nil {
		l.program, err = p.Device.Compile(s)
	}
	if err != nil {
		return err
	}
	l.out, p.loaded = make([]backend.Value, len(l.outputs)), l
	l.certain = p.Device != nil && !slices.ContainsFunc(s.Steps, func(step prim.Step) bool { return sched.Fallible(step.Op) })
	p.forgetInnerGradients()
	return nil
}

func (p *Plan) fits() bool {
	fits := true
	for i, in := range p.inputs {
		if was, is := p.loaded.layouts[i], p.layoutOf(in, &p.in[i]); was != is {
			fits, in.varies = false, in.varies || was.place == prim.AsItLies || is.place == prim.AsItLies
		}
	}
	for i, m := range p.varying {
		fits = fits && m.op.Variant() == p.loaded.variants[i]
	}
	for _, o := range p.loaded.outputs {
		if len(o.weights) > 0 && o.to == &o.value {
			place, _ := p.placeOf(o.member)
			fits = fits && place == o.place
		}
	}
	return fits
}

func (p *Plan) unload() {
	if p.loaded != nil {
		p.loaded.program.Close()
		p.loaded = nil
	}
}

// forgetInnerGradients keeps G.BindDualValues from nodes that have no value on the host, where it would crash.
func (p *Plan) forgetInnerGradients() {
	inner := func(n *G.Node) bool {
		m := p.memberOf[n]
		return m != nil && !m.onHost
	}
	for _, n := range p.all {
		upstream.ForgetSources(n, func(of *G.Node) bool { return !of.IsVar() && (inner(n) || inner(of)) })
		for _, of := range n.DerivOf() {
			if !of.IsVar() && len(p.given) > 1 {
				p.loaded.sources = append(p.loaded.sources, of)
			}
		}
	}
}
