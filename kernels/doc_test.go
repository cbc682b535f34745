package kernels

import (
	"slices"
	"testing"
)

func TestTheInstructionSetIsOneOfThoseInTheManual(t *testing.T) {
	if name := InstructionSet(); Check() != nil || !slices.Contains([]string{"portable", "avx2", "avx512", "neon"}, name) {
		t.Errorf("got %q: %v", name, Check())
	}
}
