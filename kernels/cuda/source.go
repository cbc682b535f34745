package cuda

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gorgems/gorgems/internal/expr"
)

var (
	//go:embed prelude.cuh
	prelude string
	//go:embed twins.cuh
	twins string
	//go:embed functions.cuh
	functions string
	//go:embed pointwise.cu
	pointwiseTemplate string
	//go:embed reduce.cu
	reduceTemplate string
	//go:embed reductions.cuh
	reductions string
)

// variant is everything beside the program that a pointwise kernel is compiled for. See cuda/pointwise.cu.
type variant struct {
	access                                   []access // of each result, and then of each operand
	inOrder                                  bool
	rank, width, threads, unroll, tile, jobs int
	wide                                     bool // offsets need 64 bits
}

// source returns the kernel's CUDA C++. It is made of the op table's own text and of numbers, never of a user's text.
func (v *variant) source(p *expr.Program) string {
	var b strings.Builder
	b.WriteString(prelude)
	b.WriteString(twins)
	b.WriteString(functions)
	writeCompute(&b, p)
	b.WriteString("#define RESULTS(X)")
	for i := range p.Results {
		fmt.Fprintf(&b, " X(%d, %v_t, %s)", i, p.ResultType(i), v.access[i])
	}
	b.WriteString("\n#define OPERANDS(X)")
	for i, t := range p.Inputs {
		fmt.Fprintf(&b, " X(%d, %v_t, %s)", i, t, v.access[len(p.Results)+i])
	}
	index := "u32"
	if v.wide {
		index = "u64"
	}
	fmt.Fprintf(&b, "\n#define JOBS %d\n#define TILE %d\ntypedef %s Index;\nconstexpr bool IN_ORDER = %t;\n", v.jobs, v.tile, index, v.inOrder)
	fmt.Fprintf(&b, "constexpr int OUTPUTS = %d, INPUTS = %d, RANK = %d, WIDTH = %d, THREADS = %d, UNROLL = %d;\n\n",
		len(p.Results), len(p.Inputs), v.rank, v.width, v.threads, v.unroll)
	b.WriteString(pointwiseTemplate)
	return b.String()
}

func writeCompute(b *strings.Builder, p *expr.Program) {
	b.WriteString("\nstruct Results {")
	for i := range p.Results {
		fmt.Fprintf(b, " %v_t r%d;", p.ResultType(i), i)
	}
	b.WriteString(" };\n\ntemplate <class Math> DEVICE Results compute(Math &m, ")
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
		case expr.Require:
			fmt.Fprintf(b, " = v%d;\n  if (!v%d) fault = OUT_OF_RANGE;\n", a[1], a[0])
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
			} else if in.Fast {
				formula = in.Op.CUDAFast
			}
			fmt.Fprintf(b, "; v%d = %s; }\n", i, formula)
		}
	}
	b.WriteString("  return {")
	for _, r := range p.Results {
		fmt.Fprintf(b, "v%d, ", r)
	}
	b.WriteString("};\n}\n\n")
}
