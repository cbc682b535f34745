package cpu

import (
	"cmp"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// randomProgram has mostly the ops of chains, each on the last value or on any.
func randomProgram(r *rand.Rand, t dtype.Type) *expr.Program {
	names := []string{"add", "sub", "mul", "div", "max", "lt", "zero_if", "neg", "square", "cube", "tanh", "exp", "sigmoid", "abs", "min", "prelu"}
	p, _ := expr.Formula(t, 4, func(values []expr.Value) []expr.Value {
		values = append([]expr.Value{values[0].Num(0.75)}, values...)
		pick := func() expr.Value { return values[min(r.IntN(2*len(values)), len(values)-1)] }
		for range 1 + r.IntN(13) {
			op := expr.Lookup(names[r.IntN(len(names))])
			if op.Name == "lt" { // as 0 and 1
				values = append(values, pick().Below(pick()))
				continue
			}
			values = append(values, pick().Do(op.Name, []expr.Value{pick()}[:op.Arity()-1]...))
		}
		return []expr.Value{values[len(values)-1], values[r.IntN(len(values)-1)]}
	})
	return p
}

// rowsAtGuard returns a matrix that ends at a guard page, and is broadcast along the axes whose bits are set.
func rowsAtGuard(r *rand.Rand, memory []byte, t dtype.Type, rows, cols, broadcast int) array.Array {
	a := array.Array{Spec: array.Spec{Type: t, Shape: []int{rows, cols}}}
	a.Strides = []array.Strides{{cols + 3*r.IntN(2), 1}, {0, 1}, {1, 0}, {0, 0}}[broadcast]
	a.Data = memory[len(memory)-((rows-1)*a.Strides[0]+(cols-1)*a.Strides[1]+1)*t.Size():]
	fillMixed(r, t, a.Data)
	return a
}

func TestGridsAndChainsGiveThePortableBits(t *testing.T) {
	var memory [6][]byte
	for i := range memory {
		memory[i] = guarded(t, 1<<18)
	}
	r, widths := rand.New(rand.NewPCG(1, 2)), []int{16, 32, 33, 48, 64, 96, 127, 250, 288, 512, 1088, 1299}
	for round := range 900 {
		dt := []dtype.Type{dtype.Float32, dtype.Float32, dtype.Float64}[round%3]
		p, rows, cols := randomProgram(r, dt), 2+r.IntN(20), widths[r.IntN(len(widths))]
		var operands, results []array.Array
		for i := range p.Inputs {
			operands = append(operands, rowsAtGuard(r, memory[i], dt, rows, cols, r.IntN(4)))
		}
		for i := range p.Results {
			results = append(results, rowsAtGuard(r, memory[4+i], dt, rows, cols, 0))
		}
		var want [][]byte
		for _, set := range simd.Supported {
			if err := compile(p, set).RunAll(All, results, operands); err != nil {
				t.Fatal(err)
			}
			for i := range results {
				got, _ := Convert(&results[i], dt)
				if want = append(want, got.Data); differ(dt, got.Data, want[i]) >= 0 {
					t.Fatalf("%s: result %d of %v on %d×%d differs at %d", set.Name, i, p, rows, cols, differ(dt, got.Data, want[i]))
				}
				fillMixed(r, dt, results[i].Data)
			}
		}
	}
}

// The tail of a ragged row may be computed twice, and the last rows fetch past the guard.
func TestChainsInPlaceGiveThePortableBits(t *testing.T) {
	p, _ := expr.Formula(dtype.Float32, 2, func(v []expr.Value) []expr.Value { return []expr.Value{v[0].Mul(v[1]).Neg().Add(v[0])} })
	r, own, other := rand.New(rand.NewPCG(5, 6)), guarded(t, 1<<21), guarded(t, 1<<14)
	for _, cols := range []int{17, 33, 70, 250, 1001, 1100, 3136} {
		for _, set := range simd.Supported {
			rows := coldElements/cols + 1
			operands := []array.Array{rowsAtGuard(r, own, dtype.Float32, rows, cols, 0), rowsAtGuard(r, other, dtype.Float32, rows, cols, 1)}
			want, _ := Convert(&operands[0], dtype.Float32)
			if err := cmp.Or(compile(p, simd.Supported[0]).Run(&want, operands), compile(p, set).Run(&operands[0], operands)); err != nil {
				t.Fatal(err)
			}
			if got, _ := Convert(&operands[0], dtype.Float32); differ(dtype.Float32, got.Data, want.Data) >= 0 {
				t.Errorf("%s: rows of %d differ at %d", set.Name, cols, differ(dtype.Float32, got.Data, want.Data))
			}
		}
	}
}

func TestTheMaximaOfRowsAreThoseOfPlainLoops(t *testing.T) {
	r, memory := rand.New(rand.NewPCG(3, 4)), guarded(t, 1<<12)
	for length := 1; length < 90; length++ {
		rows, got, want := rowsAtGuard(r, memory, dtype.Float32, 9, length, 0), make([]float32, 9), make([]float32, 9)
		values := array.Elements[float32](&rows)
		for i := range length {
			values[i] = []float32{0, -1, float32(math.Copysign(0, -1))}[r.IntN(3)]
		}
		for i := range want {
			want[i] = extreme[float32](false).ofRun(values[i*rows.Strides[0]:][:length])
		}
		extreme[float32](false).ofRuns(nil, grid{unsafe.Pointer(&got[0]), 1, 1}, stacked(&rows).grid, len(got), length)
		if differ(dtype.Float32, unsafe.Slice(bytesAt(&got[0]), 4*len(got)), unsafe.Slice(bytesAt(&want[0]), 4*len(want))) >= 0 {
			t.Fatalf("rows of %d give %v, want %v", length, got, want)
		}
	}
}
