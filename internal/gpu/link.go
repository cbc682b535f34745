//go:build cuda

package gpu

import (
	"math"
	"runtime"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
)

// WriteBack is implemented by the op that stores its second operand in its first, a variable, when a run ends.
type WriteBack interface{ WritesBack() }

// place says where a node runs, and where the tape has its value so far.
type place struct {
	node     *G.Node
	operands []*place
	readers  []*place
	traits   Traits
	onDevice bool
	wanted   bool // on the host, by the end of the run
	stored   bool // in a variable, when the run ends

	register upstream.Register // 0 if the value is not on the host
	slot     *slot             // nil if it is not on the device
	direct   bool              // the register is sure to hold no resident tensor
	borrowed bool              // an in-place op writes over the slot
}

// linker lays one machine's tape.
type linker struct {
	*machine
	tape    *upstream.Tape
	anchor  *G.Node
	places  []*place
	steps   int
	foreign bool // some op may use Gorgonia's arena
}

// link gives the calling machine a new tape, and starts its first run.
func link(extern G.External) error {
	tape, err := upstream.NewTape(extern)
	if err != nil {
		return err
	}
	engines := extern.(G.CUDAMachine).Engines()
	if len(engines) == 0 {
		return errs.New(errs.ErrDevice, "G.CompileFunction gives a machine no GPU: use G.NewTapeMachine on g.SubgraphRoots")
	}
	if _, err := open(); err != nil {
		return err
	}
	l := &linker{machine: new(machine), tape: tape}
	l.survey()
	if err := l.lay(); err != nil {
		return err
	}
	if l.host, err = tape.Install(l.finish); err != nil {
		return err
	}
	if err := upstream.OnClose(&engines[0], l.close); err != nil {
		return err
	}
	if !l.foreign {
		arena, err := upstream.TakeArena(&engines[0])
		if err == nil {
			err = address(arena).free()
		}
		if err != nil {
			return err
		}
	}
	l.preload()
	return l.begin()
}

// survey decides where each node runs, and which values the user reads.
func (l *linker) survey() {
	nodes := l.tape.Nodes()
	byNode := make(map[*G.Node]*place, len(nodes))
	for _, n := range nodes {
		if IsPlumbing(n) {
			if len(upstream.Children(n)) == 0 {
				l.anchor = n
			}
			continue
		}
		p := &place{node: n}
		_, hidden := n.Op().(upstream.Hidden)
		for _, c := range upstream.Children(n) {
			operand := byNode[Unstage(c)]
			if p.operands = append(p.operands, operand); !hidden {
				operand.readers = append(operand.readers, p)
			} else {
				operand.stored = true
			}
		}
		if op, ok := n.Op().(Op); ok {
			p.traits = op.Traits()
		}
		p.onDevice = runsOnDevice(p)
		byNode[n], l.places = p, append(l.places, p)
	}
	costs := upstream.Costs(nodes)
	l.watching = l.tape.Watching()
	for _, p := range slices.Backward(l.places) {
		n := p.node
		if upstream.Kind(n.Op()) == upstream.Reshape && describable(p) {
			p.onDevice = p.onDevice || slices.ContainsFunc(p.readers, func(r *place) bool { return r.onDevice })
		}
		result := len(p.readers) == 0 && !upstream.IsSpareGradient(n) || costs[n] || p.traits.Kept || upstream.IsNamed(n)
		p.wanted = l.watching || upstream.IsParameterGradient(n) || result && p.traits.Into == nil
	}
	for _, n := range l.tape.Duals() {
		for _, n := range []*G.Node{n, n.Deriv()} {
			if p := byNode[n]; p != nil {
				p.wanted = true
			}
		}
	}
}

func (l *linker) lay() error {
	m := l.machine
	l.step(func(G.External) error { return m.begin() })
	for _, p := range l.places {
		n, op := p.node, p.node.Op()
		_, writesBack := op.(WriteBack)
		_, hidden := op.(upstream.Hidden)
		switch kind := upstream.Kind(op); {
		case op == nil:
			p.register = l.tape.Load(n)
		case writesBack:
			s := l.atEnd(p.operands[1])
			variable := p.operands[0].node
			l.endings = append(l.endings, func() error { return s.store(variable.Value(), false) })
		case hidden, kind == upstream.Set:
		case kind == upstream.Read:
			l.tape.Read(n, l.onHost(p.operands[0]))
		case p.onDevice:
			if err := l.layDevice(p); err != nil {
				return errs.In(n.Name(), err)
			}
		default:
			reads := make([]upstream.Register, len(p.operands))
			for i, operand := range p.operands {
				reads[i] = l.onHost(operand)
			}
			// G.Set works by making the node that feeds it overwrite its operand.
			inPlace := slices.ContainsFunc(p.readers, func(r *place) bool { return upstream.Kind(r.node.Op()) == upstream.Set })
			p.register, p.direct = l.tape.Host(n, op, reads, inPlace && op.OverwritesInput() >= 0), true
		}
	}
	for _, p := range l.places {
		if p.wanted && p.onDevice {
			l.onHost(p)
		}
		if into, n := p.traits.Into, p.node; into != nil {
			s := l.atEnd(p)
			l.endings = append(l.endings, func() error {
				if err := s.store(into, true); err != nil {
					return errs.In("cudaops.Into", err)
				}
				return G.UnsafeLet(n, into)
			})
		}
	}
	return nil
}

// step is an instruction that works on the device.
type step struct {
	upstream.Stub
	machine  *machine
	position int
	do       func(G.External) error
	result   G.F64
}

func (s *step) CUDADo(extern G.External, _ G.Device, _ G.Value, _ ...G.Value) (G.Value, error) {
	s.machine.position = s.position
	return &s.result, s.do(extern)
}

// step adds an instruction. It belongs to the anchor, so that the machine does nothing to a device value.
func (l *linker) step(do func(G.External) error) {
	l.tape.Device(l.anchor, &step{Stub: "gorgems", machine: l.machine, position: l.steps, do: do})
	l.steps++
}

// hostStep is an instruction that gives a host value.
type hostStep struct {
	upstream.Stub
	do func() (G.Value, error)
}

func (s hostStep) Do(...G.Value) (G.Value, error) { return s.do() }

// need keeps a slot's memory until the given step.
func need(s *slot, until int) *slot {
	for held := s; held != nil; held = held.lender {
		held.last = max(held.last, until)
	}
	return s
}

func (l *linker) atEnd(p *place) *slot { return need(p.slot, math.MaxInt) }

// onHost returns the register that holds p's value, after a download if this is its first use on the host.
func (l *linker) onHost(p *place) upstream.Register {
	m := l.machine
	switch {
	case p.register == 0 && p.slot.Size() == 0: // the machine would panic on taking the result's address
		p.register = l.tape.NewRegister()
		s, n, r := p.slot, p.node, p.register
		l.step(func(G.External) (err error) {
			if m.host[r], err = s.fetch(false); err != nil {
				return err
			}
			return G.UnsafeLet(n, m.host[r])
		})
	case p.register == 0:
		s, pinned := need(p.slot, l.steps), p.traits.Pinned
		fetch := hostStep{"from GPU", func() (G.Value, error) { return s.fetch(pinned) }}
		p.register = l.tape.Host(p.node, fetch, nil, false)
	case !p.direct: // a variable, which may be bound to a resident tensor
		r := p.register
		l.step(func(G.External) error {
			t := ResidentOf(m.host[r])
			if t == nil {
				return nil
			}
			a, err := t.Host()
			if err == nil {
				m.host[r] = upstream.Value(&a, 0)
			}
			return err
		})
	}
	p.direct = true
	return p.register
}

func (l *linker) newSlot(p *place) error {
	spec, err := upstream.Spec(p.node)
	p.slot = &slot{remote: remote{spec: spec}, machine: l.machine, first: l.steps, last: l.steps}
	l.slots = append(l.slots, p.slot)
	return err
}

// upload gives p a slot, if this is the first use of its value on the device.
func (l *linker) upload(p *place) error {
	if p.slot != nil {
		return nil
	}
	if err := l.newSlot(p); err != nil {
		return err
	}
	s, name, fixed := p.slot, p.node.Name(), upstream.Kind(p.node.Op()) == upstream.ScalarConstant
	r := p.register
	l.step(func(G.External) error {
		if fixed && s.own != nil {
			return nil
		}
		return errs.In(name, s.receive(s.machine.host[r]))
	})
	return nil
}

// preload compiles the kernels side by side. A failure is reported by the step that needs the kernel.
func (l *linker) preload() {
	var wg sync.WaitGroup
	threads, seen := make(chan struct{}, runtime.GOMAXPROCS(0)), map[*kernel]bool{}
	for _, s := range l.slots {
		if s.job == nil {
			continue
		}
		for _, pass := range s.job.passes {
			if !seen[pass.kernel] && pass.kernel.function.Load() == nil {
				seen[pass.kernel] = true
				threads <- struct{}{}
				wg.Go(func() {
					_, _ = pass.function()
					<-threads
				})
			}
		}
	}
	wg.Wait()
}
