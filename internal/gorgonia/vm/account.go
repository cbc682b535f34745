package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// Account says what fusion makes of a graph.
type Account struct {
	// Regions are the pointwise nodes that become one program. The schedule goes on to join those to each other, to
	// products and to sums, but only a run makes it, since a LispMachine needs none.
	Regions []Region
	// Inner are the nodes whose values stay inside the schedule.
	Inner G.Nodes
	Traffic
}

// Traffic is the bytes that each run on a device transfers, with the variables where they are now.
type Traffic struct {
	Up, Down int
	// OfWeights is how many of those are variables with a gradient, or their gradients.
	OfWeights int
}

func (p *Plan) traffic() (t Traffic) {
	for _, in := range p.inputs {
		if private.Kind(in.Op) == private.ScalarConstant || in.OnDevice || in.Op == nil && value.IsOnDevice(in.Node.Value()) {
			continue
		}
		if t.Up += in.spec.Bytes(); in.Op == nil && in.Node.Deriv() != nil && len(in.spec.Shape) > 0 {
			t.OfWeights += in.spec.Bytes()
		}
	}
	for _, m := range p.members {
		if op, err := m.op.Current(); err == nil && op.Statistics() != nil {
			t.Down += op.Statistics().Out.Bytes()
		}
		if place, needed := p.placeOf(m); !needed || place != prim.OnHost {
			continue
		}
		if t.Down += m.op.Out.Bytes(); !m.onHost && len(m.op.Out.Shape) > 0 {
			t.OfWeights += m.op.Out.Bytes()
		}
	}
	return t
}

// Region is nodes of which only the last is read from outside.
type Region struct {
	Last  *G.Node
	Nodes int
	// Labels are the distinct ones of their ops, last first.
	Labels []string

	instructions, operands int
}

// claim says that all readers of a member so far are in one region, or with nil that they are not.
type claim struct {
	region *Region
	made   bool
}

func (p *Plan) account() (a Account) {
	if p.Device != nil || G.CUDA {
		a.Traffic = p.traffic()
	}
	if !p.Fuse {
		return a
	}
	claims, regions := make([]claim, len(p.members)), []*Region{}
	for _, m := range slices.Backward(p.members) {
		_, needed := p.placeOf(m)
		inner, r := !needed && m.op.Into == nil, claims[m.index].region
		if inner {
			a.Inner = append(a.Inner, m.node)
		}
		if AsPointwise(m.op) == nil {
			r = nil
		} else if !inner || r == nil || !r.take(m) {
			r = &Region{Last: m.node, operands: 1}
			r.take(m)
			regions = append(regions, r)
		}
		p.claimOperands(claims, m, r)
	}
	for _, r := range slices.Backward(regions) {
		if r.Nodes > 1 {
			a.Regions = append(a.Regions, *r)
		}
	}
	slices.Reverse(a.Inner)
	return a
}

// take adds a member, unless the region would grow too large.
func (r *Region) take(m *member) bool {
	instructions, operands := r.instructions+len(AsPointwise(m.op).Program.Code), r.operands+len(m.operands)-1
	if r.Nodes > 0 && (instructions > sched.MaxInstructions || operands > sched.MaxOperands) {
		return false
	}
	if r.Nodes, r.instructions, r.operands = r.Nodes+1, instructions, operands; !slices.Contains(r.Labels, m.op.Name.Label) {
		r.Labels = append(r.Labels, m.op.Name.Label)
	}
	return true
}

// claimOperands leaves out one that the reader broadcasts, since the region would repeat its work.
func (p *Plan) claimOperands(claims []claim, reader *member, r *Region) {
	for _, source := range reader.sources {
		if source.IsInput {
			continue
		}
		c, count := &claims[source.Index], p.members[source.Index].op.Out.Count()
		if c.made && c.region != r || count > 1 && count != reader.op.Out.Count() {
			*c = claim{nil, true}
		} else {
			*c = claim{r, true}
		}
	}
}
