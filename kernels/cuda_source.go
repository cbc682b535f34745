package kernels

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gorgems/gorgems/internal/expr"
)

var (
	//go:embed cuda/prelude.cuh
	prelude string
	//go:embed cuda/twins.cuh
	twins string
	//go:embed cuda/pointwise.cu
	pointwiseTemplate string
	//go:embed cuda/sum.cu
	sumTemplate string
)

// variant is everything beside the program that a pointwise kernel is compiled for. See cuda/pointwise.cu.
type variant struct {
	access                             []access
	rank, width, threads, unroll, tile int
	wide                               bool // offsets need 64 bits
}

// source returns the kernel's CUDA C++. It is made of the op table's own text and of numbers, never of a user's text.
func (v *variant) source(p *expr.Program) string {
	var b strings.Builder
	b.WriteString(prelude)
	b.WriteString(twins)
	writeCompute(&b, p)
	b.WriteString("#define OPERANDS(X)")
	for i, t := range p.Inputs {
		fmt.Fprintf(&b, " X(%d, %v_t, %s)", i, t, v.access[i])
	}
	index := "u32"
	if v.wide {
		index = "u64"
	}
	fmt.Fprintf(&b, "\n#define TILE %d\ntypedef %v_t Result;\ntypedef %s Index;\n", v.tile, p.Type(), index)
	fmt.Fprintf(&b, "constexpr int INPUTS = %d, RANK = %d, WIDTH = %d, THREADS = %d, UNROLL = %d;\n\n",
		len(p.Inputs), v.rank, v.width, v.threads, v.unroll)
	b.WriteString(pointwiseTemplate)
	return b.String()
}

func writeCompute(b *strings.Builder, p *expr.Program) {
	fmt.Fprintf(b, "\ntemplate <class Math> DEVICE %v_t compute(Math &m, ", p.Type())
	for i, t := range p.Inputs {
		fmt.Fprintf(b, "%v_t x%d, ", t, i)
	}
	b.WriteString("u32 &fault) {\n")
	for i, in := range p.Code {
		fmt.Fprintf(b, "  %v_t v%d", in.Type, i)
		switch a := in.Args; in.Kind {
		case expr.Input:
			fmt.Fprintf(b, " = x%d;\n", in.Bits)
		case expr.Const:
			fmt.Fprintf(b, " = constant<%v_t>(%#xull);\n", in.Type, in.Bits)
		case expr.Cast:
			fmt.Fprintf(b, " = cast<%v_t>(v%d);\n", in.Type, a[0])
		case expr.Narrow:
			fmt.Fprintf(b, " = narrow<%v_t>(v%d, fault);\n", in.Type, a[0])
		case expr.Select:
			fmt.Fprintf(b, " = v%d ? v%d : v%d;\n", a[0], a[1], a[2])
		case expr.Call:
			t, formula := p.Code[a[0]].Type, in.Op.CUDA
			fmt.Fprintf(b, ";\n  { typedef %v_t T; const T a = v%d", t, a[0])
			if in.Op.Arity() == 2 {
				fmt.Fprintf(b, ", b = v%d", a[1])
			}
			if in.Fallible() {
				b.WriteString(", q = quotient(a, b, fault)")
			}
			if t.IsInt() && in.Op.CUDAInt != "" {
				formula = in.Op.CUDAInt
			}
			fmt.Fprintf(b, "; v%d = %s; }\n", i, formula)
		}
	}
	fmt.Fprintf(b, "  return v%d;\n}\n\n", len(p.Code)-1)
}
