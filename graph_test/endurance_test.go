package graph

import (
	"runtime"
	"slices"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

// These tests measure or fill the whole device, so none is parallel, and they need the device to themselves.

type usage struct{ device, host, goroutines int }

func measure(t *testing.T) usage {
	var stats runtime.MemStats
	for range 4 { // finalizers run after one collection, and their objects go in the next
		runtime.GC()
		time.Sleep(20 * time.Millisecond)
	}
	runtime.ReadMemStats(&stats)
	free, total, err := cudaops.Memory()
	ok(t, err)
	return usage{total - free, int(stats.HeapAlloc), runtime.NumGoroutine()}
}

func staysFlat(t *testing.T, warmUp, times int, work func()) {
	for range warmUp {
		work()
	}
	before := measure(t)
	for range times {
		work()
	}
	after := measure(t)
	t.Logf("before %+v, after %+v", before, after)
	if after.device > before.device+4<<20 || after.host > before.host+2<<20 || after.goroutines > before.goroutines+2 {
		t.Error("memory or goroutines grew")
	}
}

func TestEnduranceOfManyMachines(t *testing.T) {
	d, factor := gpu(t), 0.0
	staysFlat(t, 70, 300, func() { // the first ones fill the cache of schedules
		g := G.NewGraph()
		factor++
		x := variable(g, dense(slices.Repeat([]float64{1}, 512*512), 512, 512))
		n := must(G.Mean(must(G.HadamardProd(must(G.Mul(x, x)), G.NewConstant(factor)))))
		get(ops.Fuse(g, d.on()))
		run(t, g)
		equal(t, n.Value(), 512*factor)
	})
}

func TestEnduranceOfMachinesThatNeverRun(t *testing.T) {
	d := gpu(t)
	g := G.NewGraph()
	must(ops.Hypot(variable(g, f64(3)), ops.Scalar(g, 4)))
	get(ops.Replace(g, d.on()))
	before := measure(t)
	for range 30 {
		ok(t, G.NewTapeMachine(g).Close())
	}
	if after := measure(t); after.device > before.device+16<<20 {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

func TestEnduranceOfManySteps(t *testing.T) {
	for name, config := range smallModels {
		t.Run(name, func(t *testing.T) {
			_, trainer, _ := fusedTrainer(t, gpu(t), config)
			first := get(trainer.Step())
			staysFlat(t, 100, 20000, func() { get(trainer.Step()) })
			if last := get(trainer.Step()); !(last < first/2) {
				t.Errorf("the loss went from %v to %v", first, last)
			}
		})
	}
}

func TestEnduranceOfPinnedAndResidentTensors(t *testing.T) {
	d := gpu(t)
	staysFlat(t, 2, 50, func() { get(d.Upload(get(cudaops.NewPinned(tensor.Float32, 1<<20)))) })
}

func TestEnduranceBeyond32BitIndices(t *testing.T) {
	d := gpu(t)
	const rows, cols = 1<<16 + 64, 1 << 16 // just over 2^32 elements
	if free, _, _ := cudaops.Memory(); free < 5*rows*cols {
		t.Skip("skipped: it needs 22 GB of device memory")
	}
	column, row, g := whole(1, tensor.Uint8, rows, 1), whole(2, tensor.Uint8, cols), G.NewGraph()
	large := must(ops.Remainder(variable(g, column), variable(g, row)))
	n := must(ops.FloorDiv(large, ops.Scalar(g, uint8(2))))
	get(ops.Replace(g, d.on()))
	run(t, g)
	got := n.Value().(*tensor.Dense).Raw
	for _, r := range []int{0, 1<<15 - 1, 1 << 15, 1 << 16, rows - 1} {
		same(t, dense(got[r*cols:][:cols]), get(eager.FloorDiv(get(eager.Remainder(column.Raw[r], row)), 2)))
	}
}

func TestEnduranceWhenDeviceMemoryRunsOut(t *testing.T) {
	d := gpu(t)
	_, err := cudaops.New(tensor.Float32, 1<<40)
	fails(t, err, ops.ErrOutOfMemory)

	// A chain of 12 values of 256 MiB, of which only two are needed at a time.
	g := G.NewGraph()
	n := must(ops.Div(variable(g, whole(1, tensor.Float32, 8192, 1)), variable(g, whole(2, tensor.Float32, 8192))))
	for range 11 {
		n = must(ops.Hypot(n, ops.Scalar(g, 1)))
	}
	cost := must(G.Sum(n))
	get(ops.Replace(g, d.on()))
	run(t, g)
	want := cost.Value()
	get(ops.Replace(g)) // which frees the memory of that run

	vm := G.NewTapeMachine(g)
	defer vm.Close()
	room := get(cudaops.New(tensor.Uint8, 900<<20))
	free, _, _ := cudaops.Memory()
	hog := get(cudaops.New(tensor.Uint8, free-200<<20))
	defer hog.Free()
	says(t, vm.RunAll(), ops.ErrOutOfMemory, "268435456 bytes on the GPU")
	room.Free()
	for range 2 {
		vm.Reset()
		ok(t, vm.RunAll())
		same(t, cost.Value(), want)
	}
}

func TestAFailedCompileIsAnErrorAndIsTriedAgain(t *testing.T) {
	d := gpu(t)
	row, g := expr.Lookup("cube"), G.NewGraph()
	formula := row.CUDA
	defer func() { row.CUDA = formula }()
	f := get(ops.Define("f", ops.Call("cube", ops.Arg(0)).Add(ops.Const(time.Now().UnixNano()).Mul(ops.Const(0.0))))) // in no cache
	n := must(f.Apply(variable(g, f64(2))))
	get(ops.Replace(g, d.on()))
	rerun := machine(t, g)
	row.CUDA = "no_such_function(a)"
	says(t, rerun(), ops.ErrDevice, "no_such_function")
	row.CUDA = formula
	ok(t, rerun())
	equal(t, n.Value(), 8)
}
