package cuda

import (
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels"
)

func (d *driver) Compile(op prim.Op) (backend.Kernel, error) {
	switch op := op.(type) {
	case *prim.Map:
		l, err := d.prepare(kernels.Pointwise(op))
		return &mapKernel{op, l}, err
	case *prim.Reduce:
		return d.compileReduce(op)
	case *prim.MatMul:
		return d.compileMatMul(op)
	}
	return nil, errs.New(errs.ErrDevice, "a GPU cannot run %v", op)
}

// loadedKernel serves every launch of one source.
type loadedKernel struct {
	loading sync.Mutex
	handle  uintptr
}

// function compiles and loads a launch's kernel on first use. It does not remember a failure.
func (d *driver) function(l *kernels.Launch) (uintptr, error) {
	d.compiling.Lock()
	k := d.functions[l.Key]
	if k == nil {
		k = new(loadedKernel)
		d.functions[l.Key] = k
	}
	d.compiling.Unlock()
	k.loading.Lock()
	defer k.loading.Unlock()
	if k.handle != 0 {
		return k.handle, nil
	}
	image, err := d.compiler.compile(l.Source(), d.capability)
	if err != nil {
		return 0, err
	}
	err = d.inContext(func() error {
		var module uintptr
		if err := d.do(d.ModuleLoadData, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&image[0]))); err != nil {
			return err
		}
		return d.do(d.ModuleGetFunction, uintptr(unsafe.Pointer(&k.handle)), module, uintptr(unsafe.Pointer(cString("run"))))
	})
	return k.handle, err
}

// launch is one of our kernels with its arguments, of which only the addresses change.
type launch struct {
	*driver
	handle  uintptr
	args    []uint64
	params  [1]*uint64
	config  launchConfig
	overlap launchAttribute
}

func (d *driver) prepare(plan *kernels.Launch) (*launch, error) {
	handle, err := d.function(plan)
	l := &launch{driver: d, handle: handle, args: plan.Args, params: [1]*uint64{&plan.Args[0]}}
	l.config = launchConfig{grid: [3]uint32{uint32(plan.Blocks), 1, 1}, block: [3]uint32{uint32(plan.Threads), 1, 1}, stream: d.stream}
	if d.capability >= 90 { // a kernel can start while the one before it ends: see await_predecessor
		l.overlap = launchAttribute{id: programmaticSerialization, value: 1}
		l.config.attributes, l.config.attributeCount = &l.overlap, 1
	}
	return l, err
}

func (l *launch) start() error {
	return l.do(l.LaunchKernelEx, uintptr(unsafe.Pointer(&l.config)), l.handle, uintptr(unsafe.Pointer(&l.params)), 0)
}

func addressOf(v *prim.View, buffers []backend.Address) uint64 {
	return uint64(buffers[v.Buffer]) + uint64(v.Offset*v.Type.Size())
}

type mapKernel struct {
	op *prim.Map
	*launch
}

func (k *mapKernel) Scratch() int { return 0 }

func (k *mapKernel) Launch(buffers []backend.Address, _, faults backend.Address) error {
	results := len(k.op.Out)
	for i := range results {
		k.args[i] = addressOf(&k.op.Out[i], buffers)
	}
	k.args[results] = uint64(faults)
	for i := range k.op.In {
		k.args[results+1+i] = addressOf(&k.op.In[i], buffers)
	}
	return k.start()
}

// reduceKernel is one launch, or two with the partial results in scratch memory.
type reduceKernel struct {
	op       *prim.Reduce
	launches []*launch
	partials int
}

func (d *driver) compileReduce(op *prim.Reduce) (backend.Kernel, error) {
	plans, partials := kernels.Folds(op.Fold, op.In.Type, op.Extents)
	k := &reduceKernel{op: op, partials: partials}
	for _, plan := range plans {
		l, err := d.prepare(plan)
		if err != nil {
			return nil, err
		}
		k.launches = append(k.launches, l)
	}
	return k, nil
}

func (k *reduceKernel) Scratch() int { return k.partials * k.op.In.Type.Size() }

func (k *reduceKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	from := addressOf(&k.op.In, buffers)
	for i, l := range k.launches {
		if l.args[0], l.args[1] = uint64(scratch), from; i == len(k.launches)-1 {
			l.args[0] = addressOf(&k.op.Out, buffers)
		}
		if err := l.start(); err != nil {
			return err
		}
		from = uint64(scratch)
	}
	return nil
}
