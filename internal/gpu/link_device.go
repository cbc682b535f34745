//go:build cuda

package gpu

import (
	"fmt"
	"math"
	"runtime"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
)

// describable reports whether a node and its operands all have a dtype and a shape that slots can hold.
func describable(p *place) bool {
	return !slices.ContainsFunc(append(slices.Clip(p.operands), p), func(p *place) bool {
		_, err := upstream.Spec(p.node)
		return err != nil
	})
}

// runsOnDevice holds for our ops, for products, for a Reshape of a device value, and for other packages' CUDA ops.
// The built-in pointwise ops come with no kernels, so any that Replace has not swapped run on the CPU.
func runsOnDevice(p *place) bool {
	op := p.node.Op()
	if _, ok := op.(G.CUDADoer); !ok {
		return false
	}
	switch upstream.Kind(op) {
	case "":
		return true
	case upstream.Reshape:
		return describable(p) && p.operands[0].onDevice
	case upstream.Product:
		spec, _ := upstream.Spec(p.node)
		g, ok := upstream.AsGemm(p.node)
		return ok && describable(p) && spec.Type >= dtype.Float32 && max(g.Batch, g.M, g.N, g.K) <= math.MaxInt32
	}
	return false
}

// layDevice adds the step of a node that runs on the device.
func (l *linker) layDevice(p *place) error {
	var like upstream.Register // the host operand of an op that needs only its shape
	inputs := make([]G.Value, len(p.operands))
	for i, operand := range p.operands {
		if p.traits.ShapeOnly && !operand.onDevice {
			like = operand.register
			continue
		}
		if err := l.upload(operand); err != nil {
			return err
		}
		inputs[i] = operand.slot
	}
	if err := l.newSlot(p); err != nil {
		return err
	}
	for _, operand := range p.operands {
		need(operand.slot, l.steps)
	}
	compute := l.computer(p)
	m, s, n, name, borrowed := l.machine, p.slot, p.node, p.traits.Name, &p.borrowed
	if name == "" {
		name = fmt.Sprint(n.Op())
	}
	l.step(func(extern G.External) error {
		if like != 0 {
			inputs[0] = m.host[like]
		}
		err := s.reserve()
		if err == nil {
			err = compute(extern, inputs)
		}
		if err != nil {
			return errs.In(name, err)
		}
		v := &inner{remote: s.remote, machine: m, run: m.run.Load()}
		if !*borrowed {
			v.buffer = s.buffer
		}
		if m.watching { // a trace copies each value into the one that the node holds
			return nil
		}
		return G.UnsafeLet(n, v)
	})
	return nil
}

// computer returns the function that fills p's slot.
func (l *linker) computer(p *place) func(G.External, []G.Value) error {
	s := p.slot
	if op, ok := p.node.Op().(Op); ok {
		if s.job = op.Job(); s.job.fallible {
			l.fallible = append(l.fallible, p.traits.Name)
			s.fault = len(l.fallible)
		}
		if from := p.operands[0]; p.traits.InPlace && p.traits.Into == nil && from.disposable() {
			s.lender, from.borrowed = from.slot, true
		}
		return func(extern G.External, inputs []G.Value) error {
			_, err := op.CUDADo(extern, 0, s, inputs...)
			return err
		}
	}
	switch upstream.Kind(p.node.Op()) {
	case upstream.Reshape:
		s.lender = p.operands[0].slot
		return func(G.External, []G.Value) error { return nil }
	case upstream.Product:
		g, _ := upstream.AsGemm(p.node)
		return func(_ G.External, inputs []G.Value) error {
			var at [2]uint64
			if err := addresses(at[:], inputs); err != nil {
				return err
			}
			return gemm(s.spec.Type, g, address(at[0]), address(at[1]), s.buffer.address())
		}
	}
	l.foreign = true
	need(s, math.MaxInt).first = 0 // such ops keep state in each other's memory
	op := p.node.Op().(G.CUDADoer)
	return func(extern G.External, inputs []G.Value) error { return runForeign(op, extern, s, inputs) }
}

// disposable reports whether p's only reader may write over its value.
func (p *place) disposable() bool {
	_, ours := p.node.Op().(Op)
	return (ours || upstream.Kind(p.node.Op()) == upstream.Product) && p.onDevice &&
		len(p.readers) == 1 && !p.wanted && !p.stored && p.traits.Into == nil
}

// runForeign calls another package's CUDA op, such as a cuDNN convolution, with the tensors that it expects.
func runForeign(op G.CUDADoer, extern G.External, out *slot, inputs []G.Value) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() {
		if r := recover(); r != nil { // it would end the process, since this is the VM's goroutine
			err = errs.New(errs.ErrDevice, "the op panicked: %v", r)
		}
	}()
	engine := &extern.(G.CUDAMachine).Engines()[0]
	view := func(s *slot) G.Value {
		return tensor.New(tensor.Of(s.Dtype()), tensor.WithShape(s.spec.Shape...), tensor.WithEngine(engine),
			tensor.FromMemory(uintptr(s.buffer.address()), s.MemSize()))
	}
	views := make([]G.Value, len(inputs))
	for i, v := range inputs {
		views[i] = view(v.(*slot))
	}
	to := out.buffer.address()
	if err := to.zero(out.spec.Bytes()); err != nil { // which also makes the context current
		return err
	}
	result, err := op.CUDADo(extern, 0, view(out), views...)
	if err == nil {
		err = engine.DoWork()
	}
	if err != nil || address(result.Uintptr()) == to {
		return err
	}
	return to.copyFrom(address(result.Uintptr()), out.spec.Bytes())
}
