package lower

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

var host *backend.Device

func of(shape ...int) array.Spec { return array.Spec{Type: dtype.Float64, Shape: shape} }

func get[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func random(r *rand.Rand, specs ...array.Spec) (all []array.Array) {
	for _, s := range specs {
		a := get(array.New(s))
		for i := range s.Count() {
			array.Elements[float64](&a)[i] = r.NormFloat64()
		}
		all = append(all, a)
	}
	return all
}

// compute runs an op on the host, with or without the routines that have a fallback.
func compute(op *Op, routines bool, operands ...array.Array) (array.Array, error) {
	b := host.NewBuilder()
	b.Supports = func(*prim.Call) bool { return routines }
	views, in := make([]prim.View, len(operands)), make([]backend.Value, len(operands))
	for i := range operands {
		views[i], in[i].Host = b.Input(op.In[i], prim.OnHost), operands[i]
	}
	b.Output(op.Lower(b, views), prim.OnHost)
	out := []backend.Value{{Host: get(array.New(op.Out))}}
	err := get(host.Load(b.Graph)).Run(0, in, out)
	return out[0].Host, err
}

func convolution(w prim.Window) *Op {
	images := of(2, 3, 7, 6)
	return get(NewConv(get(NewSweep(w, images, w.Pad)), images, of(4, 3, w.Kernel[0], w.Kernel[1]), 1))
}

var windows = []prim.Window{
	{Kernel: [2]int{3, 3}, Pad: [2]int{1, 1}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}},
	{Kernel: [2]int{2, 3}, Pad: [2]int{0, 2}, Stride: [2]int{2, 1}, Dilation: [2]int{1, 2}},
}

func someOps() []*Op {
	images := of(1, 2, 4, 4)
	pool := get(NewSweep(prim.Window{Kernel: [2]int{2, 2}, Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}}, images, [2]int{}))
	op := func(r Rule, out array.Spec, in ...array.Spec) *Op {
		return &Op{Named(fmt.Sprintf("%T", r)), r, in, out}
	}
	return []*Op{
		op(Product{Batch: 2, M: 3, N: 4, K: 5}, of(2, 3, 4), of(2, 3, 5), of(2, 5, 4)),
		op(Product{Batch: 1, M: 3, N: 4, K: 5, TransA: true, TransB: true}, of(3, 4), of(5, 3), of(4, 5)),
		op(Softmax{Axis: 1}, of(3, 4), of(3, 4)), op(Softmax{Log: true}, of(3, 4), of(3, 4)), op(Sparsemax{Axis: 1}, of(3, 4), of(3, 4)),
		op(Result{Of: Norm{Shape: [3]int{2, 3, 4}, Epsilon: 0.1}}, of(2, 3, 4), of(2, 3, 4)),
		op(Cut{Range{Axis: 1, Start: 1, Count: 2, Step: 2}}, of(3, 2), of(3, 5)),
		op(Result{Of: MaxPool{pool}}, of(1, 2, 2, 2), images), op(AveragePool{pool}, of(1, 2, 2, 2), images),
		get(NewLogSumExp(Named("log_sum_exp"), of(3, 4), 1)), convolution(windows[0]), convolution(windows[1]),
	}
}

func dot(a, b array.Array) (sum float64) {
	for i, x := range array.Elements[float64](&a) {
		sum += x * array.Elements[float64](&b)[i]
	}
	return sum
}

func moved(a, direction array.Array, by float64) array.Array {
	a.Data = slices.Clone(a.Data)
	for i, d := range array.Elements[float64](&direction) {
		array.Elements[float64](&a)[i] += by * d
	}
	return a
}

func gradientOf(op *Op, operand int, routines bool, sources []array.Array) array.Array {
	c := op.Gradient(operand)
	return get(Follow(c, sources, func(step int, operands []array.Array) (array.Array, error) {
		return compute(c.Ops[step], routines, operands...)
	}))
}

func TestEachGradientIsTheSlopeAlongAnyDirection(t *testing.T) {
	const step = 1e-6
	r := rand.New(rand.NewPCG(1, 2))
	for _, op := range someOps() {
		operands, incoming := random(r, op.In...), random(r, op.Out)[0]
		sources := append(slices.Clone(operands), get(compute(op, true, operands...)), incoming)
		for i, direction := range random(r, op.In...) {
			cost := func(by float64) float64 {
				changed := slices.Clone(operands)
				changed[i] = moved(changed[i], direction, by)
				return dot(get(compute(op, true, changed...)), incoming)
			}
			if got, want := dot(gradientOf(op, i, true, sources), direction), (cost(step)-cost(-step))/(2*step); !(math.Abs(got-want) < 1e-6) {
				t.Errorf("%s by operand %d: got %v, want %v", op.Name.Label, i, got, want)
			}
		}
	}
}

func TestARoutineGivesWhatItsFallbackGives(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, w := range windows {
		op := convolution(w)
		operands, incoming := random(r, op.In...), random(r, op.Out)[0]
		all := func(routines bool) []array.Array {
			result := get(compute(op, routines, operands...))
			sources := append(slices.Clone(operands), result, incoming)
			return []array.Array{result, gradientOf(op, 0, routines, sources), gradientOf(op, 1, routines, sources)}
		}
		for i, want := range all(false) {
			if difference := moved(all(true)[i], want, -1); !(dot(difference, difference) < 1e-24) {
				t.Errorf("result %d for %v is off by %v", i, w, math.Sqrt(dot(difference, difference)))
			}
		}
	}
}

// sineAndCosine is a Joint that counts how often it is lowered.
type sineAndCosine struct {
	lowered *int `structure:"-"`
}

func (r sineAndCosine) results(b *prim.Builder, in []prim.View) []prim.View {
	*r.lowered++
	p, _ := expr.Formula(in[0].Type, 1, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Do("sin"), x[0].Do("cos")} })
	return b.Map(p, in[0].Shape, in[0])
}

func (sineAndCosine) gradientOf(int, *Op, int) *Chain { return Unsupported }

func TestTheResultsOfAJointAreComputedOnceForEachOperand(t *testing.T) {
	b, joint := host.NewBuilder(), sineAndCosine{new(int)}
	x, y := b.Input(of(3), prim.OnHost), b.Input(of(3), prim.OnHost)
	result := func(index int, operand prim.View) prim.View {
		return (&Op{Named("joint"), Result{joint, index}, []array.Spec{of(3)}, of(3)}).Lower(b, []prim.View{operand})
	}
	if sine := result(0, x); sine.Equal(result(1, x)) || !sine.Equal(result(0, x)) || sine.Equal(result(0, y)) || *joint.lowered != 2 {
		t.Errorf("it was lowered %d times, to %v", *joint.lowered, b.Steps)
	}
}

func TestAFingerprintTellsOpsApart(t *testing.T) {
	again := someOps()
	for i, op := range someOps() {
		for j, other := range again {
			if (op.Fingerprint() == other.Fingerprint()) != (i == j) {
				t.Errorf("ops %d and %d", i, j)
			}
		}
	}
}

func TestOneRowTimesATransposedWeightCopiesNothing(t *testing.T) {
	b := host.NewBuilder()
	op := &Op{Named("matmul"), Product{Batch: 1, M: 1, N: 40, K: 30}, []array.Spec{of(1, 30), of(30, 40)}, of(1, 40)}
	op.Lower(b, []prim.View{b.Input(of(1, 30), prim.OnHost), b.Input(of(40, 30), prim.OnHost).Transposed()})
	if len(b.Steps) != 1 {
		t.Errorf("the steps are %v", b.Steps)
	}
}
