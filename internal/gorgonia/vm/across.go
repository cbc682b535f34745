package vm

import (
	"cmp"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/graph"
)

// BucketBytes is the size from which gradients are worth an exchange of their own. Tests lower it.
var BucketBytes = 25 << 20

var errAlone = errs.New(errs.ErrArgument, "gradients are averaged across ranks only by a tape machine of the whole graph, and not by one that traces, logs or watches")

func (op *Op) isInWorld() bool { return op.member != nil && op.member.plan.World != nil }

// buckets is what a Plan's ranks exchange.
type buckets struct {
	// models has a backend.Shared's for each stage that averages.
	models map[int]int64
	// shared are the variables that are the same on all ranks, by name.
	shared []*input
}

// lookForWorld gives the random ops their rank, and looks for a gradient that could be used before it is averaged.
func (p *Plan) lookForWorld(drafts []Draft) {
	if p.World == nil {
		return
	}
	for _, d := range drafts {
		if draws := DrawsOf(d.Op); draws != nil {
			draws.rank.Store(uint64(p.World.Rank))
		}
	}
	if n := usedGradient(drafts, private.Costs(p.all)); n != nil {
		p.unaveraged = errs.New(errs.ErrArgument, "the graph computes with the gradient of %s, which is averaged across ranks only afterwards: "+
			"for that of an input, ask ops.Grad for a node that is computed from it", private.NameOf(n))
	}
	for _, n := range p.opaqueGradients() {
		p.unaveraged = errs.New(errs.ErrArgument, "the gradient of %s comes from an op that is not ours or is newer than ops.Fuse, "+
			"and so cannot be averaged across ranks", private.NameOf(n))
	}
}

// usedGradient returns a variable whose gradient leads to more than other gradients, or nil.
func usedGradient(drafts []Draft, costs map[*G.Node]bool) *G.Node {
	follows, isRead := map[*G.Node]*G.Node{}, map[*G.Node]bool{}
	for _, d := range drafts {
		if _, hidden := d.Op.(private.Hidden); hidden {
			continue
		}
		for _, o := range d.Operands {
			if i := slices.IndexFunc(o.DerivOf(), (*G.Node).IsVar); i < 0 {
				follows[d.Node] = cmp.Or(follows[d.Node], follows[o])
			} else if private.Kind(d.Op) != private.Read {
				follows[d.Node] = o.DerivOf()[i]
			}
			isRead[o] = true
		}
	}
	for _, d := range drafts {
		n := d.Node
		if isResult := !isRead[n] && !d.Orphan && !private.IsParameterGradient(n) && !private.IsUnheldGradient(n); follows[n] != nil && (isResult || costs[n]) {
			return follows[n]
		}
	}
	return nil
}

// fillBuckets takes the outputs in the graph's order, which does not depend on the batch's shape.
func (p *Plan) fillBuckets(g *graph.Graph, b *binding) error {
	if p.World == nil {
		return nil
	}
	if err := p.listShared(b); err != nil || len(b.shared) == 0 { // which only evaluates
		return err
	}
	described, number, bytes := map[int][]byte{}, 0, 0
	for i, o := range b.outputs {
		variable, averaged := o.averagedFor()
		if !averaged {
			continue
		}
		if bytes >= BucketBytes || described[o.stage] == nil {
			number, bytes = number+1, 0
		}
		g.Outputs[i].Bucket, bytes = number, bytes+o.spec.Bytes()
		described[o.stage] = fmt.Appendf(described[o.stage], "%d %q %v,", number, variable, o.spec)
	}
	b.models = map[int]int64{}
	for stage, text := range described {
		for _, in := range b.shared {
			text = fmt.Appendf(text, "%q %v,", private.OwnName(in.Node), in.spec)
		}
		b.models[stage] = backend.Checksum(text)
	}
	return nil
}

// averagedFor reports whether an output is a gradient or a statistic, and names its variable if it has one.
func (o *output) averagedFor() (variable string, averaged bool) {
	switch {
	case o.to == &o.value && len(o.weights) > 0:
		return private.OwnName(o.weights[0]), true
	case o.changes != nil && o.changes != o.updates:
		return private.OwnName(o.changes.Node), true
	}
	return "", o.to == nil
}

func (p *Plan) listShared(b *binding) error {
	if p.World.Device() != p.Device {
		return errs.New(errs.ErrArgument, "ops.On has named another device than ops.Across")
	}
	running := map[*G.Node]bool{}
	for _, m := range p.members {
		for _, operand := range m.op.Running() {
			running[m.operands[operand]] = true
		}
	}
	for _, in := range p.inputs {
		trained := in.Op == nil && in.Node.Deriv() != nil
		if in.spec.Count() == 0 || !trained && !running[in.Node] && !private.IsFrozen(in.Node) {
			continue
		}
		if trained && len(in.spec.Shape) > 0 && p.in[in.index].Resident == nil {
			return errs.New(errs.ErrArgument, "%s has a gradient, so ops.Across takes it for a weight: Move it to the GPU", private.NameOf(in.Node))
		}
		b.shared = append(b.shared, in)
	}
	slices.SortStableFunc(b.shared, func(x, y *input) int { return cmp.Compare(private.OwnName(x.Node), private.OwnName(y.Node)) })
	return p.unaveraged
}

// runTogether waits for the whole stage, so that no rank takes a gradient from a run that has failed on another.
func (p *Plan) runTogether(stage int, model int64) error {
	l := p.loaded
	s := backend.Shared{
		Model: model, Fresh: !p.agreed,
		Start: func() error {
			p.agreed = true
			return l.session.Start(stage, p.in, l.out)
		},
		Finish: func() error {
			if err := p.allocateOutputs(stage, true); err != nil {
				return err
			}
			return l.session.Finish(stage, l.out)
		},
	}
	for _, in := range l.shared {
		s.Weights = append(s.Weights, backend.Weight{Name: private.NameOf(in.Node), Value: p.in[in.index]})
	}
	return p.World.Run(s)
}
