package node

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/sched"
)

// Account says what fusion makes of a graph.
type Account struct {
	// Regions are the steps that compute several nodes.
	Regions []Region
	// Inner are the nodes whose values stay inside the schedule.
	Inner G.Nodes
}

// Region is nodes that one step computes.
type Region struct {
	Last  *G.Node
	Nodes int
	Label string
}

// likelySchedule returns the one for packed inputs on the host. If there is none, a run will say why.
func (p *Plan) likelySchedule() *sched.Schedule {
	for i, in := range p.inputs {
		p.in[i].Host = array.Array{Spec: in.spec, Strides: array.RowMajor(in.spec.Shape)}
	}
	s, err := p.schedule(p.bind())
	if err != nil {
		return new(sched.Schedule)
	}
	return s
}

func (p *Plan) account() (a Account) {
	for _, step := range p.likelySchedule().Steps {
		if len(step.Origins) < 2 {
			continue
		}
		var labels []string
		for _, i := range step.Origins {
			if label := p.members[i].op.Name.Label; !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
		last := p.members[slices.Max(step.Origins)].node
		a.Regions = append(a.Regions, Region{last, len(step.Origins), "fused{" + strings.Join(labels, " ") + "}"})
	}
	for _, m := range p.members {
		if _, needed := p.placeOf(m); !needed && m.op.Into == nil {
			a.Inner = append(a.Inner, m.node)
		}
	}
	return a
}

// Schedule returns the schedule of a graph that Replace or Fuse has seen, for inputs that are packed and on the host.
func Schedule(g *G.ExprGraph, nodes G.Nodes) *sched.Schedule {
	drafts := Drafts(nodes)
	p := newPlan(drafts, SettingsOf(g))
	p.look(drafts)
	return p.likelySchedule()
}
