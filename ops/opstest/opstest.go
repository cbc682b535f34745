// Package opstest checks a model in your own go test, and says where it goes wrong.
//
// [Equivalent] compares it with stock Gorgonia, [Alike] with another builder, [OnGPU] with the CPU, [InMode] with float32,
// [Gradients] with finite differences, and [Saved] with a file from PyTorch. A failure names the first node that differs, its
// op and shapes, and both values.
//
// A model with dropout or batch norm is checked as it trains and as it evaluates. Both sides draw the same random numbers.
package opstest

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

// Model builds a model in g, binds its variables, calls G.Grad or ops.Grad if it trains, and returns the nodes whose values
// matter. It is called several times, and must build the same graph each time. Random initial weights are fine, and tensors
// that it binds are never changed. It should not call ops.Fuse.
type Model func(g *G.ExprGraph) (outputs G.Nodes, err error)

// Equivalent runs the model stock, replaced and fused, from the same variables. It compares the outputs, the gradients of the
// variables, and the state that a run changes. Replaced must be close to stock, and fused the same as replaced to the bit.
// With -tags cuda those two run on the GPU.
//
// Where stock is known to be wrong, the test logs the correction and goes on from the right value. See [Strict].
func Equivalent(t testing.TB, model Model, opts ...Option) {
	t.Helper()
	report(t, opts, func(c *check) error { return c.equivalent(model) })
}

// Check returns the error with which [Equivalent] would fail.
func Check(model Model, opts ...Option) error {
	_, err := inEachMode(opts, func(c *check) error { return c.equivalent(model) })
	return err
}

// Alike compares two builders of one model, both fused, as when a hand-written one is moved to the layers of package ops.
//
// A variable of the model takes the value of the reference's variable of the same name. Their shapes may differ as by a
// reshape; for matrices see [Transposed]. Each weight needs such a counterpart. Other variables, such as a mask or one-hot
// labels, may have none, and must then get the same values in every call. Outputs go by their order.
func Alike(t testing.TB, model, reference Model, opts ...Option) {
	t.Helper()
	report(t, opts, func(c *check) error { return c.alike(model, reference) })
}

// OnGPU compares the fused model on a GPU with that on the CPU. It skips the test if there is no GPU, and with -tags cuda.
func OnGPU(t testing.TB, model Model, opts ...Option) {
	t.Helper()
	if G.CUDA {
		t.Skip("skipped: with -tags cuda no fused graph runs on the CPU")
	}
	report(t, withGPU(t, opts), func(c *check) error { return c.onGPU(model) })
}

// InMode compares the fused model in a math mode with that in exact float32, on a GPU. It skips the test if there is none.
// A tensor may differ by a few times as much as rounding the variables to the mode's precision moves it, but an output by no more than
// 16 such roundings of its largest magnitude: 0.8% in TF32, and 6% in bfloat16.
func InMode(t testing.TB, model Model, mode ops.MathMode, opts ...Option) {
	t.Helper()
	report(t, withGPU(t, opts), func(c *check) error { return c.inMode(model, mode) })
}

// Gradients compares the gradient of each variable with finite differences of the cost, in a few directions and elements.
// The default tolerance is 1e-6 for float64, and 1e-2 for float32.
func Gradients(t testing.TB, model Model, opts ...Option) {
	t.Helper()
	report(t, opts, func(c *check) error { return c.gradients(model) })
}

// Saved compares the fused model with tensors in a safetensors file, such as PyTorch's. The model evaluates, unless it is given [Training].
//
// Variables take the tensors of their names, as in checkpoint.Load, where the file has them. Each output needs a tensor:
// that of its name, or else "output.0", "output.1" and so on. Any other named node is compared with the tensor of its name,
// and a gradient with NAME.grad, if the file has one.
func Saved(t testing.TB, model Model, path string, opts ...Option) {
	t.Helper()
	report(t, append([]Option{Evaluating()}, opts...), func(c *check) error { return c.saved(model, path) })
}

func report(t testing.TB, opts []Option, body func(*check) error) {
	t.Helper()
	notes, err := inEachMode(opts, body)
	for _, note := range notes {
		t.Log(note)
	}
	if err != nil {
		t.Error(err)
	}
}

// withGPU opens GPU 0 for the test, unless the options name a device or are wrong.
func withGPU(t testing.TB, opts []Option) []Option {
	t.Helper()
	if s, err := parse(opts); err != nil || s.gpu != nil {
		return opts
	}
	gpu, err := cudaops.Open(0)
	if err != nil {
		t.Skipf("skipped: it needs a GPU: %v", err)
	}
	t.Cleanup(func() {
		if err := gpu.Close(); err != nil {
			t.Error(err)
		}
	})
	return append([]Option{On(gpu)}, opts...)
}
