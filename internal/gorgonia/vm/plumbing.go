//go:build !cuda

package vm

import (
	"fmt"
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// Hidden nodes that only the whole graph has drive its Plan. A chain of three finds out whether the machine looks at
// the nodes' values: token, probe and gate. Then one node runs each stage, and one ends the run.
//
// Wherever they do not, the members run one by one on the CPU: in a clone, in a subgraph, on the LispMachine, and on a
// machine that traces, logs or watches.
type driver struct {
	*Plan
	*registry
	token, probe *G.Node
	// size is the graph's number of nodes at the last survey.
	size int
	// lateGradients are the variables whose gradients come from opaque nodes.
	lateGradients G.Nodes
	// traced is the probe's value where the machine has bound a copy of the token's, and open the gate's in a run.
	traced, open G.F64
	// logged counts the times that a logger has printed a tape's probe or gate.
	logged    atomic.Uint64
	debugging bool
	// replaced means that the graph has been rewritten since.
	replaced bool
	// idle says which members had no value in the last run, and anyInVain that the machine came to one of those.
	idle      []bool
	anyInVain bool
}

// plumbing is the base of the ops here.
type plumbing struct {
	private.Stub
	driver *driver
}

func (plumbing) Hidden()           {}
func (p plumbing) drives() *driver { return p.driver }

// detector is the op of the probe or the gate. It does nothing unless it is a tape's own.
type detector struct {
	plumbing
	do   func(*tape, G.Value) (G.Value, error)
	site *site
	tape *tape
}

func (d *detector) Do(inputs ...G.Value) (G.Value, error) {
	if d.tape == nil || d.driver.replaced {
		return G.NewF64(0), nil
	}
	return d.do(d.tape, inputs[0])
}

func (d *detector) String() string {
	if d.tape != nil {
		d.driver.logged.Add(1)
	}
	return d.Stub.String()
}

func (d *detector) ReturnsPtr() bool {
	d.site.onReturnsPtr()
	return true
}

func (d *detector) CallsExtern() bool {
	d.site.onCallsExtern(d.tape != nil)
	return false
}

func (d *detector) OverwritesInput() int {
	d.site.onOverwritesInput(func(t *tape) G.Op {
		t.whole = true
		return &detector{d.plumbing, d.do, d.site, t}
	})
	return -1
}

func (d *detector) siteOf() *site        { return d.site }
func (d *detector) detached(*modes) G.Op { return &detector{plumbing: d.plumbing} }

// sense is the probe. A trace binds a copy of the token's value.
func (d *driver) sense(_ *tape, token G.Value) (G.Value, error) {
	if d.token.Value() != token {
		return &d.traced, nil
	}
	return &sensor{Tensor: nothing, logged: d.logged.Load()}, nil
}

var nothing = tensor.New(tensor.Of(tensor.Bool), tensor.WithShape(1))

// sensor is a value that notices a watch for NaNs or infinities, which asks every tensor for its engine.
type sensor struct {
	tensor.Tensor
	taken  bool
	logged uint64
}

func (s *sensor) Engine() tensor.Engine {
	s.taken = true
	return s.Tensor.Engine()
}

// begin is the gate.
func (d *driver) begin(t *tape, probe G.Value) (G.Value, error) {
	private.Bind(d.probe, nil)
	s, sensed := probe.(*sensor)
	d.debugging = !sensed || s.taken || s.logged != d.logged.Load()
	d.watchClones()
	d.start(t)
	if d.debugging && d.World != nil {
		return &d.open, errAlone
	}
	if err := d.prepare(); err != nil || d.debugging {
		return &d.open, err
	}
	for _, m := range d.varying {
		m.op.modes = t.modes
	}
	return &d.open, d.prepareSchedule()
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

func (s step) Do(inputs ...G.Value) (G.Value, error) {
	if inputs[0] != G.Value(&s.driver.open) {
		return G.NewF64(0), nil
	}
	return G.NewF64(0), s.do(inputs[1:])
}

// addGate adds the chain, and returns its end.
func (d *driver) addGate() *G.Node {
	add := func(name private.Stub, id int64, do func(*tape, G.Value) (G.Value, error), child *G.Node) *G.Node {
		s := d.newSite(nil)
		s.node = private.InsertStub(d.graph, &detector{plumbing{name, d}, do, s, nil}, id, child)
		return s.node
	}
	d.token = private.InsertStub(d.graph, plumbing{"run", d}, 0)
	d.probe = add("probe", 0, d.sense, d.token)
	return add("schedule", private.FirstID, d.begin, d.probe)
}

// addSteps adds the hidden nodes. The last one reads every opaque value that a stage is given, so that no built-in op
// takes its memory while a later stage may need it.
func (d *driver) addSteps() {
	gate := d.addGate()
	add := func(name private.Stub, id int64, children G.Nodes, do func([]G.Value) error) {
		private.InsertStub(d.graph, step{plumbing{name, d}, do}, id, slices.Concat(G.Nodes{gate}, children)...)
	}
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
	add("end", private.LateID/2, all, func([]G.Value) error {
		d.findIdle()
		return d.end()
	})
}
