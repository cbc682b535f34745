package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

// nvrtc returns the compiler of the toolkit in CUDA_HOME, which needs no GPU.
func nvrtc(t *testing.T) *compiler {
	t.Helper()
	if os.Getenv("CUDA_HOME") == "" {
		t.Skip("skipped: set CUDA_HOME to a toolkit that has NVRTC")
	}
	c, err := loadCompiler([]int{13, 12}, 90)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GORGEMS_CACHE", "off")
	return c
}

func (c *compiler) mustCompile(t *testing.T, l *kernels.Launch, capability int) {
	t.Helper()
	c.target = capability
	cubin, err := c.compile(l.Source())
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.HasPrefix(cubin, []byte("\x7fELF")) {
		t.Fatal("the result is not machine code")
	}
}

func applied(op *expr.Op, t dtype.Type) (*expr.Program, error) {
	var use expr.Use
	for i := range op.Arity() {
		use.Operands[i] = dtype.Operand{Type: t, Strength: dtype.Tensor}
	}
	return op.Defined().Program(use)
}

// packed returns the Map that runs p on packed operands of a shape.
func packed(p *expr.Program, shape ...int) *prim.Map {
	m := &prim.Map{Program: p}
	for _, t := range p.Inputs {
		m.In = append(m.In, prim.Whole(0, array.Spec{Type: t, Shape: shape}))
	}
	for i := range p.Results {
		m.Out = append(m.Out, prim.Whole(1, array.Spec{Type: p.ResultType(i), Shape: shape}))
	}
	return m
}

func contiguous(p *expr.Program) *kernels.Launch {
	return kernels.Pointwise(packed(p.Expanded(), 1000))
}

func TestEveryOpCompilesAtEveryDtype(t *testing.T) {
	c := nvrtc(t)
	for _, op := range expr.Ops() {
		for dt := range dtype.Type(dtype.Count) {
			p, err := applied(op, dt)
			if errors.Is(err, errs.ErrDtype) {
				continue
			}
			t.Run(fmt.Sprint(op.Name, "/", dt), func(t *testing.T) {
				c.mustCompile(t, contiguous(p), 90)
				if (dt == dtype.Float16 || dt == dtype.Float64) && op.Deriv != nil {
					var b expr.Builder
					gradient, _ := b.Finish(b.Gradient(p, op.Arity()-1))
					c.mustCompile(t, contiguous(gradient), 90)
				}
			})
		}
	}
}

func TestEveryLayoutCompiles(t *testing.T) {
	c := nvrtc(t)
	layouts := []struct {
		want    string
		shape   []int
		strides array.Strides
	}{
		{"X(1, T, UNIFORM)", []int{64, 64}, array.Strides{}},
		{"X(1, T, RUN)", []int{64, 64}, array.Strides{0, 1}},
		{"X(1, T, REPEATED)", []int{64, 64}, array.Strides{1, 0}},
		{"X(1, T, CROSSED)", []int{64, 64}, array.Strides{1, 64}},
		{"WIDTH = 1,", []int{3, 65, 33}, array.Strides{65 * 33, 1, 65}},
		{"X(1, T, STRIDED)", []int{3, 64}, array.Strides{1, 3}},
		{"typedef u64 Index", []int{1 << 16, 1 << 16}, array.Strides{1, 0}},
		{"typedef u64 Index", []int{1 << 16, 1 << 16}, array.Strides{1, 1 << 16}},
		{"RANK = 8", []int{2, 2, 2, 2, 2, 2, 2, 2}, array.Strides{8, 0, 4, 0, 2, 0, 1, 0}},
	}
	for _, dt := range []dtype.Type{dtype.Uint8, dtype.BFloat16, dtype.Float32, dtype.Float64} {
		p, _ := applied(expr.Lookup("remainder"), dt)
		for _, layout := range layouts {
			m := packed(p, layout.shape...)
			m.In[1].Strides = layout.strides
			l := kernels.Pointwise(m)
			if want := strings.Replace(layout.want, " T,", fmt.Sprintf(" %v_t,", dt), 1); !strings.Contains(l.Source(), want) {
				t.Errorf("%v with strides %v: the kernel lacks %q", layout.shape, layout.strides, want)
			}
			c.mustCompile(t, l, 75)
		}
	}
}

func TestOtherKernelsCompile(t *testing.T) {
	c := nvrtc(t)
	for dt := range dtype.Type(dtype.Count) {
		c.mustCompile(t, contiguous(expr.Zero(dt)), 90)
		c.mustCompile(t, contiguous(expr.Convert(dt, dtype.BFloat16)), 90)
	}
	narrowing, _ := expr.Binary{
		Op: expr.Lookup("floor_div"), A: dtype.Operand{Type: dtype.Uint8, Strength: dtype.Tensor}, B: dtype.Operand{Type: dtype.Int},
	}.Program()
	c.mustCompile(t, contiguous(narrowing), 90)
	for _, dt := range []dtype.Type{dtype.Float32, dtype.Float64} {
		for _, reduction := range []prim.Reduction{prim.Sum, prim.Max} {
			c.mustCompile(t, reducing(reduction, dt), 90)
		}
		for _, l := range otherLaunches(dt) {
			c.mustCompile(t, l, 75)
		}
		adam, _ := lower.Update{Kind: lower.Adam}.Program(dt, true)
		several := packed(adam, 64, 64)
		several.In[0].Immediate, several.Out[1] = true, several.Out[1].Transposed()
		c.mustCompile(t, kernels.Pointwise(several), 90)
	}
}

// otherLaunches has each routine, rows of several lengths, and Maps that start at once.
func otherLaunches(dt dtype.Type) (all []*kernels.Launch) {
	b := new(prim.Builder)
	b.Begin(prim.Origin{}, 0)
	images := b.Input(array.Spec{Type: dt, Shape: []int{2, 2, 2, 2}}, prim.OnDevice)
	taps := b.Input(array.Spec{Type: dtype.Int32, Shape: images.Shape}, prim.OnDevice)
	for _, r := range []prim.Routine{prim.MaxPool{}, prim.MaxUnpool{}, prim.Overlay{}, prim.Scatter{}, prim.Positions{}, prim.Uniform{}} {
		all = append(all, kernels.Routines(&prim.Call{Routine: r, In: []prim.View{images, taps}, Out: []prim.View{images}}))
	}
	for _, length := range []int{3, 128, 1000} {
		x := b.Input(array.Spec{Type: dt, Shape: []int{5, length}}, prim.OnDevice)
		scaled := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Mul(v[2]) },
			x, b.Reduce(prim.Max, x, []bool{false, true}), b.Input(array.Spec{Type: dt}, prim.Immediate))
		b.Output(b.Reduce(prim.Sum, scaled, []bool{false, true}), prim.OnDevice)
	}
	for _, step := range sched.Make(b.Graph, sched.Device).Steps {
		all = append(all, kernels.RowWise(step.Op.(*prim.Rows)))
	}
	copies := packed(expr.Convert(dt, dt), 100)
	halves, square := images, prim.Conv{Window: prim.Window{Kernel: [2]int{2, 2}}}
	halves.Type = dtype.BFloat16
	all = append(all, reducing(prim.Sum, dtype.Int8), kernels.Product(prim.Gemm{}, images, images, images))
	if dt == dtype.Float32 {
		all = append(all, kernels.Product(prim.Gemm{}, images, halves, halves))
	}
	filters := kernels.FilterGradient(&prim.Call{In: []prim.View{images, images}, Out: []prim.View{images}}, square)
	return slices.Concat(all, filters, kernels.AtOnce([]*prim.Map{copies, copies}))
}

func reducing(reduction prim.Reduction, dt dtype.Type) *kernels.Launch {
	v := prim.Whole(0, array.Spec{Type: dt})
	return kernels.Reduce(&prim.Reduce{Reduction: reduction, Extents: prim.Extents{Outer: 1, Length: 1, Inner: 1}, In: v, Out: v})[0]
}

// TestFloat32NeedsNoDoubles also compiles to PTX, as for a card that is newer than NVRTC.
func TestFloat32NeedsNoDoubles(t *testing.T) {
	nvrtc(t)
	c, err := loadCompiler([]int{13, 12}, 990)
	if err != nil {
		t.Fatal(err)
	}
	launches := append(otherLaunches(dtype.Float32), reducing(prim.Sum, dtype.Float32), contiguous(expr.Narrowing(dtype.Float32, dtype.Int32)))
	for _, op := range expr.Ops() {
		if p, err := applied(op, dtype.Float32); err == nil && !slices.Contains([]string{"sin", "cos", "tan"}, op.Name) { // which reduce a huge angle with one
			launches = append(launches, contiguous(p))
		}
	}
	for _, l := range launches {
		ptx, err := c.compile(l.Source())
		if _, kernel, _ := strings.Cut(string(ptx), ".entry run"); err != nil || kernel == "" || strings.Contains(kernel, ".f64") {
			t.Errorf("%.200s: %v", l.Key, err)
		}
	}
}

func TestCompileErrorHasTheLog(t *testing.T) {
	_, err := nvrtc(t).compile("__global__ void run() { no_such_name(); }")
	if !errors.Is(err, errs.ErrDevice) || !strings.Contains(err.Error(), "no_such_name") {
		t.Errorf("got %v", err)
	}
}

func TestKernelsAreCachedBySourceNotShape(t *testing.T) {
	compiler, dir := nvrtc(t), t.TempDir()
	t.Setenv("GORGEMS_CACHE", dir)
	p := expr.Convert(dtype.Float32, dtype.Float64)
	for _, c := range []struct{ count, capability, entries int }{{10, 90, 1}, {999, 90, 1}, {10, 80, 2}} {
		compiler.mustCompile(t, kernels.Pointwise(packed(p, c.count)), c.capability)
		if entries, _ := os.ReadDir(dir); len(entries) != c.entries {
			t.Errorf("after %+v the cache has %d entries", c, len(entries))
		}
	}
}
