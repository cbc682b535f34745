//go:build !race

package eager_test

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops/eager"
)

// The race detector makes pools drop objects, so this cannot hold under it.
func TestSmallWorkAllocatesLittle(t *testing.T) {
	x := tensor.Ones(tensor.Float32, 32, 32)
	out := tensor.WithReuse(tensor.Ones(tensor.Float32, 32, 32))
	if n := testing.AllocsPerRun(100, func() {
		if _, err := eager.Hypot(x, x, out); err != nil {
			t.Fatal(err)
		}
	}); n > 4 {
		t.Errorf("a call allocates %v objects", n)
	}
}
