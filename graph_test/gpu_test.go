package graph

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"

	G "gorgonia.org/gorgonia"
)

func TestPinnedTensors(t *testing.T) {
	d := gpu(t)
	in, out, g := get(cudaops.NewPinned(tensor.Float64, 100000)), get(d.NewPinned(tensor.Float64, 100000)), G.NewGraph()
	equal(t, in, make([]float64, 100000)...)
	ok(t, d.upload(uniform(1, 1, 2, 100000)).CopyToHost(in))
	n := must(ops.Div(variable(g, in), ops.Scalar(g, 3)))
	get(ops.Replace(g, d.on()))
	ok(t, cudaops.Into(n, out))
	run(t, g)
	ok(t, d.Synchronize())
	same(t, out, get(eager.Div(uniform(1, 1, 2, 100000), 3)))
}

// TestEveryRowAgreesWithTheCPU runs each row on both devices, on special values and on random bit patterns.
func TestEveryRowAgreesWithTheCPU(t *testing.T) {
	d := gpu(t)
	// These go through each side's own math library, within the range of arguments that docs/numerics.md states.
	library := map[string]bool{}
	for name := range strings.FieldsSeq(`pow power sin cos tan log2 log10 log1p expm1 exp2 softplus erf erfc erfinv asin acos atan atan2 sinh cosh asinh acosh
		atanh logit elu selu log_sigmoid copysign`) {
		library[name] = true
	}
	specials := []float64{0, math.Copysign(0, -1), 1, -1, 0.5, 2, -3, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, name := range ops.Names() {
		t.Run(name, func(t *testing.T) {
			if slices.Contains([]string{"lgamma", "digamma", "trigamma", "log_add_exp"}, name) {
				t.Skip("skipped: it cancels, so only its error in absolute terms is bounded")
			}
			parallel(t)
			f, arity := defineRow(name)
			results := func(onHost bool) (nodes G.Nodes) {
				g := G.NewGraph()
				for _, dt := range []tensor.Dtype{tensor.Int8, tensor.Int64, ops.Float16, tensor.Float32, tensor.Float64} {
					operands := make(G.Nodes, arity)
					for i := range operands {
						v := whole(uint64(i), dt, 20000)
						if dt != tensor.Int8 && dt != tensor.Int64 {
							values := uniform(uint64(i), -8, 8, 20000)
							for j := range 100 {
								values.Set(j, specials[[]int{j / 10, j % 10, j % 7, j % 9}[i]])
							}
							v = get(ops.Convert(values, dt))
						}
						for j, noise := range floats(uniform(uint64(5+i), 1, 256, len(v.Raw)/2)) {
							if !library[name] {
								v.Raw[len(v.Raw)/2+j] = byte(noise)
							}
						}
						operands[i] = variable(g, v)
					}
					if n, err := f.Apply(operands...); err == nil { // the ops on bits refuse floats
						nodes = append(nodes, n)
					}
				}
				if onHost {
					ok(t, importer.OnHost(g))
				} else {
					get(ops.Replace(g, d.on()))
				}
				run(t, g)
				return nodes
			}
			cpu, worst := results(true), 0.0
			for i, n := range results(false) {
				if !library[name] {
					same(t, n.Value(), cpu[i].Value())
					continue
				}
				want := floats(cpu[i].Value())
				for j, got := range floats(n.Value()) {
					worst = max(worst, ulpsApart(n.Dtype(), got, want[j]))
				}
			}
			if t.Logf("largest difference: %v ulp", worst); worst > max(4, measuredFunctions[name].bound+1) {
				t.Error("too large")
			}
		})
	}
}

// ulpsApart is infinite unless NaNs, infinities and signs agree.
func ulpsApart(dt tensor.Dtype, a, b float64) float64 {
	switch {
	case math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b):
		return 0
	case math.IsNaN(a-b) || math.IsInf(a-b, 0) || math.Signbit(a) != math.Signbit(b):
		return math.Inf(1)
	}
	_, exponent := math.Frexp(b)
	exponent = max(exponent, map[tensor.Dtype]int{ops.Float16: -13, tensor.Float32: -125, tensor.Float64: -1021}[dt]) // subnormals are evenly spaced
	return math.Abs(a-b) / math.Ldexp(map[tensor.Dtype]float64{ops.Float16: 0x1p-11, tensor.Float32: 0x1p-24, tensor.Float64: 0x1p-53}[dt], exponent)
}

func TestTheComparisonOfDevicesCanFail(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range [][3]float64{{inf, -inf, inf}, {inf, 1, inf}, {1, inf, inf}, {math.NaN(), 1, inf}, {inf, inf, 0}, {1 + 0x1p-52, 1, 1}} {
		equal(t, ulpsApart(tensor.Float64, c[0], c[1]), c[2])
	}
}

// TestDivisionAndRootsRoundCorrectly covers the kernels' branch-free forms with every float32 significand.
func TestDivisionAndRootsRoundCorrectly(t *testing.T) {
	const n = 1 << 24
	d := gpu(t)
	every, noise, r := make([]float32, n), make([]float32, n), rand.New(rand.NewPCG(1, 1))
	g, root := G.NewGraph(), get(ops.Define("root", ops.Call("sqrt", ops.Arg(0))))
	x, y := variable(g, dense(every)), variable(g, dense(noise))
	results := G.Nodes{must(ops.Div(x, y)), must(ops.Div(y, x)), must(root.Apply(x))}
	get(ops.Replace(g, d.on()))
	rerun := machine(t, g)
	for round, exponent := range []uint32{127, 127, 127, 127, 68, 185, 28, 252} {
		for i := range every {
			every[i] = math.Float32frombits(exponent<<23 + uint32(i))
			significand := []uint32{1<<23 - 1, 0, 1, r.Uint32()}[min(round, 3)] % (1 << 23)
			noise[i] = math.Float32frombits((68+r.Uint32N(119))<<23 | significand | r.Uint32()<<31)
		}
		ok(t, rerun())
		forward, backward, roots := results[0].Value().Data().([]float32), results[1].Value().Data().([]float32), results[2].Value().Data().([]float32)
		for i, a := range every {
			if b := noise[i]; forward[i] != a/b || backward[i] != b/a || roots[i] != float32(math.Sqrt(float64(a))) {
				t.Fatalf("%x and %x give %x, %x and %x", a, b, forward[i], backward[i], roots[i])
			}
		}
	}
}

// rerunsCold runs the test in a process that has done nothing else and has no kernel cache, unless this is that process.
func rerunsCold(t *testing.T) bool {
	warm := os.Getenv("GORGEMS_CACHE") != "off" || flag.Lookup("test.run").Value.String() != "^"+t.Name()+"$"
	if warm {
		t.Log(rerunWith(t, "GORGEMS_CACHE=off"))
	}
	return warm
}

// TestAnInterruptAfterACompileCanBeCaught runs itself in a new process, since only a process's first compile matters.
func TestAnInterruptAfterACompileCanBeCaught(t *testing.T) {
	d := gpu(t)
	if rerunsCold(t) {
		return
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	equal(t, get(eager.Div(d.upload(f64(1)), 4)), 0.25)
	for range 200 {
		ok(t, get(os.FindProcess(os.Getpid())).Signal(os.Interrupt))
		runtime.GC() // so that the signal finds goroutines running
		<-interrupts
	}
}

func TestOpenSaysWhatIsMissing(t *testing.T) {
	for range 2 {
		_, err := cudaops.Open(1000)
		if fails(t, err, ops.ErrDevice); !regexp.MustCompile("libcuda.so.1(?s:.*)Install|no GPU").MatchString(err.Error()) {
			t.Errorf("the error does not help: %v", err)
		}
	}
	_, err := ops.Fuse(G.NewGraph(), ops.On((*cudaops.Device)(nil)))
	fails(t, err, ops.ErrArgument)
}
