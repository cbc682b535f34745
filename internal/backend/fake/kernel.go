package fake

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cpu"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

type kernel struct {
	driver *Driver
	views  []prim.View
	code   cpu.Kernel
}

// Compile takes what the CUDA driver takes, and no more.
func (d *Driver) Compile(op prim.Op) (backend.Kernel, error) {
	if m, ok := op.(*prim.MatMul); ok {
		if _, ok := m.AsGemm(); !ok || m.A.Type != m.B.Type {
			return nil, errs.New(errs.ErrDevice, "a device cannot run %v", op)
		}
		if d.Card.NoTensorCores && (m.Precision != prim.Exact || m.A.Type.IsHalf()) {
			return nil, errs.New(errs.ErrDevice, "the card has no tensor cores for %v", op)
		}
	}
	return &kernel{d, slices.Concat(op.Reads(), op.Writes()), onHost(op)}, nil
}

func (k *kernel) Scratch() int { return 0 }

func (k *kernel) Launch(buffers []backend.Address, _, faults backend.Address) error {
	d, at, stream := k.driver, slices.Clone(buffers), k.driver.stream
	return d.queue("Launch", func() func() {
		d.counts.Launches++
		d.counts.SideLaunches += min(stream, 1)
		return func() {
			if err := k.code.Run(&cpu.Frame{Memory: k.memory(at)}); err != nil && faults != 0 {
				(*prim.Faults)(unsafe.Pointer(&d.reach(faults, int(unsafe.Sizeof(prim.Faults{})))[0])).Report(err)
			}
		}
	})
}

func (k *kernel) memory(at []backend.Address) [][]byte {
	memory := make([][]byte, len(at))
	for _, v := range k.views {
		if n := v.End() * v.Type.Size(); v.Immediate {
			memory[v.Buffer] = binary.LittleEndian.AppendUint64(nil, uint64(at[v.Buffer]))
		} else if n > len(memory[v.Buffer]) {
			memory[v.Buffer] = k.driver.reach(at[v.Buffer], n)
		}
	}
	return memory
}
