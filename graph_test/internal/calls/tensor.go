package calls

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// Tensor is an operand or a result as calls.py records it. A large operand has a Recipe, and a large result only the Values of its Digest.
type Tensor struct {
	Dtype  string
	Shape  []int
	Values string
	Recipe *Recipe
}

// Recipe gives the i-th element as (Low + hash(i + Seed) mod Count) × Unit, or with Rises as (Low + i) × Unit.
type Recipe struct {
	Seed, Low, Count int
	Unit             float64
	Rises            bool
}

func (r *Recipe) at(i int) float64 {
	if r.Rises {
		return float64(r.Low+i) * r.Unit
	}
	const prime = 1<<31 - 1
	hash := (int64(i) + int64(r.Seed)) * 48271 % prime
	hash = (hash*hash + 12345) % prime
	return float64(int64(r.Low)+hash*hash%prime%int64(r.Count)) * r.Unit
}

// Floats returns the values, or the digest.
func (t *Tensor) Floats() (values []float64) {
	for word := range strings.FieldsSeq(t.Values) {
		f, _ := strconv.ParseFloat(word, 64)
		values = append(values, f)
	}
	if t.Recipe != nil {
		values = make([]float64, array.Count(t.Shape))
		var cooks sync.WaitGroup
		for first, piece := 0, 1<<20; first < len(values); first += piece {
			cooks.Go(func() {
				for i := first; i < min(first+piece, len(values)); i++ {
					values[i] = t.Recipe.at(i)
				}
			})
		}
		cooks.Wait()
	}
	return values
}

// Dense returns an operand, with some dtype for "float". It has integers exactly.
func (t *Tensor) Dense(floats tensor.Dtype) *tensor.Dense {
	to, _ := dtype.Of(Dtype(t.Dtype, floats))
	from := over(dtype.Float64, t.Shape, t.Floats())
	if to.IsInt() && t.Recipe == nil {
		from = over(dtype.Int64, t.Shape, t.Integers())
	}
	result, _ := array.New(array.Spec{Type: to, Shape: t.Shape})
	if err := cpu.Compile(expr.Conversion(from.Type, to)).Run(&result, []array.Array{from}); err != nil {
		panic(err)
	}
	return result.Dense(0)
}

// Integers returns the values of bools or integers.
func (t *Tensor) Integers() (values []int64) {
	for word := range strings.FieldsSeq(t.Values) {
		n, _ := strconv.ParseInt(word, 10, 64)
		values = append(values, n)
	}
	return values
}

func over[T float64 | int64](t dtype.Type, shape []int, values []T) array.Array {
	return array.Over(array.Spec{Type: t, Shape: shape}, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 8*len(values)))
}

// Buckets is the length of a digest. A result with more elements is large.
const Buckets = 251

// Digest returns weighted sums of every Buckets-th element, and the same of their magnitudes.
func Digest(values []float64) (sums, magnitudes []float64) {
	sums, magnitudes = make([]float64, Buckets), make([]float64, Buckets)
	for i, v := range values {
		weight := float64(1 + i/Buckets%7)
		sums[i%Buckets] += weight * v
		magnitudes[i%Buckets] += weight * math.Abs(v)
	}
	return sums, magnitudes
}
