package cpu

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func TestRowsOfEveryLengthAreCopiedAndNothingElse(t *testing.T) {
	const rows, gap, longest = 3, 5, 1100
	from, to := guarded(t, rows*(longest+gap)), guarded(t, rows*(longest+gap))
	random := rand.NewChaCha8([32]byte{})
	for cols := 1; cols <= longest; cols++ {
		for _, pitch := range [][2]int{{cols, cols + gap}, {cols + gap, cols}, {cols + gap, 0}} {
			_, _ = random.Read(from)
			dstAt, srcAt := len(to)-(rows-1)*pitch[0]-cols, len(from)-(rows-1)*pitch[1]-cols // both end at the guard
			want := slices.Clone(to)
			for r := range rows {
				copy(want[dstAt+r*pitch[0]:][:cols], from[srcAt+r*pitch[1]:])
			}
			copyGrid[uint8](grid{unsafe.Pointer(&to[dstAt]), pitch[0], 1}, grid{unsafe.Pointer(&from[srcAt]), pitch[1], 1}, rows, cols)
			if !bytes.Equal(to, want) {
				t.Fatalf("rows of %d bytes with pitches %v differ", cols, pitch)
			}
		}
	}
}
