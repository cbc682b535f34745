package cudaops

import (
	"context"
	"os"
	"time"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cuda"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/launcher"
	"github.com/gorgems/gorgems/internal/option"
)

// World is this process's GPU, among those that train one model with ops.Across.
type World struct{ Device }

// JoinOption is an option of [Join].
type JoinOption func(*joining)

type joining struct{ timeout time.Duration }

// Timeout is how long a rank waits for the others, in Join and in each run, before it gives an error. Without it that is 5 minutes.
func Timeout(d time.Duration) JoinOption { return func(j *joining) { j.timeout = d } }

// Join opens this process's GPU, and connects it to those of the processes that torchrun, Slurm's srun or mpirun has started with it.
// Without a launcher it is a world of one on GPU 0, which needs no NCCL. The context is for the wait in Join alone.
//
// It sets some of NCCL's environment variables. NCCL's connections are not authenticated, so on one machine it listens on loopback only.
func Join(ctx context.Context, opts ...JoinOption) (*World, error) {
	d, err := join(ctx, opts)
	if err != nil {
		return nil, errs.In("cudaops.Join", err)
	}
	return &World{Device{d.Hold()}}, nil
}

func join(ctx context.Context, opts []JoinOption) (*backend.Device, error) {
	j := joining{timeout: 5 * time.Minute}
	if err := option.Apply(&j, opts); err != nil {
		return nil, err
	}
	if ctx == nil || j.timeout <= 0 {
		return nil, errs.New(errs.ErrArgument, "it needs a context, and a timeout above 0")
	}
	place, err := launcher.Read(os.Getenv)
	if err != nil {
		return nil, err
	}
	return cuda.Join(ctx, place, j.timeout)
}

// Close leaves the world, and closes the device. It does nothing for a nil World.
func (w *World) Close() error {
	if w == nil {
		return nil
	}
	return w.Device.Close()
}

// others returns nil for a world of one. A nil World is one.
func (w *World) others() *backend.World {
	if w == nil {
		return nil
	}
	return backend.WorldOf(&w.holder)
}

// Rank returns this process's number, from 0. It is 0 for a nil World, so that the same code can run without a GPU.
func (w *World) Rank() int {
	if others := w.others(); others != nil {
		return others.Rank
	}
	return 0
}

// Size returns the number of ranks, which is 1 for a nil World.
func (w *World) Size() int {
	if others := w.others(); others != nil {
		return others.Size
	}
	return 1
}

// Average returns the mean of the numbers that all ranks give it at one point of their program, such as their losses, or 1 for a wish
// to stop. A nil World returns its own.
func (w *World) Average(number float64) (float64, error) {
	others := w.others()
	if others == nil {
		return number, nil
	}
	mean, err := others.Average(number)
	return mean, errs.In("cudaops.World.Average", err)
}
