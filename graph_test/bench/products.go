package main

import (
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// product is batch products of an (m, k) and a (k, n) matrix. Its form has a T for an operand that is stored transposed.
type product struct {
	batch, m, k, n int
	form           string
}

// layers are the forward products of the trained models. Those of the convolutions are over the patches.
var layers = []struct {
	model string
	sizes [][4]int
}{
	{"MLP", [][4]int{{1, 256, 784, 1024}, {1, 256, 1024, 512}, {1, 256, 512, 10}}},
	{"ConvNet", [][4]int{{1, 65536, 27, 32}, {1, 16384, 288, 32}, {1, 16384, 288, 64}, {1, 64, 4096, 10}}},
	{"LSTM", [][4]int{{1, 64, 128, 1000}, {1, 64, 250, 1000}, {1, 64, 250, 10}}},
	{"Transformer", [][4]int{{1, 1024, 256, 256}, {1, 1024, 256, 1024}, {1, 1024, 1024, 256}, {32, 128, 64, 128}, {32, 128, 128, 64}}},
}

// products times each layer's product and its two gradients, and then two kinds that the models lack.
func products(b *bench) {
	header("model", "batch × m × k × n", "form", "gorgems, GFLOP/s", "PyTorch, GFLOP/s", "against PyTorch")
	logs, count, worst := 0.0, 0.0, math.Inf(1)
	for _, l := range layers {
		for _, s := range l.sizes {
			batch, m, k, n := s[0], s[1], s[2], s[3]
			for _, p := range []product{{batch, m, k, n, "NN"}, {batch, m, n, k, "NT"}, {batch, k, m, n, "TN"}} {
				if b.models.MatchString(l.model) {
					gain := b.multiply(l.model, p, tensor.Float32)
					logs, count, worst = logs+math.Log(gain), count+1, min(worst, gain)
				}
			}
		}
	}
	b.multiply("one sample", product{1, 1, 784, 1024, "NN"}, tensor.Float32)
	b.multiply("float64", product{1, 256, 784, 1024, "NN"}, tensor.Float64)
	fmt.Printf("\nOver the models' products: %s in the geometric mean, and %s at worst.\n", ratio(math.Exp(logs/count)), ratio(worst))
}

func (b *bench) multiply(label string, p product, dt tensor.Dtype) (gain float64) {
	matrices := func(rows, cols int, stored byte) array.Array {
		a := get(array.From(random(dt, p.batch, rows, cols)))
		if stored == 'T' {
			a.Strides[1], a.Strides[2] = 1, rows
		}
		return a
	}
	x, y, out := matrices(p.m, p.k, p.form[0]), matrices(p.k, p.n, p.form[1]), matrices(p.m, p.n, 'N')
	t := race(timed(func() { check(cpu.MatMul(cpu.All, &out, &x, &y, cpu.Extras{})) }),
		b.peer("torch", fmt.Sprintf("matmul %d %d %d %d %s", p.batch, p.m, p.k, p.n, p.form), dt, 1))
	rate := func(micros float64) string { return fmt.Sprintf("%.0f", 2e-3*float64(p.batch*p.m*p.k*p.n)/micros) }
	row(label, fmt.Sprintf("%d × %d × %d × %d", p.batch, p.m, p.k, p.n), p.form, rate(t[0]), rate(t[1]), ratio(t[1]/t[0]))
	return t[1] / t[0]
}
