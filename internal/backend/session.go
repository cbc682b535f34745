package backend

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// deviceSession is the memory of a deviceCode.
type deviceSession struct {
	*deviceCode
	stages []*stage
	closed bool
	stream int

	ready    bool      // all memory is allocated
	blocks   []*block  // all that the session owns
	bytes    int       // on the device, in those
	lendable []*block  // for each output that stays on the device, once it was asked for on loan
	at       []Address // of each buffer
	scratch  [sched.Streams]Address
}

// stage is one stage of a deviceSession.
type stage struct {
	inputs, outputs []int
	steps           []deviceStep
	exchange
	replays *replays
	loans   []*Resident
}

type deviceStep struct {
	prim.Step
	index  int    // in the schedule
	kernel Kernel // of a primitive
	faults Address
}

func (c *deviceCode) NewSession() Session {
	p := &deviceSession{deviceCode: c, at: make([]Address, len(c.Buffers)), lendable: make([]*block, len(c.Outputs))}
	for _, n := range c.Numbers {
		p.at[n.Buffer] = Address(n.Bits)
	}
	stages := c.Stages()
	inputs, outputs := portsByStage(c.Inputs, stages), portsByStage(c.Outputs, stages)
	for i := range stages {
		p.stages = append(p.stages, &stage{inputs: inputs[i], outputs: outputs[i]})
	}
	for i, step := range c.Steps {
		p.stages[step.Stage].steps = append(p.stages[step.Stage].steps, deviceStep{Step: step, index: i, kernel: c.kernels[i]})
	}
	for _, st := range p.stages {
		st.exchange = newExchange(c.Schedule, st)
	}
	return p
}

func (p *deviceSession) alloc(bytes int) (*block, error) {
	b, err := p.device.alloc(bytes)
	if err == nil {
		p.blocks, p.bytes = append(p.blocks, b), p.bytes+bytes
	}
	return b, err
}

// allocate gets all the memory that does not depend on the caller's values.
func (p *deviceSession) allocate() error {
	slots, scratch := make([]Address, len(p.Slots)), 0
	for i, size := range p.Slots {
		b, err := p.alloc(size)
		if err != nil {
			return err
		}
		slots[i] = b.at
	}
	for buffer, slot := range p.SlotOf {
		if slot != sched.NoSlot {
			p.at[buffer] = slots[slot]
		}
	}
	for buffer, part := range p.Within {
		p.at[buffer] = p.at[part.Of] + Address(part.Offset)
	}
	for _, st := range p.stages {
		if err := p.allocateExchange(st); err != nil {
			return err
		}
		for _, step := range st.steps {
			if step.kernel != nil {
				scratch = max(scratch, step.kernel.Scratch())
			}
		}
	}
	return p.allocateScratch(scratch)
}

// allocateScratch gives the first stream room for any step, and the others room for those that may run side by side.
func (p *deviceSession) allocateScratch(most int) error {
	for stream := range p.scratch {
		b, err := p.alloc(most)
		if err != nil {
			return err
		}
		p.scratch[stream], most = b.at, min(most, sharedScratch)
	}
	p.ready = true
	return nil
}

// release frees all memory. The next run allocates it again.
func (p *deviceSession) release() {
	for _, st := range p.stages {
		p.giveAway(st)
		_ = st.recall() // a copy that fails leaves its tensor with the error
		st.unwaited = false
	}
	for _, b := range p.blocks {
		b.free()
	}
	p.blocks, p.bytes, p.ready = nil, 0, false
	clear(p.lendable)
}

func (p *deviceSession) Allow(a Allowance) { p.stream = a.Stream }

// Adopt takes no other code, since its recordings have the addresses.
func (p *deviceSession) Adopt(code Code) bool { return code == Code(p.deviceCode) }

func (p *deviceSession) Bytes() int { return p.bytes }

func (p *deviceSession) Close() {
	p.closed = true
	_ = p.device.Do(func(Driver) error { p.release(); return nil }) // a closed device has freed everything
}

func (p *deviceSession) Run(index int, inputs, outputs []Value) error {
	if err := p.Start(index, inputs, outputs); err != nil {
		return err
	}
	return p.Finish(index, outputs)
}

func (p *deviceSession) Finish(index int, outputs []Value) error {
	return p.receive(p.stages[index], outputs)
}

func (p *deviceSession) Start(index int, inputs, outputs []Value) error {
	st, d := p.stages[index], p.device
	if p.closed {
		return errs.New(errs.ErrReleased, "the machine was used after Close")
	}
	if !p.ready {
		if err := d.Do(func(Driver) error { p.release(); return p.allocate() }); err != nil {
			return err
		}
	}
	sent, err := st.send(d, inputs)
	if err == nil {
		err = d.Do(func(Driver) error { return p.start(st, sent, inputs, outputs) })
	}
	if st.unwaited = err == nil && st.event != nil; err != nil {
		_ = d.Wait() // what was queued may still touch host memory; it fails only as the run has
	}
	return err
}

// start queues a stage's work, of whose inputs so many bytes are on their way.
func (p *deviceSession) start(st *stage, sent int, inputs, outputs []Value) error {
	for _, i := range st.inputs {
		if r := inputs[i].Resident; r != nil && r.lender == st { // one run's result is the next run's input
			r.lasting = true
		}
	}
	if err := st.prepareRecall(); err != nil {
		return err
	}
	if err := cmp.Or(st.recall(), p.bindInputs(st, inputs)); err != nil {
		return err
	}
	if err := p.bindOutputs(st, outputs); err != nil {
		return err
	}
	if err := p.sendRest(st, sent); err != nil {
		return err
	}
	if driver := p.device.driver; p.stream != 0 && !driver.Traits().Serial {
		return driver.OnStream(p.stream, func() error { return p.replayOrQueue(st, inputs, outputs) })
	}
	return p.replayOrQueue(st, inputs, outputs)
}

func (p *deviceSession) bindInputs(st *stage, inputs []Value) (err error) {
	for _, i := range st.inputs {
		switch port := p.Inputs[i]; port.Place {
		case prim.OnDevice:
			r := inputs[i].Resident
			if p.at[port.Buffer], err = r.readable(p.device); err == nil {
				err = r.checkHome()
			}
			if err != nil {
				return err
			}
		case prim.Immediate:
			p.at[port.Buffer] = Address(inputs[i].Host.Bits())
		case prim.OnHost, prim.AsItLies:
		}
	}
	return nil
}

func (p *deviceSession) bindOutputs(st *stage, outputs []Value) (err error) {
	for _, i := range st.outputs {
		switch port, r := p.Outputs[i], outputs[i].Resident; {
		case port.Place != prim.OnDevice:
		case r != nil:
			p.at[port.Buffer], err = r.writable(p.device)
		default:
			outputs[i].Resident, err = p.lend(st, i)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// queue asks the driver for each step in turn.
func (p *deviceSession) queue(st *stage, inputs, outputs []Value) (err error) {
	for i := 0; i < len(st.steps) && err == nil; i++ {
		err = p.queueStep(st, i, 0, inputs, outputs)
	}
	return err
}

func (p *deviceSession) queueStep(st *stage, i, stream int, inputs, outputs []Value) error {
	step := &st.steps[i]
	switch op := step.Op.(type) {
	case *sched.Upload:
		return p.upload(st, inputs)
	case *sched.Download:
		return p.download(st, op, outputs)
	case *sched.Average:
		return p.device.world.average(op, p.at)
	case sched.Signal:
		return p.signal(st)
	}
	if err := step.kernel.Launch(p.at, p.scratch[stream], step.faults); err != nil {
		return errs.In(p.Name(step.Step), err)
	}
	return nil
}
