//go:build !cuda

package vm

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// An op is told nothing of the machine that calls it, and clones of a graph share its ops. So a chain of three nodes,
// which members read, finds out what kind of run this is: token, probe and gate. Hidden nodes that only the whole
// graph has then drive the Plan: one begins the run, one runs each stage, and one ends the run.
//
// Wherever they do not, the members run one by one on the CPU: in a clone, in a subgraph, on the LispMachine, and on a
// machine that traces, logs or watches.
type driver struct {
	*Plan
	graph              *G.ExprGraph
	token, probe, gate *G.Node
	// size is the graph's number of nodes at the last survey.
	size int
	// lateGradients are the variables whose gradients come from opaque nodes.
	lateGradients G.Nodes

	// binding is held from the token to the probe, while the machine binds the token's node.
	binding sync.Mutex
	runs    float64
	// traced is the probe's value where the machine has bound a copy of the token's.
	traced G.F64
	// logged counts the times that a logger has printed the gate.
	logged    atomic.Uint64
	debugging bool
	// shortened means that some machine's tape is: see shorten.go.
	shortened atomic.Bool
}

// plumbing is the base of the ops here.
type plumbing struct {
	private.Stub
	*driver
}

func (p plumbing) String() string  { return p.Stub.String() }
func (p plumbing) drives() *driver { return p.driver }

// token gives a number that no other run has. CallsExtern makes the tape machine call UsePreallocDo, and so leaves Do,
// which gives zero, to the LispMachine.
type token struct{ plumbing }

func (token) ReturnsPtr() bool  { return true }
func (token) CallsExtern() bool { return true }

func (t token) UsePreallocDo(G.Value, ...G.Value) (G.Value, error) {
	t.binding.Lock()
	t.runs++
	return G.NewF64(t.runs), nil
}

// probe looks for that number in the token's node of the plan's own graph.
type probe struct{ plumbing }

func (p probe) Do(inputs ...G.Value) (G.Value, error) {
	number, ok := inputs[0].(*G.F64)
	if !ok || *number == 0 {
		return G.NewF64(0), nil
	}
	defer p.binding.Unlock()
	switch bound, _ := p.token.Value().(*G.F64); {
	case bound == number:
		return &sensor{Tensor: nothing, logged: p.logged.Load()}, nil
	case bound != nil && *bound == *number:
		return &p.traced, nil
	}
	return G.NewF64(0), nil
}

// sensor is a value that notices a watch for NaNs or infinities, which asks every tensor for its engine.
type sensor struct {
	tensor.Tensor
	taken  bool
	logged uint64
}

func (b *sensor) Engine() tensor.Engine {
	b.taken = true
	return b.Tensor.Engine()
}

// gate gives the plan's mark in a run of its own graph.
type gate struct{ plumbing }

func (g gate) String() string {
	g.logged.Add(1)
	return g.plumbing.String()
}

func (g gate) Do(inputs ...G.Value) (G.Value, error) {
	b, sensed := inputs[0].(*sensor)
	if !sensed && inputs[0] != G.Value(&g.traced) {
		return G.NewF64(0), nil
	}
	private.Bind(g.probe, nil)
	g.awaited, g.failure = false, nil
	if g.done, g.debugging = 0, !sensed || b.taken || b.logged != g.logged.Load(); !sensed {
		g.unbindResidents()
	}
	return &g.mark, g.prepare()
}

// prepare makes sure that the opaque nodes can run.
func (d *driver) prepare() error {
	if err := d.keepUp(); err != nil {
		return err
	}
	for v, reader := range d.hostReaders {
		if value.ResidentOf(v.Value()) != nil {
			return errs.New(errs.ErrArgument, "%s is on the GPU, where %v cannot read it: call ops.Fuse with ops.On when the graph "+
				"is complete and the variable has been moved, or leave it on the host", v.Name(), reader.Op())
		}
		if err := value.Refresh(v.Value()); err != nil { // for a reader that was added since
			return err
		}
	}
	return placeTotals(d.lateGradients, nil)
}

// keepUp surveys the graph again if it has grown.
func (d *driver) keepUp() error {
	if len(d.graph.AllNodes()) == d.size {
		return nil
	}
	nodes, err := private.Sorted(d.graph)
	if err == nil {
		d.look(Drafts(nodes))
		d.size, d.lateGradients = len(d.graph.AllNodes()), d.opaqueGradients()
	}
	return err
}

// step is a hidden node that drives the plan. Its first child is the gate.
type step struct {
	plumbing
	do func(given []G.Value) error
}

func (step) Hidden() {}

func (s step) Do(inputs ...G.Value) (G.Value, error) {
	if inputs[0] != G.Value(&s.mark) {
		return G.NewF64(0), nil
	}
	return G.NewF64(0), s.do(inputs[1:])
}

// addGate adds the chain that members read, and returns its end.
func (d *driver) addGate() *G.Node {
	d.token = private.InsertStub(d.graph, token{plumbing{"run", d}}, 0)
	d.probe = private.InsertStub(d.graph, probe{plumbing{"probe", d}}, 0, d.token)
	return private.InsertStub(d.graph, gate{plumbing{"schedule", d}}, 0, d.probe)
}

// findWitness spares an inner member the gate as a child, if it can learn the kind of run from an operand. Gorgonia takes
// time for each child when it runs, and for each child and node when it compiles.
func (d *driver) findWitness(m *member) bool {
	if _, needed := d.placeOf(m); needed || m.op.Into != nil || m.op.Builtin != nil {
		return false
	}
	for i, o := range m.operands {
		if w := d.memberOf[o]; w != nil && w.op.Builtin == nil {
			m.witness, m.witnessAt, w.witnesses = w, i, true
			return true
		}
	}
	return false
}

// addSteps adds the hidden nodes. The last one reads every opaque value that a stage is given, so that no built-in op
// takes its memory while a later stage may need it.
func (d *driver) addSteps(gate *G.Node) {
	add := func(name private.Stub, id int64, children G.Nodes, do func([]G.Value) error) {
		private.InsertStub(d.graph, step{plumbing{name, d}, do}, id, slices.Concat(G.Nodes{gate}, children)...)
	}
	private.InsertStub(d.graph, opening{plumbing{"begin", d}}, private.FirstID, gate)
	var all G.Nodes
	for stage, inputs := range d.given {
		from := len(all)
		for _, in := range inputs {
			all = append(all, in.Node)
		}
		add(private.Stub(fmt.Sprint("stage ", stage)), private.FirstID+1+int64(stage), all[from:], func(given []G.Value) error {
			if d.debugging {
				return nil
			}
			return d.runStage(stage, given)
		})
	}
	add("end", private.LateID/2, all, func([]G.Value) error { return d.endRun() })
}
