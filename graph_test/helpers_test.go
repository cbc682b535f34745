package graph

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

var must = G.Must

type (
	nodeFunc  = func(a, b *G.Node) (*G.Node, error)
	eagerFunc = func(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error)
	rewriter  = func(*G.ExprGraph, ...ops.Option) (ops.Report, error)
)

var binaryOps = map[string]struct {
	node, inPlace nodeFunc
	eager         eagerFunc
}{
	"hypot":     {ops.Hypot, ops.HypotInPlace, eager.Hypot},
	"div":       {ops.Div, ops.DivInPlace, eager.Div},
	"trunc_div": {ops.TruncDiv, ops.TruncDivInPlace, eager.TruncDiv},
	"floor_div": {ops.FloorDiv, ops.FloorDivInPlace, eager.FloorDiv},
	"remainder": {ops.Remainder, ops.RemainderInPlace, eager.Remainder},
	"lt":        {func(a, b *G.Node) (*G.Node, error) { return ops.Lt(a, b, false) }, nil, eager.Lt},
}

var (
	rewriters = map[string]rewriter{"Replace": ops.Replace, "Fuse": ops.Fuse}
	allDtypes = []tensor.Dtype{
		tensor.Bool, tensor.Uint8, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int, tensor.Int64,
		ops.Float16, ops.BFloat16, tensor.Float32, tensor.Float64,
	}
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func ok(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// get is for calls that cannot fail unless the test is wrong. A panic shows where.
func get[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fails(t failer, err, kind error) {
	t.Helper()
	if !errors.Is(ops.Cause(err), kind) {
		t.Fatalf("got error %v, want one of kind %q", err, kind)
	}
}

func dense[T any](values []T, shape ...int) *tensor.Dense {
	if shape == nil {
		shape = []int{len(values)}
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func f64(values ...float64) *tensor.Dense { return dense(values) }

// uniform returns float64 values from lo to hi that depend only on the arguments.
func uniform(seed uint64, lo, hi float64, shape ...int) *tensor.Dense {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float64, array.Count(shape))
	for i := range values {
		values[i] = lo + (hi-lo)*r.Float64()
	}
	a := get(array.New(array.Spec{Type: get(array.From(0.0)).Type, Shape: shape}))
	copy(array.Elements[float64](&a), values)
	return a.Dense(0)
}

// whole returns values of any dtype from 1 to 100, or true.
func whole(seed uint64, dt tensor.Dtype, shape ...int) *tensor.Dense {
	floats := get(array.From(uniform(seed, 1, 101, shape...)))
	bytes, truths := make([]uint8, floats.Count()), make([]bool, floats.Count())
	for i, f := range array.Elements[float64](&floats) {
		bytes[i], truths[i] = uint8(f), true
	}
	if dt == tensor.Bool {
		return dense(truths, shape...)
	}
	return get(ops.Convert(dense(bytes, shape...), dt))
}

// variable adds a variable that is bound to v, whatever its dtype, layout and rank.
func variable(g *G.ExprGraph, v G.Value) *G.Node {
	shape := v.Shape()
	n := G.NewTensor(g, v.Dtype(), len(shape), G.WithShape(shape...), G.WithName(fmt.Sprint("v", len(g.AllNodes()))))
	if t, isDense := v.(*tensor.Dense); isDense && len(shape) == 0 {
		a := get(array.From(t))
		v = private.Value(&a, 0)
	}
	if err := G.Let(n, v); err != nil {
		panic(err)
	}
	return n
}

func tryRun(g *G.ExprGraph, opts ...G.VMOpt) error {
	vm := G.NewTapeMachine(g, opts...)
	defer vm.Close()
	return vm.RunAll()
}

func run(t failer, g *G.ExprGraph, opts ...G.VMOpt) {
	t.Helper()
	ok(t, tryRun(g, opts...))
}

func machine(t *testing.T, g *G.ExprGraph, opts ...G.VMOpt) (rerun func() error) {
	vm := G.NewTapeMachine(g, opts...)
	t.Cleanup(func() { ok(t, vm.Close()) })
	return func() error {
		vm.Reset()
		return vm.RunAll()
	}
}

// warmMachine returns a machine that has run so often that its last run was a replay, on a short tape.
func warmMachine(t *testing.T, g *G.ExprGraph) G.VM {
	vm := G.NewTapeMachine(g, ops.ShortTape())
	t.Cleanup(func() { ok(t, vm.Close()) })
	for range 3 {
		runAgain(t, vm)
	}
	return vm
}

func runAgain(t failer, vm G.VM) {
	t.Helper()
	vm.Reset()
	ok(t, vm.RunAll())
}

func needLisp(t *testing.T) {
	if G.CUDA {
		t.Skip("skipped: the LispMachine does not run our ops on the GPU")
	}
}

func failingLisp(t *testing.T) {
	if raceDetector {
		t.Skip("skipped: after any error, Gorgonia's LispMachine races with its own goroutine")
	}
}

// floats returns a value's elements in row-major order.
func floats(v any) []float64 {
	v = onHost(v)
	a := get(array.From(v))
	wide := get(array.From(get(ops.Convert(tensorOf(v, &a), tensor.Float64))))
	return array.Elements[float64](&wide)
}

func onHost(v any) any {
	if t, onDevice := v.(*cudaops.Tensor); onDevice {
		return get(t.Download())
	}
	return v
}

func tensorOf(v any, a *array.Array) tensor.Tensor {
	if t, isTensor := v.(tensor.Tensor); isTensor {
		return t
	}
	return a.Dense(0)
}

// equal compares exactly. Any NaN matches any NaN, and the sign of zero counts.
func equal(t failer, got any, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(floats(got), want, func(a, b float64) bool {
		return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
	}) {
		t.Fatalf("got %v, want %v", brief(floats(got)), brief(want))
	}
}

func brief(values []float64) []float64 { return values[:min(len(values), 40)] }

func same(t failer, got, want any) {
	t.Helper()
	if a, b := get(array.From(onHost(got))), get(array.From(onHost(want))); !a.Equal(b.Spec) {
		t.Fatalf("got %v, want %v", a.Spec, b.Spec)
	}
	equal(t, got, floats(want)...)
}

func near(t failer, got any, want []float64, tolerance float64) {
	t.Helper()
	values := floats(got)
	if len(values) != len(want) {
		t.Fatalf("got %v, want %v", brief(values), brief(want))
	}
	for i, w := range want {
		if !(math.Abs(values[i]-w) <= tolerance*(1+math.Abs(w))) {
			t.Fatalf("from element %d on, got %v, want %v", i, brief(values[i:]), brief(want[i:]))
		}
	}
}

// parallel is t.Parallel, except under the race detector: Gorgonia's layers number their groups without a lock.
func parallel(t *testing.T) {
	if !raceDetector {
		t.Parallel()
	}
}

// long marks a test that takes minutes under emulation or the race detector, where CI passes -short.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: it is too long for -short")
	}
}
