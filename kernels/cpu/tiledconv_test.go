package cpu

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// runRoutine gives the operands a type, and fills the result with NaN first.
func runRoutine(t *testing.T, r prim.Routine, dt dtype.Type, threads int, shapes [3][]int, operands [2][]float64) *array.Array {
	in := []array.Array{*shaped(t, dt, operands[0], shapes[0]...), *shaped(t, dt, operands[1], shapes[1]...)}
	out := shaped(t, dt, nil, shapes[2]...)
	fill(out.Data, 0xff)
	call := &prim.Call{Routine: r, In: []prim.View{prim.Whole(0, in[0].Spec), prim.Whole(1, in[1].Spec)}, Out: []prim.View{prim.Whole(2, out.Spec)}}
	if err := ForCall(call)(&Threads{Most: threads}, new(Workspace), []array.Array{*out}, in); err != nil {
		t.Fatal(err)
	}
	return out
}

// In float64 the routines are the plain ones. Every other case has an infinity.
func TestTiledConvolutionsMatchThePlainOnesOnAnyThreads(t *testing.T) {
	withEachSet(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 2))
		for round, sizes := range [][2]int{{32, 33}, {35, 40}, {131, 32}, {33, 140}, {260, 32}} {
			ones, pad := [2]int{1, 1}, [2]int{r.IntN(2), r.IntN(2)}
			conv := prim.Conv{Window: prim.Window{Kernel: [2]int{3, 3}, Pad: pad, Stride: ones, Dilation: ones}, Groups: 1}
			images, filters := []int{5, sizes[0], 11 + r.IntN(2), 9 + r.IntN(2)}, []int{sizes[1], sizes[0], 3, 3}
			result := []int{5, sizes[1], images[2] + 2*pad[0] - 2, images[3] + 2*pad[1] - 2}
			for routine, shapes := range map[prim.Routine][3][]int{
				conv: {images, filters, result}, prim.ConvImages(conv): {result, filters, images}, prim.ConvFilters(conv): {images, result, filters},
			} {
				operands := [2][]float64{randomValues(1, array.Count(shapes[0])), randomValues(2, array.Count(shapes[1]))}
				if round%2 == 1 {
					operands[0][len(operands[0])/2+2*shapes[0][3]+2] = math.Inf(1)
				}
				one, five := runRoutine(t, routine, dtype.Float32, 1, shapes, operands), runRoutine(t, routine, dtype.Float32, 5, shapes, operands)
				if !bytes.Equal(one.Data, five.Data) {
					t.Errorf("%T on %v has other bits on other threads", routine, shapes)
				}
				got := widened(t, one)
				for i, want := range widened(t, runRoutine(t, routine, dtype.Float64, 1, shapes, operands)) {
					if math.IsNaN(got[i]) != math.IsNaN(want) || math.Abs(got[i]-want) > 3e-6*math.Sqrt(float64(9*max(sizes[0], sizes[1], 70))) {
						t.Fatalf("%T on %v: element %d is %v, want %v", routine, shapes, i, got[i], want)
					}
				}
			}
		}
	})
}
