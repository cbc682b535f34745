package cuda

import (
	"slices"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

// compileMatMul has cuBLAS do all that it is good at, and our own kernels the rest.
func (d *driver) compileMatMul(op *prim.MatMul) (backend.Kernel, error) {
	g, ok := op.AsGemm()
	if !ok {
		return nil, errs.New(errs.ErrDevice, "a GPU cannot run %v", op)
	}
	if dots := kernels.Dots(g, op); dots != nil {
		return d.prepareAll(dots)
	}
	out := op.Writes()[0]
	var library *blasKernel
	var err error
	if !kernels.IsThin(g) {
		if library, err = d.newBLASKernel(g, op, out); err != nil {
			return nil, err
		}
	}
	if library == nil {
		return d.prepareAll(append([]*kernels.Launch{kernels.Product(g, out, op.A, op.B, op.Bias...)}, epilogueInPlace(op)...)...)
	}
	if addend, adds := op.Addend(); !adds || d.inContext(func() error { return library.add(addend) }) == nil {
		return library, nil
	}
	epilogue, err := d.prepareAll(epilogueInPlace(op)...)
	return followed{library, epilogue}, err
}

// epilogueInPlace plans the epilogue, if any, of a product that was stored where the epilogue's result belongs.
func epilogueInPlace(op *prim.MatMul) []*kernels.Launch {
	if op.Then == nil {
		return nil
	}
	m := &prim.Map{Program: op.Then.Program, In: slices.Clone(op.Then.In), Out: op.Then.Out}
	m.In[slices.IndexFunc(m.In, op.Out.Equal)] = m.Out[0]
	return []*kernels.Launch{kernels.Pointwise(m)}
}

// followed is a kernel, and then launches that need no scratch memory.
type followed struct {
	backend.Kernel
	then launches
}

func (k followed) Launch(buffers []backend.Address, scratch, faults backend.Address) error {
	if err := k.Kernel.Launch(buffers, scratch, faults); err != nil {
		return err
	}
	return k.then.Launch(buffers, 0, faults)
}
