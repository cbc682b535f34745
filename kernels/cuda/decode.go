package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

var (
	//go:embed decode.cu
	decodeTemplate string
	//go:embed dots.cu
	dotsTemplate string
)

// decode plans the attention of a step of generation.
func (a *attention) decode() []*Launch {
	const threads, busy, mostShares, fewestKeys = prim.WidestHead, 264, 16, 128
	v, size, queries := a.call.In[2], a.q.Shape[3], a.q.Count()/a.q.Shape[3]
	width := gcd(size, packBytes/v.Type.Size())
	for _, n := range slices.Concat(a.k.Strides[:3], v.Strides[:3], []int{a.k.Offset, v.Offset}) {
		width = gcd(n+width, width)
	}
	team, shares := min(32, 1<<bits.Len(uint(size/width-1))), min(ceilDiv(busy, queries), ceilDiv(a.k.Shape[2], fewestKeys), mostShares)
	pass := func(name string, blocks int) *Launch {
		l := fromTemplate(decodeTemplate,
			fmt.Sprintf("typedef %v_t Real;\ntypedef %v_t Query;\ntypedef %v_t Stored;\nconstexpr int WIDTH = %d, TEAM = %d, EACH = %d;\n#define PASS %s",
				a.q.Type.Work(), a.q.Type, v.Type, width, team, ceilDiv(size/width, team), name),
			threads, blocks, append(words(slices.Concat(make([]int, 6), a.k.Strides[:3], []int{0}, v.Strides[:3],
				[]int{a.q.Shape[1], a.q.Shape[1] / v.Shape[1], a.q.Shape[2], v.Shape[2], size, shares})...), a.number(a.Scale)))
		l.Views, l.Faults = []Bound{{a.call.Out[0], 0}, {a.q, 2}, {a.call.In[3], 3}, {a.k, 5}, {v, 9}}, 4
		if shares > 1 {
			l.ScratchBytes, l.ScratchArg = queries*shares*(size+2)*a.q.Type.Work().Size(), 1
		}
		return l
	}
	if shares == 1 {
		return []*Launch{pass("attend", queries)}
	}
	return []*Launch{pass("attend", queries*shares), pass("join", queries)}
}

// Dots plans the product of one row and a matrix whose columns are contiguous, with an epilogue that adds. It returns nil for
// any other product.
func Dots(g prim.Gemm, op *prim.MatMul) *Launch {
	const threads, busy, packsEach = 256, 1 << 18, 2
	out, width := op.Writes()[0], packBytes/op.A.Type.Size()
	addends := op.Bias
	if addend, adds := op.Addend(); adds {
		addends = append(slices.Clip(addends), addend)
	}
	if g.Batch > 1 || g.M > 1 || !g.TransB || g.K%width != 0 || g.K < 32*width || g.K > 8*g.N || !op.A.Aligned() || !op.B.Aligned() ||
		op.Precision == prim.BF16 || len(addends) > 1 || len(addends) == 1 && addends[0].Type != out.Type {
		return nil
	}
	team := 32
	for team < threads && g.N*team < busy && g.K/width >= 2*team*packsEach {
		team *= 2
	}
	l := fromTemplate(dotsTemplate, fmt.Sprintf("typedef %v_t T;\ntypedef %v_t Result;\ntypedef %v_t Operand;\nconstexpr int WIDTH = %d, TEAM = %d;",
		out.Type.Work(), out.Type, op.A.Type, width, team), threads, ceilDiv(g.N*team, threads), words(0, 0, 0, 0, g.N, g.K/width))
	l.bind(0, append([]prim.View{out, op.A, op.B}, addends...))
	return l
}
