//go:build cuda

package gpu

import (
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels"
)

// kernel is loaded on first use, and then serves every machine.
type kernel struct {
	loading  sync.Mutex
	function atomic.Pointer[function]
}

var kernelsByKey sync.Map // Launch.Key to *kernel

// pass is one launch of a Job.
type pass struct {
	*kernels.Launch
	kernel *kernel
	bytes  int // of the result, where a later pass reads it
}

func newPass(l *kernels.Launch, bytes int) pass {
	k, _ := kernelsByKey.LoadOrStore(l.Key, new(kernel))
	return pass{l, k.(*kernel), bytes}
}

// function does not remember a failure, so the next run tries again.
func (p *pass) function() (function, error) {
	if f := p.kernel.function.Load(); f != nil {
		return *f, nil
	}
	p.kernel.loading.Lock()
	defer p.kernel.loading.Unlock()
	if f := p.kernel.function.Load(); f != nil {
		return *f, nil
	}
	capability, err := open()
	if err != nil {
		return nil, err
	}
	image, err := p.Compile(capability)
	if err != nil {
		return nil, err
	}
	f, err := load(image)
	if err == nil {
		p.kernel.function.Store(&f)
	}
	return f, err
}

// Job is the launches that compute one op's result. It is immutable.
type Job struct {
	passes   []pass
	sum      bool
	fallible bool
	window   *array.Window // is copied instead, out of the operand or into zeros
	pad      bool
}

// PointwiseJob runs a program over a shape, with the given strides into each packed operand.
func PointwiseJob(p *expr.Program, shape []int, strides []array.Strides) *Job {
	j := &Job{fallible: p.Fallible()}
	if array.Count(shape) > 0 {
		j.passes = []pass{newPass(kernels.Pointwise(p, shape, strides), 0)}
	}
	return j
}

// SumJob sums a non-empty operand.
func SumJob(t dtype.Type, reductions []kernels.Reduction) *Job {
	j := &Job{sum: true}
	for _, r := range reductions {
		launches, partials := kernels.SumLaunches(t, r)
		for _, l := range launches[:len(launches)-1] {
			j.passes = append(j.passes, newPass(l, partials*t.Size()))
		}
		j.passes = append(j.passes, newPass(launches[len(launches)-1], r.Outer*r.Inner*t.Size()))
	}
	return j
}

// WindowJob cuts a window out of its operand, or with pad set puts its operand in that window of zeros.
func WindowJob(w array.Window, pad bool) *Job { return &Job{window: &w, pad: pad} }

func (j *Job) copyWindow(out *slot, inputs []G.Value) error {
	var at [1]uint64
	if err := addresses(at[:], inputs); err != nil {
		return err
	}
	w, size, to, from := j.window, out.spec.Type.Size(), out.buffer.address(), address(at[0])
	start, width, pitch := address(w.Start*size), w.Width*size, w.Pitch*size
	if !j.pad {
		return copyRows(to, width, from+start, pitch, width, w.Rows)
	}
	if err := to.zero(out.spec.Bytes()); err != nil {
		return err
	}
	return copyRows(to+start, pitch, from, width, width, w.Rows)
}

// Run queues the job of prealloc's node, and does not wait for it. It takes the arguments of a CUDADo on a tape that
// link has laid. The order is that of the result's host copy, and must be row-major unless the result is all zeros.
func Run(prealloc G.Value, inputs []G.Value, order tensor.DataOrder) (G.Value, error) {
	out, ok := prealloc.(*slot)
	if !ok {
		return nil, errs.New(errs.ErrDevice, "the node was not made by this package's constructors, nor by Replace")
	}
	j := out.job
	out.order = order
	if j.window != nil {
		return out, j.copyWindow(out, inputs)
	}
	var from address
	for i := range j.passes {
		p := &j.passes[i]
		f, err := p.function()
		if err != nil {
			return nil, err
		}
		to := out.buffer.address()
		if i < len(j.passes)-1 {
			if to, err = out.scratchFor(i, p.bytes); err != nil {
				return nil, err
			}
		}
		out.machine.args = append(out.machine.args[:0], p.Args...)
		args := out.machine.args
		args[0] = uint64(to)
		switch {
		case j.sum && i > 0:
			args[1] = uint64(from)
		case j.sum:
			err = addresses(args[1:], inputs)
		default:
			args[1] = uint64(out.faultAddress())
			err = addresses(args[2:], inputs)
		}
		if err == nil {
			err = launch(f, p.Blocks, p.Threads, args)
		}
		if err != nil {
			return nil, err
		}
		from = to
	}
	return out, nil
}

func addresses(to []uint64, inputs []G.Value) error {
	for i, v := range inputs {
		if to[i] = uint64(v.(*slot).buffer.address()); to[i] == 0 {
			return errFreed
		}
	}
	return nil
}
