package graph

import (
	"errors"
	"testing"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
	"gorgonia.org/tensor"

	G "gorgonia.org/gorgonia"
)

func TestEagerOpsMixDeviceTensorsAndNumbers(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		x, row := whole(1, tensor.Int32, 2, 3), whole(2, tensor.Float32, 3)
		for _, op := range binaryOps {
			for _, other := range []any{3, 2.5, float32(0.5), row} {
				placed := other
				if other == any(row) {
					placed = d.upload(row)
				}
				same(t, get(op.eager(d.upload(x), placed)).(*cudaops.Tensor), get(op.eager(x, other)))
				same(t, get(op.eager(placed, d.upload(x))).(*cudaops.Tensor), get(op.eager(other, x)))
			}
		}
	})
}

func TestEagerDestinationsOnADevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		x, out := d.upload(f64(3, 5)), d.upload(dense([]float32{7, 7}))
		if get(eager.Hypot(x, d.upload(f64(4, 12)), tensor.UseUnsafe())) != tensor.Tensor(x) {
			t.Error("the result is not the first operand")
		}
		equal(t, x, 5, 13)
		get(eager.Div(x, 2, tensor.WithReuse(out)))
		same(t, out, dense([]float32{2.5, 6.5}))

		ints := d.upload(dense([]int32{7, 8}))
		_, err := eager.FloorDiv(ints, d.upload(dense([]int32{2, 0})), tensor.UseUnsafe())
		fails(t, err, ops.ErrZeroDivisor)
		_, err = eager.Div(ints, 2, tensor.UseUnsafe())
		fails(t, err, ops.ErrDtype)
		equal(t, ints, 7, 8)
		equal(t, get(eager.FloorDiv(ints, 2, tensor.UseUnsafe())), 3, 4)
	})
}

func TestZerosAndViewsOnADevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		host := dense([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
		x, zeros := d.upload(host), dense(make([]float32, 6), 2, 3)
		same(t, get(eager.ZerosLike(x)).(*cudaops.Tensor), zeros)
		same(t, get(eager.ZerosLike(host, eager.ZerosOn(d.Device))).(*cudaops.Tensor), zeros)
		same(t, get(eager.ZerosLike(x, eager.ZerosOn(nil))).(*tensor.Dense), zeros)

		view, out := get(eager.UnsafeView(x, []int{3, -1})), d.upload(dense([]float32{9}))
		get(eager.UnsafeView(x, []int{6}, tensor.WithReuse(out)))
		get(eager.ZerosLike(x, eager.ZerosInto(x)))
		same(t, x, zeros)
		same(t, view.(*cudaops.Tensor), dense(host.Float32s(), 3, 2))
		same(t, out, dense(host.Float32s()))
	})
}

func TestEagerOperandsMustShareADevice(t *testing.T) {
	first, second := fakeDevice(t, 1<<10), fakeDevice(t, 1<<10)
	x, y := first.upload(f64(1, 2)), second.upload(f64(3, 4))
	_, err := eager.Div(x, y)
	says(t, err, ops.ErrArgument, "different devices")
	_, err = eager.Div(x, x, tensor.WithReuse(y))
	says(t, err, ops.ErrArgument, "different devices")
	_, err = eager.UnsafeView(x, []int{1, 2}, tensor.WithReuse(y))
	says(t, err, ops.ErrArgument, "different devices")
	_, err = eager.Div(x, f64(1, 2))
	says(t, err, ops.ErrArgument, "on the host")
	same(t, y, f64(3, 4))
}

func TestDroppedTensorsAreCollectedBeforeMemoryRunsOut(t *testing.T) {
	d := fakeDevice(t, 1<<20)
	for range 20 {
		get(d.New(tensor.Uint8, 300<<10))
	}
	kept := get(d.New(tensor.Uint8, 600<<10))
	_, err := d.New(tensor.Uint8, 600<<10)
	fails(t, err, ops.ErrOutOfMemory)
	_, err = eager.Div(kept, 2)
	fails(t, err, ops.ErrOutOfMemory)
	equal(t, get(eager.Div(d.upload(f64(1)), 4)), 0.25)
	kept.Free()
	get(d.New(tensor.Uint8, 600<<10))
}

func TestAUseAfterCloseIsAnError(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		x, g := d.upload(f64(1, 2)), G.NewGraph()
		must(G.Exp(variable(g, f64(1, 2))))
		get(ops.Fuse(g, d.on()))
		rerun := machine(t, g)
		ok(t, errors.Join(rerun(), d.Close(), d.Close()))
		fails(t, rerun(), ops.ErrReleased)
		_, err := x.Download()
		fails(t, err, ops.ErrReleased)
		_, err = eager.Div(x, 2)
		fails(t, err, ops.ErrReleased)
		_, err = d.New(tensor.Float32, 1)
		fails(t, err, ops.ErrReleased)
		_, err = ops.Fuse(G.NewGraph(), d.on())
		fails(t, err, ops.ErrReleased)
	})
}
