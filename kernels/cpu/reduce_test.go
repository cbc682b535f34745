package cpu

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/gorgems/gorgems/internal/scalar"
)

func checkTotalsOfRows[T scalar.Float](t *testing.T, ofRows rowReducer, ofOne func([]T) T) {
	const rows = 3
	r, memory, w := rand.New(rand.NewPCG(3, 4)), guarded(t, 1<<19), new(worker)
	for _, length := range append(r.Perm(300), 511, 512, 513, 784, 1024, 1280, 1537, 1800, 4097, 12544) {
		pitch, got := length+r.IntN(2), make([]T, rows)
		count := (rows-1)*pitch + length
		if length == 0 {
			continue
		}
		values := unsafe.Slice((*T)(unsafe.Pointer(&memory[len(memory)-count*int(unsafe.Sizeof(got[0]))])), count)
		for i := range values {
			values[i] = T(math.Exp(r.NormFloat64()/8)) * T(1-2*r.IntN(2))
		}
		ofRows(w, column(got), grid{unsafe.Pointer(&values[0]), pitch, 1}, rows, length)
		for row, total := range got {
			if want := ofOne(values[row*pitch:][:length]); total != want {
				t.Fatalf("row %d of %d elements gives %v, want %v", row, length, total, want)
			}
		}
	}
}

func TestSumsAndProductsOfRowsHaveThePortableBits(t *testing.T) {
	checkTotalsOfRows(t, sumRuns[float32], sumRun[float32])
	checkTotalsOfRows(t, sumRuns[float64], sumRun[float64])
	checkTotalsOfRows(t, multiplyRuns[float32], multiplyRun[float32])
	checkTotalsOfRows(t, multiplyRuns[float64], multiplyRun[float64])
}
