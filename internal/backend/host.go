package backend

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	host "github.com/gorgems/gorgems/internal/backend/cpu"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// hostCode is a schedule with its kernels on the host.
type hostCode struct {
	*sched.Schedule
	inputs, outputs [][]int // by stage, as are the steps
	steps           [][]hostStep
	numbers         [][]byte
	// offsets are those of the slots in a session's workspace, which has so many bytes.
	offsets []int
	bytes   int
}

type hostStep struct {
	index  int // in the schedule
	kernel host.Kernel
}

const cacheLine = 64

func newHostCode(s *sched.Schedule, constants map[int]*Constant) (Code, error) {
	stages := s.Stages()
	c := &hostCode{
		Schedule: s, inputs: portsByStage(s.Inputs, stages), outputs: portsByStage(s.Outputs, stages),
		steps: make([][]hostStep, stages),
	}
	byBuffer := map[prim.Buffer]*Constant{}
	for input, constant := range constants {
		byBuffer[s.Inputs[input].Buffer] = constant
	}
	kernels, read, err := host.CompileAll(s.Steps, byBuffer)
	for i, kernel := range kernels {
		stage := s.Steps[i].Stage
		c.steps[stage] = append(c.steps[stage], hostStep{i, kernel})
	}
	for _, n := range s.Numbers {
		c.numbers = append(c.numbers, binary.LittleEndian.AppendUint64(nil, n.Bits))
	}
	for _, size := range s.Slots {
		c.offsets, c.bytes = append(c.offsets, c.bytes), c.bytes+(size+cacheLine-1)/cacheLine*cacheLine
	}
	for stage, inputs := range c.inputs {
		c.inputs[stage] = slices.DeleteFunc(inputs, func(i int) bool { return constants[i] != nil && !read[s.Inputs[i].Buffer] })
	}
	return c, err
}

func (c *hostCode) Holds(input int) bool {
	return !slices.Contains(c.inputs[c.Inputs[input].Stage], input)
}

func (c *hostCode) NewSession() Session { return &hostSession{hostCode: c} }

// hostSession works on the caller's arrays where they are.
type hostSession struct {
	*hostCode
	frame     host.Frame
	workspace []byte
	laidOut   bool // so the frame has the memory of the buffers that are not ports
}

func (p *hostSession) layOut() (err error) {
	if len(p.workspace) < p.bytes {
		p.workspace = nil
		if p.workspace, err = array.Alloc(p.bytes + cacheLine); err != nil {
			return err
		}
		p.workspace = p.workspace[-uintptr(unsafe.Pointer(&p.workspace[0]))%cacheLine:]
	}
	clear(p.frame.Memory)
	memory := slices.Grow(p.frame.Memory[:0], len(p.SlotOf))[:len(p.SlotOf)]
	for i, n := range p.Numbers {
		memory[n.Buffer] = p.numbers[i]
	}
	for buffer, slot := range p.SlotOf {
		if slot != sched.NoSlot {
			memory[buffer] = p.workspace[p.offsets[slot]:][:p.Slots[slot]:p.Slots[slot]]
		}
	}
	for buffer, part := range p.Within {
		memory[buffer] = memory[part.Of][part.Offset:]
	}
	p.frame.Memory, p.laidOut = memory, true
	return nil
}

func (p *hostSession) Run(stage int, inputs, outputs []Value) error {
	if !p.laidOut {
		if err := p.layOut(); err != nil {
			return err
		}
	}
	err := p.runStage(stage, inputs, outputs)
	if err != nil || stage == len(p.steps)-1 {
		p.unbind()
	}
	return err
}

func (p *hostSession) runStage(stage int, inputs, outputs []Value) error {
	if err := cmp.Or(p.bind(p.Inputs, p.inputs[stage], inputs), p.bind(p.Outputs, p.outputs[stage], outputs)); err != nil {
		return err
	}
	for _, step := range p.steps[stage] {
		if err := p.runStep(step); err != nil {
			return errs.In(p.Name(p.Steps[step.index]), err)
		}
	}
	return p.unpack(stage, outputs)
}

func (p *hostSession) runStep(step hostStep) error {
	if into := profiling.Load(); into != nil {
		defer func(start time.Time) { into.add(p.Schedule, step.index, time.Since(start)) }(time.Now())
	}
	return step.kernel.Run(&p.frame)
}

func (p *hostSession) Start(stage int, inputs, outputs []Value) error {
	return p.Run(stage, inputs, outputs)
}

func (p *hostSession) Finish(int, []Value) error { return nil }

// bind gives ports the memory of their values, or that of a packed copy.
func (p *hostSession) bind(ports []prim.Port, indices []int, values []Value) error {
	for _, i := range indices {
		a := &values[i].Host
		if ports[i].Place != prim.AsItLies && !a.Packed() {
			packed, err := cpu.Pack(a)
			if a = &packed; err != nil {
				return err
			}
		}
		p.frame.Memory[ports[i].Buffer] = a.Data
	}
	return nil
}

// unpack writes the outputs that are not packed through their strides.
func (p *hostSession) unpack(stage int, outputs []Value) error {
	for _, i := range p.outputs[stage] {
		if to := &outputs[i].Host; to.Count() > 0 && !to.Packed() {
			from := array.Over(to.Spec, p.frame.Memory[p.Outputs[i].Buffer])
			if err := cpu.Copy(to, &from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *hostSession) unbind() {
	for _, ports := range [][]prim.Port{p.Inputs, p.Outputs} {
		for _, port := range ports {
			p.frame.Memory[port.Buffer] = nil
		}
	}
	p.frame.Release()
}

func (p *hostSession) Allow(a Allowance) { p.frame.Threads = a.Threads }

func (p *hostSession) Adopt(code Code) bool {
	if code != Code(p.hostCode) {
		p.hostCode, p.laidOut = code.(*hostCode), false
	}
	return true
}

func (p *hostSession) Bytes() int { return len(p.workspace) + p.frame.Bytes() }

func (p *hostSession) Close() {
	if len(p.workspace) > 0 {
		*p = hostSession{hostCode: p.hostCode}
	}
}
