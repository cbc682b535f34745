package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/exec"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// binding is what a Plan's schedule depends on that can change between runs.
type binding struct {
	layouts  []graph.Layout // of the inputs
	outputs  []output
	variants []variant // of the members that vary
	// moving are the slices whose ranges are operands. Those follow the inputs.
	moving []*member
	// latest has what the members so far make of each variable that they change.
	latest map[*input]graph.Value
	buckets
}

// loaded is a Plan's schedule for a binding.
type loaded struct {
	*binding
	session backend.Session
	out     []backend.Value
	// started is out as the last stage got it.
	started []backend.Value
	// sources are the nodes other than variables whose gradients a machine may add up.
	sources G.Nodes
	// certain means that it runs on a device, and that no operand can make it fail.
	certain bool
	ballast *byte
}

// output is a value that leaves the schedule.
type output struct {
	*member
	spec  array.Spec
	place prim.Place
	// to is the member's value, its pending one or a variable's next, or nil for the statistics of a built-in batch norm.
	to *G.Value
	// changes is that variable, and direct means that in this run the output is in its memory.
	changes *input
	direct  bool
}

// layoutOf returns how the schedule takes an input's value. That of an opaque node is not there yet.
func (p *Plan) layoutOf(in *input, v *backend.Value) graph.Layout {
	switch {
	case in.OnDevice || v.Resident != nil:
		return graph.Layout{Place: prim.OnDevice}
	case p.Device != nil && private.Kind(in.Op) == private.ScalarConstant:
		return graph.Layout{Place: prim.Immediate}
	case p.Device != nil || in.opaque() || in.varies || v.Host.Count() == 0 || v.Host.Packed():
		return graph.Layout{Place: prim.OnHost}
	}
	return graph.Layout{Place: prim.AsItLies, Strides: v.Host.Strides}
}

// placeOf returns where a member's value is needed, or false if it can stay inside the schedule. A gradient goes to
// where its weights are.
func (p *Plan) placeOf(m *member) (place prim.Place, needed bool) {
	onHost := func(w *G.Node) bool { return !value.IsOnDevice(w.Value()) }
	if m.onHost || m.glanceOnHost || slices.ContainsFunc(m.weights, onHost) {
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

// bind returns the graph for the inputs in hand.
func (p *Plan) bind() (*graph.Graph, *binding, error) {
	g, b := &graph.Graph{Precision: p.Precision, Nodes: make([]graph.Node, 0, len(p.members))}, &binding{latest: map[*input]graph.Value{}}
	for i, in := range p.inputs {
		b.layouts = append(b.layouts, p.layoutOf(in, &p.in[i]))
		g.AddInput(graph.Input{Spec: in.spec, Layout: b.layouts[i]})
	}
	for _, m := range p.varying {
		b.variants = append(b.variants, m.op.variant())
	}
	results := make([]graph.Value, len(p.members))
	for _, m := range p.members {
		n, err := m.asNode(results)
		if err != nil {
			return nil, nil, err
		}
		if p.moved[m.op.Live] {
			n.Op, b.moving = graph.NewOp(n.Indexed()), append(b.moving, m)
			n.Operands = append(n.Operands, g.AddInput(graph.Input{Spec: n.In[1]}))
		}
		results[m.index] = g.Add(n)
		p.addOutputs(g, b, m)
	}
	return g, b, p.fillBuckets(g, b)
}

func (m *member) asNode(results []graph.Value) (n graph.Node, err error) {
	n = graph.Node{Operands: slices.Clone(m.sources), Origin: m.origin(), Stage: m.stage}
	for i, v := range n.Operands {
		if !v.IsInput {
			n.Operands[i] = results[v.Index]
		}
	}
	n.Op, err = m.op.Current()
	return n, err
}

// addOutputs adds those of the member whose node is the graph's last.
func (p *Plan) addOutputs(g *graph.Graph, b *binding, m *member) {
	add := func(place prim.Place, to *G.Value, copied bool) {
		last := len(g.Nodes) - 1
		g.Outputs = append(g.Outputs, graph.Output{Node: last, Place: place, Copied: copied, OfWeight: len(m.weights) > 0})
		b.outputs = append(b.outputs, output{member: m, spec: g.Nodes[last].Out, place: place, to: to})
	}
	if m.updates != nil {
		add(p.in[m.updates.index].Place(), new(G.Value), false)
		b.outputs[len(b.outputs)-1].changes = m.updates
	}
	if m.op.Into != nil {
		add(p.nearest(), &m.pending, false)
	}
	if place, needed := p.placeOf(m); needed { // a built-in op may overwrite it before a later stage reads it
		add(place, &m.value, m.mayOverwrite && p.Device == nil && m.stage < len(p.given)-1)
	}
	n := g.Nodes[len(g.Nodes)-1]
	if n.Statistics() != nil {
		g.Add(graph.Node{Op: graph.NewOp(n.Statistics()), Operands: n.Operands, Origin: n.Origin, Stage: n.Stage})
		add(prim.OnHost, nil, false)
	}
	for _, c := range n.Changes() {
		variable := p.inputs[n.Operands[c.Operand].Index]
		before, changed := b.latest[variable]
		if !changed {
			before = n.Operands[c.Operand]
		}
		b.latest[variable] = g.Add(graph.Node{Op: graph.NewOp(c.Op), Operands: []graph.Value{n.Operands[0], before}, Origin: n.Origin, Stage: n.Stage})
		add(p.in[variable.index].Place(), new(G.Value), false)
		b.outputs[len(b.outputs)-1].changes = variable
	}
}

// load makes sure of a session that fits the inputs.
func (p *Plan) load() error {
	if p.loaded != nil && p.fits() {
		return p.takeRanges()
	}
	p.unload()
	g, b, err := p.bind()
	if err != nil {
		return err
	}
	e, err := exec.Compile(g, p.Device)
	if err != nil {
		return err
	}
	p.loaded = &loaded{binding: b, session: e.NewSession(), out: make([]backend.Value, len(b.outputs))}
	if !p.reusesOutputs() {
		p.loaded.ballast = ballastFor(b.outputs)
	}
	p.loaded.certain = p.Device != nil && !slices.ContainsFunc(e.Steps, func(step prim.Step) bool { return sched.Fallible(step.Op) })
	p.in = slices.Grow(p.in[:len(p.inputs)], len(b.moving))[:len(g.Inputs)]
	p.forgetInnerGradients()
	return p.takeRanges()
}

// takeRanges gives the slices that move their operands for this run.
func (p *Plan) takeRanges() error {
	for i, m := range p.loaded.moving {
		op, err := m.op.Live.current(m.op.Op.Op, nil)
		to := &p.in[len(p.inputs)+i].Host
		if err == nil {
			*to, err = array.New(op.Indexed().In[1])
		}
		if err != nil {
			return errs.In(m.op.Name.Errors, err)
		}
		op.Indices(array.Elements[int](to))
	}
	return nil
}

func (p *Plan) fits() bool {
	fits := true
	for i, in := range p.inputs {
		if was, is := p.loaded.layouts[i], p.layoutOf(in, &p.in[i]); was != is {
			fits, in.varies = false, in.varies || was.Place == prim.AsItLies || is.Place == prim.AsItLies
		}
	}
	for i, m := range p.varying {
		if m.op.variant() == p.loaded.variants[i] || p.moved[m.op.Live] {
			continue
		}
		if _, moves := m.op.Live.(Bounds); moves {
			p.moved[m.op.Live] = true
		}
		fits = false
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
		p.loaded.session.Close()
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
		private.ForgetSources(n, func(of *G.Node) bool { return !of.IsVar() && (inner(n) || inner(of)) })
		for _, of := range n.DerivOf() {
			if !of.IsVar() && len(p.given) > 1 {
				p.loaded.sources = append(p.loaded.sources, of)
			}
		}
	}
}

// Schedule returns the schedule of a graph that Replace or Fuse has seen, for inputs that are packed and on the host.
func Schedule(g *G.ExprGraph, nodes G.Nodes) (*sched.Schedule, error) {
	drafts := Drafts(nodes)
	s := SettingsOf(g)
	s.World = nil // which needs the weights on its device
	p := newPlan(drafts, s)
	p.look(drafts)
	for i, in := range p.inputs {
		p.in[i].Host = array.Array{Spec: in.spec, Strides: array.RowMajor(in.spec.Shape)}
	}
	ours, _, err := p.bind()
	if err != nil {
		return nil, err
	}
	return exec.Schedule(ours, p.Device), nil
}
