//go:build cuda

package vm

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cuda"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// isForeign holds for another package's CUDA op, such as a cuDNN convolution. The built-in ops come with no kernels, so
// any that Replace has not swapped run on the CPU.
func isForeign(op G.Op) bool {
	_, onDevice := op.(G.CUDADoer)
	_, ours := op.(*Op)
	return onDevice && !ours && private.Kind(op) == ""
}

// foreignCall is such a node in one machine. Its tensors keep their addresses, since these ops keep state in each
// other's memory.
type foreignCall struct {
	*linked
	Draft
	from []private.Register
	// own has the copies of operands that are on the host, and then the result.
	own []*backend.Resident
}

// foreignOp adds a foreign op. Its value stays on the device, but the node gets a host copy if the user or the machine
// may need one.
func (l *linker) foreignOp(d *Draft) private.Register {
	c := &foreignCall{linked: l.linked, Draft: *d, own: make([]*backend.Resident, len(d.Operands)+1)}
	for _, o := range d.Operands {
		c.from = append(c.from, l.node(o))
	}
	m, n, r := l.linked, d.Node, l.tape.NewRegister()
	l.anyForeign = true
	l.step(func(extern G.External) (err error) {
		m.registers[r], err = c.run(extern)
		return errs.In(fmt.Sprint(c.Op), err)
	})
	if len(private.Readers(n)) == 0 || private.IsNamed(n) || len(n.DerivOf()) > 0 || n.IsScalar() || l.tape.Watching() {
		l.onHost[n] = l.tape.Host(n, hostStep{"from GPU", func() (G.Value, error) { return downloaded(m.registers[r]) }}, nil, false)
	} else {
		l.step(func(G.External) error { private.Bind(n, m.registers[r]); return nil })
	}
	return r
}

func (c *foreignCall) run(extern G.External) (G.Value, error) {
	tensors := make([]*backend.Resident, len(c.own))
	for i, n := range append(slices.Clip(c.Operands), c.Node) {
		var v G.Value
		if i < len(c.from) {
			v = c.registers[c.from[i]]
		}
		if tensors[i] = value.ResidentOf(v); tensors[i] == nil {
			if err := c.fill(i, n, v); err != nil {
				return nil, err
			}
			tensors[i] = c.own[i]
		}
	}
	return value.Wrapped(tensors[len(c.from)]), c.Device.Reach(tensors, func(d backend.Driver, at []backend.Address) error {
		return c.call(extern, d, tensors, at)
	})
}

// fill copies v, or zeros if that is nil, to one of the call's own tensors.
func (c *foreignCall) fill(i int, n *G.Node, v G.Value) error {
	spec, err := private.Spec(n)
	if err == nil && c.own[i] == nil {
		if c.own[i], err = c.Device.New(spec); err == nil {
			c.foreign = append(c.foreign, c.own[i])
		}
	}
	switch {
	case err != nil:
		return err
	case v == nil:
		return c.own[i].SetZero()
	}
	return value.Assign(value.Wrapped(c.own[i]), v, spec)
}

// call gives the op the tensors that it expects. The last is for its result.
func (c *foreignCall) call(extern G.External, d backend.Driver, tensors []*backend.Resident, at []backend.Address) error {
	engine, views, last := &extern.(G.CUDAMachine).Engines()[0], make([]G.Value, len(at)), len(at)-1
	for i, t := range tensors {
		s := t.Spec()
		views[i] = tensor.New(tensor.Of(s.Type.Dtype()), tensor.WithShape(s.Shape...), tensor.WithEngine(engine),
			tensor.FromMemory(uintptr(at[i]), uintptr(s.Bytes())))
	}
	var result G.Value
	err := cuda.RunForeign(d, func() (err error) {
		defer func() {
			if r := recover(); r != nil { // it would end the process, since this is the VM's goroutine
				err = errs.New(errs.ErrDevice, "the op panicked: %v", r)
			}
		}()
		if result, err = c.Op.(G.CUDADoer).CUDADo(extern, 0, views[last], views[:last]...); err != nil {
			return err
		}
		return engine.DoWork()
	})
	if err != nil || backend.Address(result.Uintptr()) == at[last] {
		return err
	}
	return d.Copy(at[last], backend.Address(result.Uintptr()), tensors[last].Spec().Bytes())
}
