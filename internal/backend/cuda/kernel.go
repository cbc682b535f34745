package cuda

import (
	"cmp"
	"math"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

func (d *driver) Compile(op prim.Op) (backend.Kernel, error) {
	if own := d.ownLaunches(op); own != nil {
		return d.prepareAll(own...)
	}
	switch op := op.(type) {
	case *prim.MatMul:
		return d.compileMatMul(op)
	case *prim.Call:
		if plan := byWinograd(op); plan != nil {
			return d.compileWinograd(plan)
		}
		return d.compileConv(op)
	}
	return nil, errs.New(errs.ErrDevice, "a GPU cannot run %v", op)
}

// ownLaunches returns nil for a primitive that is not for our kernels alone.
func (d *driver) ownLaunches(op prim.Op) []*kernels.Launch {
	switch op := op.(type) {
	case *prim.Map:
		return []*kernels.Launch{kernels.Pointwise(op)}
	case *prim.Maps:
		return kernels.AtOnce(op.Each)
	case *prim.Rows:
		return []*kernels.Launch{kernels.RowWise(op)}
	case *prim.Columns:
		return kernels.ColumnWise(op)
	case *prim.Reduce:
		if rows, ok := op.AsRows(); ok { // so that it sums in the same order whether it is fused or not
			return d.ownLaunches(&rows)
		}
		return kernels.Reduce(op)
	case *prim.Call:
		return d.routineLaunches(op)
	}
	return nil
}

// Supports is about the routines that have a fallback.
func (d *driver) Supports(c *prim.Call) bool {
	if d.ownLaunches(c) != nil || byWinograd(c) != nil {
		return true
	}
	if _, convolves := convOf(c); !convolves || os.Getenv("GORGEMS_CUDNN") == "off" || d.cudnn() == nil {
		return false
	}
	plan, err := d.planConv(c)
	return plan != nil || err != nil // which Compile then reports
}

func (d *driver) routineLaunches(c *prim.Call) []*kernels.Launch {
	switch r := c.Routine.(type) {
	case prim.Conv:
		return kernels.Depthwise(c, r, false)
	case prim.ConvImages:
		return kernels.Depthwise(c, prim.Conv(r), true)
	case prim.ConvFilters:
		return kernels.FilterGradient(c, prim.Conv(r))
	case prim.Attention, prim.AttentionGradient:
		return kernels.Attention(c, d.sharedBytes)
	case prim.ScatterOnto:
		return nil
	}
	if own := kernels.Indexed(c); own != nil {
		return own
	}
	return []*kernels.Launch{kernels.Routines(c)}
}

// mostKernels bounds the kernels that stay loaded while no schedule uses them.
const mostKernels = 2048

// loadedKernel serves every launch of one source. It is unloaded once it has been collected.
type loadedKernel struct {
	loading sync.Mutex
	handle  uintptr
}

// function compiles and loads a launch's kernel on first use. It does not remember a failure.
func (d *driver) function(l *kernels.Launch) (*loadedKernel, error) {
	d.compiling.Lock()
	k := d.functions.Get(l.Key, func() *loadedKernel { return new(loadedKernel) })
	d.compiling.Unlock()
	k.loading.Lock()
	defer k.loading.Unlock()
	if k.handle != 0 {
		return k, nil
	}
	image, err := d.compiler.compile(l.Source())
	if err != nil {
		return nil, err
	}
	return k, d.inContext(func() error {
		var module uintptr
		if err := d.do(d.ModuleLoadData, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&image[0]))); err != nil {
			return err
		}
		runtime.AddCleanup(k, d.unload, module)
		var handle uintptr
		err := d.do(d.ModuleGetFunction, uintptr(unsafe.Pointer(&handle)), module, uintptr(unsafe.Pointer(cString("run"))))
		if err == nil && l.SharedBytes > 0 {
			err = d.do(d.FuncSetAttribute, handle, functionSharedBytes, uintptr(l.SharedBytes))
		}
		if err == nil {
			k.handle = handle
		}
		return err
	})
}

// unload waits for any launch that is still queued. It fails only once the context is lost, which other calls report.
func (d *driver) unload(module uintptr) {
	_ = d.byDefault.Do(func(backend.Driver) error { return cmp.Or(d.Wait(), d.do(d.ModuleUnload, module)) })
}

// launch is one of our kernels with its arguments, of which only the addresses change.
type launch struct {
	*driver
	kernel *loadedKernel
	*kernels.Launch
	params  [1]*uint64
	config  launchConfig
	overlap launchAttribute
}

func (d *driver) prepare(plan *kernels.Launch) (*launch, error) {
	if plan.Blocks > math.MaxInt32 {
		return nil, errs.New(errs.ErrShape, "the work needs %d blocks of threads, which is more than a GPU can start", plan.Blocks)
	}
	kernel, err := d.function(plan)
	l := &launch{driver: d, kernel: kernel, Launch: plan, params: [1]*uint64{&plan.Args[0]}}
	l.config = launchConfig{grid: [3]uint32{uint32(plan.Blocks), 1, 1}, block: [3]uint32{uint32(plan.Threads), 1, 1}, sharedBytes: uint32(plan.SharedBytes)}
	if d.compiler.target >= 90 { // a kernel can start while the one before it ends: see await_predecessor
		l.overlap = launchAttribute{id: programmaticSerialization, value: 1}
		l.config.attributes, l.config.attributeCount = &l.overlap, 1
	}
	return l, err
}

func (l *launch) start() error {
	l.config.stream = l.stream
	return l.do(l.LaunchKernelEx, uintptr(unsafe.Pointer(&l.config)), l.kernel.handle, uintptr(unsafe.Pointer(&l.params)), 0)
}

func addressOf(v *prim.View, buffers []backend.Address) uint64 {
	return uint64(buffers[v.Buffer]) + uint64(v.Offset*v.Type.Size())
}

// launches is a primitive that our own kernels run.
type launches []*launch

func (d *driver) prepareAll(plans ...*kernels.Launch) (all launches, err error) {
	all = make(launches, len(plans))
	for i := 0; i < len(plans) && err == nil; i++ {
		all[i], err = d.prepare(plans[i])
	}
	return all, err
}

func (all launches) Scratch() (bytes int) {
	for _, l := range all {
		bytes = max(bytes, l.ScratchBytes)
	}
	return bytes
}

func (all launches) Launch(buffers []backend.Address, scratch, faults backend.Address) error {
	for _, l := range all {
		for i := range l.Views {
			l.Args[l.Views[i].Arg] = addressOf(&l.Views[i].View, buffers)
		}
		if l.Faults != 0 {
			l.Args[l.Faults] = uint64(faults)
		}
		if l.ScratchBytes != 0 {
			l.Args[l.ScratchArg] = uint64(scratch)
		}
		if err := l.start(); err != nil {
			return err
		}
	}
	return nil
}
