package dtype

import (
	"math"
	"testing"
)

func TestPromotionFollowsPyTorch(t *testing.T) {
	for _, c := range []struct {
		a, b Operand
		want Type
	}{
		{Operand{Uint8, Tensor}, Operand{Int8, Tensor}, Int16},
		{Operand{Float16, Tensor}, Operand{BFloat16, Tensor}, Float32},
		{Operand{Int64, Tensor}, Operand{Float16, Tensor}, Float16},
		{Operand{Float32, Tensor}, Operand{Float64, Scalar}, Float32},
		{Operand{Int32, Tensor}, Operand{Float64, Scalar}, Float64},
		{Operand{Int32, Tensor}, Operand{Float64, Literal}, Float32},
		{Operand{Bool, Tensor}, Operand{Int64, Literal}, Int64},
	} {
		if got := Promote(c.a, c.b).Type; got != c.want || Promote(c.b, c.a).Type != got {
			t.Errorf("%v and %v give %v, want %v", c.a, c.b, got, c.want)
		}
	}
}

func TestEachTypeIsOneOfTheTensorPackages(t *testing.T) {
	for own := range Type(Count) {
		if got, err := Of(own.Dtype()); got != own || err != nil || own.Size() != int(own.Dtype().Size()) {
			t.Errorf("%v comes back as %v: %v", own, got, err)
		}
	}
}

func TestBFloat16RoundsToEven(t *testing.T) {
	for from, want := range map[float32]float32{
		1 + 0x1p-8: 1, 1 + 0x3p-8: 1 + 0x1p-6, 1 + 0x1p-8 + 0x1p-23: 1 + 0x1p-7, math.MaxFloat32: float32(math.Inf(1)),
	} {
		if got := ToBF16(from).Float32(); got != want {
			t.Errorf("%v gives %v, want %v", from, got, want)
		}
	}
	if got := ToBF16(math.Float32frombits(0x7f800001)).Float32(); !math.IsNaN(float64(got)) {
		t.Errorf("a NaN gives %v", got)
	}
}
