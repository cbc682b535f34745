package cuda

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

func byWinograd(call *prim.Call) *kernels.Winograd {
	if c, convolves := convOf(call); convolves {
		return kernels.ByWinograd(call, c.Conv)
	}
	return nil
}

type winogradKernel struct {
	plan          *kernels.Winograd
	before, after launches
	product       backend.Kernel
}

func (d *driver) compileWinograd(plan *kernels.Winograd) (backend.Kernel, error) {
	before, err1 := d.prepareAll(plan.Before...)
	after, err2 := d.prepareAll(plan.After...)
	product, err3 := d.compileMatMul(plan.Product)
	return &winogradKernel{plan, before, after, product}, cmp.Or(err1, err2, err3)
}

func (k *winogradKernel) Scratch() int {
	bytes := k.product.Scratch()
	for _, size := range k.plan.Scratch {
		bytes += size
	}
	return bytes
}

func (k *winogradKernel) Launch(buffers []backend.Address, scratch, faults backend.Address) error {
	buffers = buffers[:k.plan.First:k.plan.First]
	for _, size := range k.plan.Scratch {
		buffers, scratch = append(buffers, scratch), scratch+backend.Address(size)
	}
	if err := k.before.Launch(buffers, 0, faults); err != nil {
		return err
	}
	return followed{k.product, k.after}.Launch(buffers, scratch, faults)
}
