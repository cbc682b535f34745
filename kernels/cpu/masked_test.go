package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func TestCopiesTouchOnlyTheirElements(t *testing.T) {
	const rows = 2
	from, to := guarded(t, 1<<16), guarded(t, 1<<16)
	atGuard := func(memory []byte, cols, step int) ([]uint32, grid) {
		pitch := cols*step + 1
		count := (rows-1)*pitch + max(cols-1, 0)*step + 1
		first := unsafe.Pointer(&memory[len(memory)-4*count])
		return unsafe.Slice((*uint32)(first), count), grid{first, pitch, step}
	}
	for _, steps := range [][2]int{{1, 0}, {1, 1}, {1, 2}, {2, 1}, {2, 2}, {1, 3}} {
		for _, cols := range append(rand.New(rand.NewPCG(1, 1)).Perm(100), 1024, 1027) {
			written, dst := atGuard(to, cols, steps[0])
			read, src := atGuard(from, cols, steps[1])
			for i := range read {
				read[i] = uint32(i + 1)
			}
			clear(written)
			want := slices.Clone(written)
			for i := range rows * cols {
				want[i/cols*dst.row+i%cols*dst.col] = read[i/cols*src.row+i%cols*src.col]
			}
			if cols > 0 {
				copyGrid[uint32](dst, src, rows, cols)
			}
			if !slices.Equal(written, want) {
				t.Fatalf("%d columns with steps %v give %v, want %v", cols, steps, written, want)
			}
		}
	}
}
