package graph

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"

	G "gorgonia.org/gorgonia"
)

func TestResidentInputsAndOutputs(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		state, g := d.upload(transposed(dense([]float64{8, 32, 16, 64}, 2, 2))), G.NewGraph()
		x := variable(g, state)
		half := must(G.HadamardDiv(x, G.NewConstant(2.0)))
		largest := must(G.Max(x))
		get(ops.Replace(g, d.on()))
		ok(t, cudaops.Into(half, state))
		get(ops.Fuse(g))
		for _, want := range []float64{32, 16} { // a tensor outlives the machine
			run(t, g)
			equal(t, get(state.Download()), want/8, want/4, want/2, want)
			equal(t, largest.Value(), 2*want)
		}
		vm := G.NewTapeMachine(g)
		ok(t, errors.Join(vm.RunAll(), vm.RunAll(), vm.Close())) // without Reset the second runs nothing
		equal(t, get(state.Download()), 1, 2, 4, 8)
		if half.Value() != G.Value(state) || fmt.Sprint(state) != fmt.Sprint(get(state.Download())) {
			t.Errorf("the node holds %v", half.Value())
		}
		equal(t, get(eager.Div(state, 2)), 0.5, 1, 2, 4)
	})
}

func TestInPlaceOnAResidentVariable(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		state, g := d.upload(f64(8, 16)), G.NewGraph()
		must(ops.DivInPlace(variable(g, state), ops.Scalar(g, 2)))
		get(ops.Replace(g, d.on()))
		rerun := machine(t, g)
		ok(t, rerun())
		ok(t, rerun())
		equal(t, get(state.Download()), 2, 4)
	})
}

func TestBadDeviceArguments(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, f64(1, 2))
		n := must(ops.Div(x, x))
		get(ops.Replace(g, d.on()))
		for _, c := range []struct{ err, kind error }{
			{cudaops.Into(nil, f64(1, 2)), ops.ErrArgument},
			{cudaops.Into(x, f64(1, 2)), ops.ErrArgument},
			{cudaops.Into(n, nil), ops.ErrArgument},
			{cudaops.Into(n, (*cudaops.Tensor)(nil)), ops.ErrReleased},
			{cudaops.Into(n, d.upload(f64(1, 2, 3))), ops.ErrShape},
			{cudaops.Into(n, dense([]float32{1, 2})), ops.ErrDtype},
			{d.upload(f64(1)).CopyFromHost(f64(1, 2)), ops.ErrShape},
			{new(cudaops.Tensor).CopyToHost(f64(1)), ops.ErrReleased},
		} {
			fails(t, c.err, c.kind)
		}
		_, err := d.Upload(masked())
		fails(t, err, ops.ErrArgument)
		_, err = d.New(tensor.Float32, 1<<40, 1<<40)
		fails(t, err, ops.ErrShape)
		_, err = cudaops.NewPinned(tensor.Complex64, 1)
		fails(t, err, ops.ErrDtype)
	})
}

func TestFailedRunsLeaveDestinationsAndTheMachineIntact(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		out, freed, g := d.upload(dense([]int32{7, 7})), d.upload(dense([]int32{1, 1})), G.NewGraph()
		x := variable(g, freed)
		n := must(ops.FloorDiv(ops.Scalar(g, 12), x))
		get(ops.Replace(g, d.on()))
		ok(t, cudaops.Into(n, out))
		rerun := machine(t, g)
		freed.Free()
		says(t, rerun(), ops.ErrReleased, "after Free")
		ok(t, G.Let(x, d.upload(dense([]int32{3, 0}))))
		says(t, rerun(), ops.ErrZeroDivisor, "ops.FloorDiv")
		equal(t, get(out.Download()), 7, 7)
		ok(t, G.Let(x, dense([]int32{3, 4})))
		ok(t, rerun())
		equal(t, get(out.Download()), 4, 3)
		out.Free()
		fails(t, rerun(), ops.ErrReleased)
	})
}

func TestInnerValuesAreSafeToLookAt(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		inner := must(ops.Div(variable(g, f64(6, 8)), ops.Scalar(g, 2)))
		total := must(ops.Div(must(G.Sum(must(ops.Hypot(inner, inner)))), ops.Scalar(g, math.Sqrt2)))
		get(ops.Replace(g, d.on()))
		vm := G.NewTapeMachine(g)
		ok(t, vm.RunAll())
		near(t, total.Value().(*G.F64), []float64{7}, 1e-15)
		equal(t, f64(inner.Value().Data().([]float64)...), 3, 4)
		if got := fmt.Sprint(inner.Value()); got != fmt.Sprint(f64(3, 4)) {
			t.Errorf("it prints as %s", got)
		}
		held := inner.Value()
		vm.Reset()
		ok(t, errors.Join(vm.RunAll(), vm.Close()))
		fails(t, held.Data().(error), ops.ErrReleased)
		if got := fmt.Sprint(held); !strings.Contains(got, "G.Read") {
			t.Errorf("after the next run it prints as %s", got)
		}
	})
}

func TestLongChain(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		g, want := G.NewGraph(), tensor.Tensor(uniform(1, 1, 2, 1024))
		n := variable(g, want)
		for i := range uint64(200) { // each step has an upload too
			divisor := uniform(i, 0.9, 1.1, 1024)
			n, want = must(ops.Div(n, variable(g, divisor))), get(eager.Div(want, divisor))
		}
		get(ops.Replace(g, d.on()))
		rerun := machine(t, g)
		for range 12 {
			ok(t, rerun())
			same(t, n.Value(), want)
		}
	})
}

func TestADestinationCostsNoCopyWhoeverOpenedTheCard(t *testing.T) {
	d, g := fakeDevice(t, 1<<20), G.NewGraph()
	out := get(openCard(t, get(backend.DeviceOf(d.Device)).Card).New(tensor.Float64, 2))
	n := must(ops.Div(variable(g, d.upload(f64(6, 8))), ops.Scalar(g, 2)))
	get(ops.Fuse(g, d.on()))
	ok(t, cudaops.Into(n, out))
	rerun := machine(t, g)
	for range 3 {
		ok(t, rerun())
		equal(t, out, 3, 4)
	}
	if counts := d.fake.Counts(); counts.Copies != 0 || counts.Launches != 3 {
		t.Errorf("three runs took %+v", counts)
	}
}

func TestDroppedGraphsAreCollectedBeforeMemoryRunsOut(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	d := fakeDevice(t, 1<<20)
	for range 5 { // each takes most of the device
		g := G.NewGraph()
		total := must(G.Sum(variable(g, dense(slices.Repeat([]float64{2}, 40000)))))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		equal(t, total.Value(), 80000)
	}
}
