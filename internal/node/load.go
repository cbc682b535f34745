package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

// loaded is a Plan's schedule for the places and layouts that its inputs have.
type loaded struct {
	program backend.Program
	layouts []layout // of the inputs
	outputs []output
	out     []backend.Value
	// started is out as the last stage got it.
	started []backend.Value
	// sources are the nodes other than variables whose gradients a machine may add up.
	sources G.Nodes
}

type layout struct {
	place   prim.Place
	strides array.Strides
}

// output is a value that leaves the schedule.
type output struct {
	*member
	place prim.Place
	// to is the member's value or its pending one.
	to *G.Value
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
	onHost := func(w *G.Node) bool { return backend.ResidentOf(w.Value()) == nil }
	if m.onHost || slices.ContainsFunc(m.weights, onHost) {
		return prim.OnHost, true
	}
	return p.nearest(), m.anywhere || len(m.weights) > 0 || m.glance && !p.lean
}

// nearest returns the place that costs no transfer.
func (p *Plan) nearest() prim.Place {
	if p.Device == nil {
		return prim.OnHost
	}
	return prim.OnDevice
}

// lower writes the members in primitives. The origins in the graph are the members', in order.
func (p *Plan) lower(in []backend.Value) (g prim.Graph, l *loaded) {
	b, views := p.Device.NewBuilder(), make(map[*G.Node]prim.View, len(p.members)+len(p.inputs))
	l = new(loaded)
	for _, m := range p.members {
		b.Begin(prim.Origin{Op: m.op.Name.Errors, Name: upstream.OwnName(m.node), ID: m.node.ID()}, m.stage)
		operands := make([]prim.View, len(m.operands))
		for i, o := range m.operands {
			if source := p.inputOf[o]; source != nil && source.index == len(l.layouts) {
				views[o] = l.addInput(b, source, p.layoutOf(source, &in[source.index]))
			}
			operands[i] = views[o]
		}
		views[m.node] = m.op.Lower(b, operands)
		l.addOutputs(b, m, views[m.node])
	}
	return b.Graph, l
}

func (l *loaded) addInput(b *prim.Builder, in *input, lay layout) prim.View {
	if l.layouts = append(l.layouts, lay); lay.place == prim.AsItLies {
		return b.StridedInput(&array.Array{Spec: in.spec, Strides: lay.strides})
	}
	return b.Input(in.spec, lay.place)
}

func (l *loaded) addOutputs(b *prim.Builder, m *member, v prim.View) {
	p := m.plan
	if m.op.Into != nil {
		b.Output(v, p.nearest())
		l.outputs = append(l.outputs, output{m, p.nearest(), &m.pending})
	}
	if place, needed := p.placeOf(m); needed {
		if m.mayOverwrite && p.Device == nil && m.stage < len(p.given)-1 { // a later stage may still read v
			v = b.Copy(v)
		}
		b.Output(v, place)
		l.outputs = append(l.outputs, output{m, place, &m.value})
	}
}

// load makes sure of a schedule that fits the inputs.
func (p *Plan) load() (err error) {
	if p.loaded != nil && p.fits() {
		return nil
	}
	p.unload()
	g, l := p.lower(p.in)
	if l.program, err = p.Device.Load(g); err != nil {
		return err
	}
	l.out, p.loaded = make([]backend.Value, len(l.outputs)), l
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
