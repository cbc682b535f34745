//go:build cuda

package kernels

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
)

// mustCompile needs no GPU.
func mustCompile(t *testing.T, l *Launch, capability int) {
	t.Helper()
	cubin, err := l.Compile(capability)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.HasPrefix(cubin, []byte("\x7fELF")) {
		t.Fatal("the result is not machine code")
	}
}

func contiguous(p *expr.Program) *Launch {
	strides := make([]array.Strides, len(p.Inputs))
	for i := range strides {
		strides[i][0] = 1
	}
	return Pointwise(p, []int{1000}, strides)
}

func TestEveryOpCompilesAtEveryDtype(t *testing.T) {
	t.Setenv("GORGEMS_CACHE", "off")
	for _, op := range expr.Ops() {
		for dt := range dtype.Type(dtype.Count) {
			p, err := applied(op, dt)
			if errors.Is(err, errs.ErrDtype) && dt == dtype.Bool {
				continue
			}
			t.Run(fmt.Sprint(op.Name, "/", dt), func(t *testing.T) {
				mustCompile(t, contiguous(p), 90)
				if (dt == dtype.Float16 || dt == dtype.Float64) && op.Deriv != nil {
					var b expr.Builder
					gradient, _ := b.Finish(b.Gradient(p, op.Arity()-1))
					mustCompile(t, contiguous(gradient), 90)
				}
			})
		}
	}
}

func TestEveryLayoutCompiles(t *testing.T) {
	t.Setenv("GORGEMS_CACHE", "off")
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
			l := Pointwise(p, layout.shape, []array.Strides{array.RowMajor(layout.shape), layout.strides})
			if want := strings.Replace(layout.want, " T,", fmt.Sprintf(" %v_t,", dt), 1); !strings.Contains(l.Source(), want) {
				t.Errorf("%v with strides %v: the kernel lacks %q", layout.shape, layout.strides, want)
			}
			mustCompile(t, l, 75)
		}
	}
}

func TestOtherKernelsCompile(t *testing.T) {
	t.Setenv("GORGEMS_CACHE", "off")
	for dt := range dtype.Type(dtype.Count) {
		mustCompile(t, contiguous(expr.Zero(dt)), 90)
		mustCompile(t, contiguous(expr.Convert(dt, dtype.BFloat16)), 90)
	}
	narrowing, _ := expr.Binary{
		Op: expr.Lookup("floor_div"), A: dtype.Operand{Type: dtype.Uint8, Strength: dtype.Tensor}, B: dtype.Operand{Type: dtype.Int},
	}.Program()
	mustCompile(t, contiguous(narrowing), 90)
	for _, dt := range []dtype.Type{dtype.Float32, dtype.Float64} {
		launches, _ := SumLaunches(dt, Reduction{1, 100, 1})
		mustCompile(t, launches[0], 90)
	}
}

func TestCompileErrorHasTheLog(t *testing.T) {
	_, err := (&Launch{Source: func() string { return "__global__ void run() { no_such_name(); }" }}).Compile(90)
	if !errors.Is(err, errs.ErrDevice) || !strings.Contains(err.Error(), "no_such_name") {
		t.Errorf("got %v", err)
	}
}

func TestKernelsAreCachedBySourceNotShape(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GORGEMS_CACHE", dir)
	p := expr.Convert(dtype.Float32, dtype.Float64)
	for _, c := range []struct{ count, capability, entries int }{{10, 90, 1}, {999, 90, 1}, {10, 80, 2}} {
		mustCompile(t, Pointwise(p, []int{c.count}, []array.Strides{{1}}), c.capability)
		if entries, _ := os.ReadDir(dir); len(entries) != c.entries {
			t.Errorf("after %+v the cache has %d entries", c, len(entries))
		}
	}
}
