package node

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/sched"
)

// A model that builds a new graph for each batch comes back to the same few structures. A schedule holds no values.
const (
	mostSchedules = 64
	// mostOps bounds the schedules of single ops, and their gradients.
	mostOps = 1024
	// mostCachedSteps keeps out a schedule that would hold on to many megabytes.
	mostCachedSteps = 20000
)

var schedules = memo.New[[sha256.Size]byte, *sched.Schedule](mostSchedules)

// schedule returns the one for a binding, from the cache if it can.
func (p *Plan) schedule(b *binding) (*sched.Schedule, error) {
	key := sha256.Sum256(p.structure(b))
	if s, ok := schedules.Cache.Get(key); ok {
		return s, nil
	}
	g, err := p.lower(b)
	if err != nil {
		return nil, err
	}
	s := sched.Make(g, p.Device.Target())
	if len(s.Steps) <= mostCachedSteps {
		schedules.Add(key, s)
	}
	return s, nil
}

// structure spells all that lower depends on.
func (p *Plan) structure(b *binding) []byte {
	text := make([]byte, 0, 64*len(p.members))
	put := func(numbers ...int) {
		for _, n := range numbers {
			text = binary.AppendVarint(text, int64(n))
		}
	}
	flag := func(is bool) {
		if text = append(text, 0); is {
			text[len(text)-1] = 1
		}
	}
	put(int(p.Device.Target()), int(p.Device.Precision(p.Precision)), sched.Ample, len(p.members), len(b.layouts), len(b.outputs))
	// Asking loads cuDNN.
	flag(slices.ContainsFunc(p.members, func(m *member) bool { return m.op.IsConvolution() }) && p.Device.Convolves())
	for _, m := range p.members {
		o := m.origin()
		put(m.stage, int(o.ID), len(o.Op), len(o.Name))
		text = append(append(append(text, o.Op...), o.Name...), m.op.fingerprint[:]...)
		put(m.sources...)
	}
	for _, l := range b.layouts {
		put(int(l.place))
		put(l.strides[:]...)
	}
	for _, o := range b.outputs {
		put(o.index, int(o.place))
		flag(o.to == nil)
		flag(o.copied)
	}
	for _, v := range b.variants {
		put(v[:]...)
	}
	return text
}

// Schedule returns the schedule of a graph that Replace or Fuse has seen, for inputs that are packed and on the host.
func Schedule(g *G.ExprGraph, nodes G.Nodes) (*sched.Schedule, error) {
	drafts := Drafts(nodes)
	p := newPlan(drafts, SettingsOf(g))
	p.look(drafts)
	for i, in := range p.inputs {
		p.in[i].Host = array.Array{Spec: in.spec, Strides: array.RowMajor(in.spec.Shape)}
	}
	return p.schedule(p.bind())
}
