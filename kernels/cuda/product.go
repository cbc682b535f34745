package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

var (
	//go:embed product.cu
	productTemplate string
	//go:embed filters.cu
	filtersTemplate string
)

// IsThin reports whether Product is faster than a library, whose tiles would be mostly empty or too few.
func IsThin(g prim.Gemm) bool {
	const narrowest, deepest, mostWork = 16, 1 << 13, 1 << 23
	return min(g.M, g.N, g.K) <= narrowest && g.K <= deepest && g.Batch*g.M*g.N <= mostWork/g.K
}

// Product plans a product of any size, without its epilogue.
func Product(g prim.Gemm, out, a, b prim.View, bias ...prim.View) *Launch {
	const (
		busy        = 1 << 17
		mostThreads = 1024
		sector      = 8 // neighbouring threads that read one piece of memory
	)
	alongA, alongB := []int{g.K, 1}, []int{1, g.N}
	if g.TransA {
		alongA = []int{1, g.M}
	}
	if g.TransB {
		alongB = []int{g.K, 1}
	}
	together, neighbours := 0, sector
	if alongA[1] == 1 && alongB[1] == 1 {
		together, neighbours = 1, 1
	}
	count := out.Count()
	team := min(mostThreads/neighbours, 1<<bits.Len(uint(min(g.K/8, busy/2/count))))
	head := fmt.Sprintf("\ntypedef %v_t T;\ntypedef %v_t Result;\ntypedef %v_t Operand;\ntypedef %s Index;\nconstexpr int MOST_THREADS = %d;\n\n",
		out.Type.Work(), out.Type, a.Type, indexFor(out, a, b), mostThreads)
	l := &Launch{Key: head, Source: func() string { return prelude + head + productTemplate }, Threads: max(reduceThreads, team*neighbours)}
	l.Blocks = ceilDiv(count*team, l.Threads)
	l.Args = words(slices.Concat([]int{0, 0, 0, 0, count, g.M, g.N, g.K, team, together}, alongA, alongB)...)
	l.bind(0, append([]prim.View{out, a, b}, bias...))
	return l
}

// FilterGradient plans a ConvFilters, or returns nil unless the images have so few channels, as a first layer's do, that
// a library's tiles would be too few.
func FilterGradient(c *prim.Call, w prim.Conv) []*Launch {
	const (
		mostChannels, mostTaps = 4, 25
		registerBytes          = 75 * 4 // of a thread's sums
		warps, threads         = 3072, 128
		mostParts, shortest    = 256, 128
	)
	images, gradient, out := c.In[0], c.In[1], c.Out[0]
	filters, channels := out.Shape[0], out.Shape[1]
	if w.Groups > 1 || out.Type.IsHalf() || slices.ContainsFunc([]prim.View{images, gradient, out}, prim.View.ChannelsLast) ||
		channels > mostChannels || w.Taps() > mostTaps || max(images.Count(), gradient.Count(), mostParts*out.Count()) > mostNarrow {
		return nil
	}
	group, positions := min(8, registerBytes/out.Type.Size()/w.Taps()), gradient.Count()/filters
	units := channels * ceilDiv(filters, group)
	chunk := max(shortest, roundUp(ceilDiv(positions, min(mostParts, ceilDiv(warps, units))), 32))
	parts := ceilDiv(positions, chunk)
	head := fmt.Sprintf("\ntypedef %v_t T;\nconstexpr int THREADS = %d, GROUP = %d;\n%s\n", out.Type, threads, group, windowSource(w.Window))
	partials := &Launch{
		Key: head, Source: func() string { return prelude + head + filtersTemplate },
		Blocks: ceilDiv(32*parts*units, threads), Threads: threads,
		Args: words(0, 0, 0, filters, channels, images.Shape[2], images.Shape[3], gradient.Shape[2], gradient.Shape[3], positions, chunk),
	}
	partials.bind(1, c.In)
	return thenReduce(partials, prim.Sum, prim.Extents{Outer: 1, Length: parts, Inner: out.Count()}, out)
}
