package backend

import (
	"encoding/binary"
	"time"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend/cpu"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels"
)

// hostProgram works on the caller's arrays where they are.
type hostProgram struct {
	*sched.Schedule
	inputs, outputs [][]int // by stage, as are the steps
	steps           [][]hostStep
	memory          [][]byte // of each buffer; nil until the first run
}

type hostStep struct {
	prim.Step
	index  int // in the schedule
	kernel cpu.Kernel
}

func newHostProgram(s *sched.Schedule) *hostProgram {
	stages := s.Stages()
	p := &hostProgram{
		Schedule: s, inputs: portsByStage(s.Inputs, stages), outputs: portsByStage(s.Outputs, stages),
		steps: make([][]hostStep, stages),
	}
	for i, kernel := range cpu.CompileAll(s.Steps) {
		step := s.Steps[i]
		p.steps[step.Stage] = append(p.steps[step.Stage], hostStep{step, i, kernel})
	}
	return p
}

func (p *hostProgram) allocate() (err error) {
	slots := make([][]byte, len(p.Slots))
	for i, size := range p.Slots {
		if slots[i], err = array.Alloc(size); err != nil {
			return err
		}
	}
	p.memory = make([][]byte, len(p.Buffers))
	for _, n := range p.Numbers {
		p.memory[n.Buffer] = binary.LittleEndian.AppendUint64(nil, n.Bits)
	}
	for buffer, slot := range p.SlotOf {
		if slot != sched.NoSlot {
			p.memory[buffer] = slots[slot]
		}
	}
	for buffer, part := range p.Within {
		p.memory[buffer] = p.memory[part.Of][part.Offset:]
	}
	return nil
}

func (p *hostProgram) Run(stage int, inputs, outputs []Value) error {
	if p.memory == nil {
		if err := p.allocate(); err != nil {
			return err
		}
	}
	if stage == len(p.steps)-1 {
		defer p.unbind()
	}
	if err := p.bind(p.Inputs, p.inputs[stage], inputs); err != nil {
		return err
	}
	if err := p.bind(p.Outputs, p.outputs[stage], outputs); err != nil {
		return err
	}
	for i := range p.steps[stage] {
		if err := p.runStep(&p.steps[stage][i]); err != nil {
			return errs.In(p.Name(p.steps[stage][i].Step), err)
		}
	}
	return p.unpack(stage, outputs)
}

func (p *hostProgram) runStep(step *hostStep) error {
	if into := profiling.Load(); into != nil {
		defer func(start time.Time) { into.add(p.Schedule, step.index, time.Since(start)) }(time.Now())
	}
	return step.kernel.Run(p.memory)
}

func (p *hostProgram) Start(stage int, inputs, outputs []Value) error {
	return p.Run(stage, inputs, outputs)
}

func (p *hostProgram) Finish(int, []Value) error { return nil }

// bind gives ports the memory of their values, or that of a packed copy.
func (p *hostProgram) bind(ports []prim.Port, indices []int, values []Value) error {
	for _, i := range indices {
		if ports[i].Place == prim.AsItLies {
			p.memory[ports[i].Buffer] = values[i].Host.Data
			continue
		}
		packed, err := kernels.Pack(&values[i].Host)
		if err != nil {
			return err
		}
		p.memory[ports[i].Buffer] = packed.Data
	}
	return nil
}

// unpack writes the outputs that are not packed through their strides.
func (p *hostProgram) unpack(stage int, outputs []Value) error {
	for _, i := range p.outputs[stage] {
		if to := &outputs[i].Host; to.Count() > 0 && !to.Packed() {
			from := array.Over(to.Spec, p.memory[p.Outputs[i].Buffer])
			if err := kernels.Copy(to, &from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *hostProgram) unbind() {
	for _, ports := range [][]prim.Port{p.Inputs, p.Outputs} {
		for _, port := range ports {
			p.memory[port.Buffer] = nil
		}
	}
}

func (p *hostProgram) Close() {
	if len(p.Slots) > 0 {
		p.memory = nil
	}
}
