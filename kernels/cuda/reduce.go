package cuda

import (
	"fmt"
	"math/bits"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

const (
	reduceThreads = 256
	busyThreads   = 1 << 18 // so many keep a large device busy
)

// Reduce plans a prim.Reduce as one launch, or as two where the results are too few to fill the device.
func Reduce(r *prim.Reduce) []*Launch {
	whole := reduceInParts(r.Reduction, r.In.Type, r.Extents, 1)
	threads := whole.Blocks * reduceThreads
	parts := min(busyThreads/threads, r.In.Count()/threads/32)
	if parts < 2 {
		whole.bind(0, []prim.View{r.Out, r.In})
		return []*Launch{whole}
	}
	partials := reduceInParts(r.Reduction, r.In.Type, r.Extents, parts)
	partials.bind(1, []prim.View{r.In})
	return thenReduce(partials, r.Reduction, prim.Extents{Outer: r.Outer, Length: parts, Inner: r.Inner}, r.Out)
}

// thenReduce puts the results of a launch, whose address is its first argument, in scratch memory, and reduces them.
func thenReduce(partials *Launch, reduction prim.Reduction, e prim.Extents, out prim.View) []*Launch {
	last := reduceInParts(reduction, out.Type, e, 1)
	last.bind(0, []prim.View{out})
	partials.ScratchBytes = e.Length * out.Bytes()
	last.ScratchBytes, last.ScratchArg = partials.ScratchBytes, 1
	return []*Launch{partials, last}
}

// reduceInParts plans reduce.cu. Its Args start with the addresses of the result and the operand.
func reduceInParts(reduction prim.Reduction, t dtype.Type, e prim.Extents, parts int) *Launch {
	operand, read := fmt.Sprint(t, "_t"), "x"
	if t == dtype.Bool && e.Inner == 1 && e.Length%8 == 0 { // eight at once
		operand, read, e.Length = "u64", map[prim.Reduction]string{prim.Max: "T(x != 0)", prim.Min: "T(x == 0x0101010101010101)"}[reduction], e.Length/8
	}
	chunk, most := ceilDiv(e.Length, parts), reduceThreads
	if e.Inner > 1 {
		// The neighbouring sums in a block. Fewer make more blocks and still read whole sectors, but a large operand
		// gets its blocks from parts, and is read faster in whole lines.
		side, results := 32, e.Outer*e.Inner
		if results < busyThreads/32 && results*e.Length <= 4*busyThreads {
			side = 8
		}
		most = reduceThreads >> bits.Len(uint(min(e.Inner, side)-1))
	}
	sums, team := e.Outer*parts*e.Inner, min(most, 1<<bits.Len(uint(chunk/4)))
	if reduction != prim.Sum && sums*team > 4*busyThreads { // each thread would have too little to do, and the order does not matter
		team = max(team/8, min(team, 8*oneIf(e.Inner == 1)), 1)
	}
	head := fmt.Sprintf("\ntypedef %v_t T;\nconstexpr int THREADS = %d;\ntypedef %s_reduction<T> Reduction;\ntypedef %s Operand;\n#define READ(x) %s\n\n",
		t, reduceThreads, reduction, operand, read)
	return &Launch{
		Key: head, Source: func() string { return prelude + reductions + head + reduceTemplate },
		Blocks: ceilDiv(sums*team, reduceThreads), Threads: reduceThreads, Args: words(0, 0, sums, e.Length, e.Inner, parts, chunk, team),
	}
}
