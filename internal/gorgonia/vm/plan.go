package vm

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/prim"
)

// Settings say how a graph runs.
type Settings struct {
	// Device is nil for the CPU.
	Device *backend.Device
	// Fuse gives up the values that the user has no reason to read.
	Fuse bool
	// Reuse keeps the memory of values on the host from run to run.
	Reuse bool
	// Precision is for a device.
	Precision prim.Precision
	// World is nil unless gradients are averaged over several ranks. It is that of the device.
	World *backend.World
}

// Draft is a node as a Plan sees it: without plumbing, and with the op that it has or is about to get.
type Draft struct {
	Node     *G.Node
	Op       G.Op
	Operands G.Nodes
	// OnDevice marks another package's op that reads and writes device memory.
	OnDevice bool
	// Held keeps built-in ops from overwriting the value. Orphan keeps a node that has lost its readers from being a root.
	Held, Orphan bool
}

// Drafts describes nodes, which come after their operands, as they are.
func Drafts(nodes G.Nodes) (drafts []Draft) {
	drafts = make([]Draft, 0, len(nodes))
	for _, n := range nodes {
		if op, ours := n.Op().(*Op); ours && op.tape != nil {
			op.site.locked(op.site.takeBack)
		}
		op := OpOf(n)
		if ours, ok := op.(*Op); ok && ours.member != nil {
			ours = ours.Copy()
			ours.member, op = nil, ours
		}
		if !IsPlumbing(n) && !private.IsMark(n) {
			drafts = append(drafts, Draft{Node: n, Op: op, Operands: Operands(n), Orphan: private.IsHiddenRoot(n)})
		}
	}
	return drafts
}

// Plan runs nodes of ours, its members, as one schedule. Any other node is opaque: the machine runs it, between two
// stages of the schedule.
type Plan struct {
	Settings
	members  []*member // by stage, and after their operands
	memberOf map[*G.Node]*member
	varying  []*member
	// moved has the slices that have been moved once. A range is then an operand, and no longer a view.
	moved   map[Live]bool
	assumed []Assumption
	inputs  []*input
	inputOf map[*G.Node]*input
	// given lists, for each stage, the values of opaque nodes that it needs first.
	given [][]*input

	survey
	loaded *loaded
	in     []backend.Value // of the inputs, in this run
	// lean gives up the values that are kept only for a glance, once they have not fitted on the device.
	lean bool
	// agreed means that the weights have been set to rank 0's.
	agreed bool
	// run counts the runs, and anyAlone means that in this one a member was computed outside the schedule.
	run      int
	anyAlone bool
	// done is how many stages have run in this run.
	done int
	// awaited means that the last of them may still be running, and failure is how it ended.
	awaited bool
	failure error
	// tape is the one that is running it, or nil between runs.
	tape *tape
}

func (p *Plan) certain() bool { return p.loaded != nil && p.loaded.certain }

// input is an operand of a member that is not a member: a variable, a constant or an opaque node.
type input struct {
	Draft
	spec  array.Spec
	index int
	stage int
	value G.Value // in this run
	// varies means that its layout has changed from run to run.
	varies bool
}

func (in *input) opaque() bool { return in.Op != nil && !private.IsConstant(in.Op) }

// newPlan makes members of the drafts that can be, and gives them ops that know it.
func newPlan(drafts []Draft, s Settings) *Plan {
	p := &Plan{Settings: s, memberOf: make(map[*G.Node]*member, len(drafts)), inputOf: map[*G.Node]*input{}, moved: map[Live]bool{}}
	ordered, stageOf, draftOf := Changing(drafts), map[*G.Node]int{}, map[*G.Node]*Draft{}
	outside := samples(drafts)
	for i := range drafts {
		d := &drafts[i]
		op, ours := d.Op.(*Op)
		if slices.ContainsFunc(d.Operands, func(o *G.Node) bool { return ordered[o] }) {
			ordered[d.Node] = true
		}
		joins, stage := ours && !ordered[d.Node] && !outside[d.Node], 0
		for _, o := range d.Operands {
			if !joins && p.memberOf[o] != nil {
				stage = max(stage, stageOf[o]+1)
			}
			stage = max(stage, stageOf[o])
		}
		if stage > 0 { // most graphs have one stage, and so need no map
			stageOf[d.Node] = stage
		}
		if joins {
			d.Op = p.join(d, op, stage)
		} else {
			draftOf[d.Node] = d
		}
	}
	slices.SortStableFunc(p.members, func(a, b *member) int { return cmp.Compare(a.stage, b.stage) })
	p.listInputs(draftOf)
	p.in = make([]backend.Value, len(p.inputs))
	return p
}

func (p *Plan) join(d *Draft, op *Op, stage int) *Op {
	m := &member{plan: p, node: d.Node, op: op.Copy(), operands: d.Operands, stage: stage}
	m.op.member, m.placeholder = m, needsOpsKeep{d.Node, op, m}
	p.memberOf[d.Node], p.members = m, append(p.members, m)
	return m.op
}

func (p *Plan) listInputs(draftOf map[*G.Node]*Draft) {
	for index, m := range p.members {
		for len(p.given) <= m.stage {
			p.given = append(p.given, nil)
		}
		if m.index, m.sources = index, make([]graph.Value, len(m.operands)); m.op.Live != nil {
			p.varying = append(p.varying, m)
		}
		p.assumed = append(p.assumed, m.op.Assumed...)
		for i, o := range m.operands {
			if source := p.memberOf[o]; source != nil {
				m.sources[i] = graph.Value{Index: source.index}
				continue
			}
			if p.inputOf[o] == nil {
				p.addInput(&input{Draft: *draftOf[o], spec: m.op.In[i], index: len(p.inputs), stage: m.stage})
			}
			m.sources[i] = graph.Value{IsInput: true, Index: p.inputOf[o].index}
		}
	}
}

func (p *Plan) addInput(in *input) {
	if p.inputOf[in.Node], p.inputs = in, append(p.inputs, in); in.opaque() {
		p.given[in.stage] = append(p.given[in.stage], in)
	}
}
