//go:build cuda

package graph

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	nn "gorgonia.org/gorgonia/ops/nn"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/rewrite"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
	"github.com/gorgems/gorgems/ops/opstest"
)

func resident(t *testing.T, host tensor.Tensor) *cudaops.Tensor {
	d := get(cudaops.Upload(host))
	t.Cleanup(d.Free)
	return d
}

func TestResidentInputsAndOutputs(t *testing.T) {
	state, g := resident(t, transposed(dense([]float64{8, 32, 16, 64}, 2, 2))), G.NewGraph()
	x := variable(g, state)
	half := must(G.HadamardDiv(x, G.NewConstant(2.0)))
	largest := must(G.Max(x))
	get(ops.Replace(g))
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
}

func TestInPlaceOnAResidentVariable(t *testing.T) {
	state, g := resident(t, f64(8, 16)), G.NewGraph()
	must(ops.DivInPlace(variable(g, state), ops.Scalar(g, 2)))
	rerun := machine(t, g)
	ok(t, rerun())
	ok(t, rerun())
	equal(t, get(state.Download()), 2, 4)
}

func TestPinnedTensors(t *testing.T) {
	in, out, g := get(cudaops.NewPinned(tensor.Float64, 100000)), get(cudaops.NewPinned(tensor.Float64, 100000)), G.NewGraph()
	equal(t, in, make([]float64, 100000)...)
	ok(t, resident(t, uniform(1, 1, 2, 100000)).CopyToHost(in))
	ok(t, cudaops.Into(must(ops.Div(variable(g, in), ops.Scalar(g, 3))), out))
	run(t, g)
	same(t, out, get(eager.Div(uniform(1, 1, 2, 100000), 3)))
}

func TestBadDeviceArguments(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, f64(1, 2))
	n := must(ops.Div(x, x))
	for _, c := range []struct{ err, kind error }{
		{cudaops.Into(nil, f64(1, 2)), ops.ErrArgument},
		{cudaops.Into(x, f64(1, 2)), ops.ErrArgument},
		{cudaops.Into(n, nil), ops.ErrArgument},
		{cudaops.Into(n, (*cudaops.Tensor)(nil)), ops.ErrReleased},
		{cudaops.Into(n, resident(t, f64(1, 2, 3))), ops.ErrShape},
		{cudaops.Into(n, dense([]float32{1, 2})), ops.ErrDtype},
		{resident(t, f64(1)).CopyFromHost(f64(1, 2)), ops.ErrShape},
		{new(cudaops.Tensor).CopyToHost(f64(1)), ops.ErrReleased},
	} {
		fails(t, c.err, c.kind)
	}
	_, err := cudaops.Upload(masked())
	fails(t, err, ops.ErrArgument)
	_, err = cudaops.New(tensor.Float32, 1<<40, 1<<40)
	fails(t, err, ops.ErrShape)
	_, err = cudaops.NewPinned(tensor.Complex64, 1)
	fails(t, err, ops.ErrDtype)
}

func TestFailedRunsLeaveDestinationsAndTheMachineIntact(t *testing.T) {
	out, freed, g := resident(t, dense([]int32{7, 7})), resident(t, dense([]int32{1, 1})), G.NewGraph()
	x := variable(g, freed)
	ok(t, cudaops.Into(must(ops.FloorDiv(ops.Scalar(g, 12), x)), out))
	rerun := machine(t, g)
	freed.Free()
	says(t, rerun(), ops.ErrReleased, "after Free")
	ok(t, G.Let(x, resident(t, dense([]int32{3, 0}))))
	says(t, rerun(), ops.ErrZeroDivisor, "ops.FloorDiv")
	equal(t, get(out.Download()), 7, 7)
	ok(t, G.Let(x, dense([]int32{3, 4})))
	ok(t, rerun())
	equal(t, get(out.Download()), 4, 3)
	out.Free()
	fails(t, rerun(), ops.ErrReleased)
}

func TestInnerValuesAreSafeToLookAt(t *testing.T) {
	g := G.NewGraph()
	inner := must(ops.Div(variable(g, f64(6, 8)), ops.Scalar(g, 2)))
	total := must(ops.Div(must(G.Sum(must(ops.Hypot(inner, inner)))), ops.Scalar(g, math.Sqrt2)))
	vm := G.NewTapeMachine(g)
	ok(t, vm.RunAll())
	near(t, total.Value().(*G.F64), []float64{7}, 1e-15)
	equal(t, f64(inner.Value().Data().([]float64)...), 3, 4)
	if got := fmt.Sprint(inner.Value()); got != fmt.Sprint(f64(3, 4)) {
		t.Errorf("it prints as %s", got)
	}
	ok(t, vm.Close())
	fails(t, inner.Value().Data().(error), ops.ErrReleased)
	if got := fmt.Sprint(inner.Value()); !strings.Contains(got, "G.Read") {
		t.Errorf("after Close it prints as %s", got)
	}
}

func TestLongChain(t *testing.T) {
	g, want := G.NewGraph(), tensor.Tensor(uniform(1, 1, 2, 1024))
	n := variable(g, want)
	for i := range uint64(200) { // each step has an upload too
		divisor := uniform(i, 0.9, 1.1, 1024)
		n, want = must(ops.Div(n, variable(g, divisor))), get(eager.Div(want, divisor))
	}
	rerun := machine(t, g)
	for range 12 {
		ok(t, rerun())
		same(t, n.Value(), want)
	}
}

func TestLispMachineGivesAClearError(t *testing.T) {
	failingLisp(t)
	g := G.NewGraph()
	must(G.Sum(must(ops.Div(variable(g, f64(1, 2)), ops.Scalar(g, 2)))))
	vm := G.NewLispMachine(g)
	defer vm.Close()
	says(t, vm.RunAll(), ops.ErrDevice, "NewTapeMachine")
}

// TestEveryRowAgreesWithTheCPU runs each row on both devices, on special values and on random bit patterns.
func TestEveryRowAgreesWithTheCPU(t *testing.T) {
	// These go through each side's own math library, within the range of arguments that docs/ops.md states.
	library := map[string]bool{"pow": true, "sin": true, "cos": true, "log2": true, "log1p": true, "expm1": true, "softplus": true}
	specials := []float64{0, math.Copysign(0, -1), 1, -1, 0.5, 2, -3, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, name := range ops.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, err := ops.Define(name, ops.Call(name, ops.Arg(0), ops.Arg(1)))
			arity := 2
			if err != nil {
				f, arity = get(ops.Define(name, ops.Call(name, ops.Arg(0)))), 1
			}
			results := func(onHost bool) (nodes G.Nodes) {
				g := G.NewGraph()
				for _, dt := range []tensor.Dtype{tensor.Int8, tensor.Int64, ops.Float16, tensor.Float32, tensor.Float64} {
					operands := make(G.Nodes, arity)
					for i := range operands {
						v := whole(uint64(i), dt, 20000)
						if dt != tensor.Int8 && dt != tensor.Int64 {
							values := uniform(uint64(i), -8, 8, 20000)
							for j := range 100 {
								values.Set(j, specials[[]int{j / 10, j % 10}[i]])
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
					nodes = append(nodes, must(f.Apply(operands...)))
				}
				if onHost {
					ok(t, rewrite.OnHost(g))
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
				ulp := map[tensor.Dtype]float64{ops.Float16: 0x1p-10, tensor.Float32: 0x1p-23, tensor.Float64: 0x1p-52}[n.Dtype()]
				want := floats(cpu[i].Value())
				for j, got := range floats(n.Value()) {
					if w := want[j]; math.Float64bits(got) != math.Float64bits(w) && !math.IsNaN(got+w) || math.IsNaN(got) != math.IsNaN(w) {
						_, exponent := math.Frexp(w)
						worst = max(worst, math.Abs(got-w)/math.Ldexp(ulp, exponent-1), 0.5)
					}
				}
			}
			if t.Logf("largest difference: %v ulp", worst); !(worst <= map[bool]float64{true: 16, false: 4}[name == "pow"]) {
				t.Error("too large")
			}
		})
	}
}

// TestDivisionAndRootsRoundCorrectly covers the kernels' branch-free forms with every float32 significand.
func TestDivisionAndRootsRoundCorrectly(t *testing.T) {
	const n = 1 << 24
	every, noise, r := make([]float32, n), make([]float32, n), rand.New(rand.NewPCG(1, 1))
	g, root := G.NewGraph(), get(ops.Define("root", ops.Call("sqrt", ops.Arg(0))))
	x, y := variable(g, dense(every)), variable(g, dense(noise))
	results := G.Nodes{must(ops.Div(x, y)), must(ops.Div(y, x)), must(root.Apply(x))}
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

func TestConvolutionsWorkBesideOurOps(t *testing.T) {
	weights := floats(uniform(2, -1, 1, 4*3*9))
	for i := range weights { // nn.Conv2d flips its kernels and G.Conv2d does not, so these are symmetric
		weights[i] = weights[i-i%9+min(i%9, 8-i%9)]
	}
	type convolution = func(im, filter *G.Node, kernel tensor.Shape, pad, stride, dilation []int) (*G.Node, error)
	build := func(g *G.ExprGraph, conv convolution) (cost *G.Node, wrt G.Nodes) {
		image, filter := variable(g, uniform(1, -1, 1, 2, 3, 8, 8)), variable(g, dense(weights, 4, 3, 3, 3))
		y := must(conv(must(G.Tanh(image)), filter, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		return must(G.Mean(must(G.Square(y)))), G.Nodes{image, filter}
	}
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		cost, wrt := build(g, G.Conv2d)
		_, err := G.Grad(cost, wrt...)
		return G.Nodes{cost}, err
	})
	// Only forward for cuDNN: nn.Conv2d gives each of its two gradients the other's operand.
	costs := make(G.Nodes, 2)
	for i, conv := range []convolution{G.Conv2d, nn.Conv2d} {
		g := G.NewGraph()
		costs[i], _ = build(g, conv)
		get(ops.Fuse(g))
		run(t, g)
	}
	near(t, costs[1].Value(), floats(costs[0].Value()), 1e-9)
}
