//go:build cuda

package node

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gpu"
)

type deviceBody interface {
	job(op *Op) *gpu.Job
}

// Job plans the op's launches. A machine asks once.
func (op *Op) Job() *gpu.Job { return op.body.job(op) }

// CUDADo queues the op's kernels on the device.
func (op *Op) CUDADo(_ G.External, _ G.Device, prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	if op.traits.ShapeOnly && len(inputs) > 0 {
		return gpu.Run(prealloc, nil, op.order(inputs[0]))
	}
	return gpu.Run(prealloc, inputs, 0)
}

func (b *Pointwise) job(op *Op) *gpu.Job {
	strides := make([]array.Strides, len(op.in))
	for i, in := range op.in {
		packed := array.RowMajor(in.Shape)
		strides[i] = b.Axes[i].Strides(&packed)
	}
	return gpu.PointwiseJob(b.Program, op.out.Shape, strides)
}

func (b *zeros) job(op *Op) *gpu.Job {
	return gpu.PointwiseJob(expr.Zero(op.out.Type), []int{op.out.Count()}, nil)
}

func (b *view) job(op *Op) *gpu.Job {
	return gpu.PointwiseJob(expr.Convert(op.out.Type, op.out.Type), []int{op.out.Count()}, []array.Strides{{1}})
}

func (b *sum) job(op *Op) *gpu.Job { return gpu.SumJob(op.out.Type, b.passes) }

func (b *window) job(*Op) *gpu.Job { return gpu.WindowJob(b.Window, b.pad) }
