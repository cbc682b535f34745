package eager_test

import (
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops/eager"
)

func square(side int) *tensor.Dense {
	return tensor.New(tensor.WithShape(side, side), tensor.WithBacking(slices.Repeat([]float32{3}, side*side)))
}

func BenchmarkSmallDiv(b *testing.B) {
	x, y, into := square(32), square(32), tensor.WithReuse(square(32))
	for b.Loop() {
		if _, err := eager.Div(x, y, into); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTransposedCopy(b *testing.B) {
	const side = 4096
	for name, transposed := range map[string]bool{"plain": false, "transposed": true} {
		b.Run(name, func(b *testing.B) {
			x, into := square(side), tensor.WithReuse(square(side))
			if transposed && x.T() != nil {
				b.Fatal("no transpose")
			}
			b.SetBytes(2 * 4 * side * side)
			for b.Loop() {
				if _, err := eager.UnsafeView(x, x.Shape(), into); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
