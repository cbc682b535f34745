package kernels

import (
	"fmt"
	"math/bits"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

const (
	foldThreads = 256
	busyThreads = 1 << 18 // so many keep a large device busy
)

// Folds plans a Reduce as one launch, or as two where the results are too few to fill the device.
func Folds(r *prim.Reduce) []*Launch {
	whole := foldInParts(r.Fold, r.In.Type, r.Extents, 1)
	threads := whole.Blocks * foldThreads
	parts := min(busyThreads/threads, r.In.Count()/threads/32)
	if parts < 2 {
		whole.bind(0, []prim.View{r.Out, r.In})
		return []*Launch{whole}
	}
	partials := foldInParts(r.Fold, r.In.Type, r.Extents, parts)
	partials.bind(1, []prim.View{r.In})
	return thenFold(partials, r.Fold, prim.Extents{Outer: r.Outer, Length: parts, Inner: r.Inner}, r.Out)
}

// thenFold puts the results of a launch, whose address is its first argument, in scratch memory, and folds them.
func thenFold(partials *Launch, fold prim.Fold, e prim.Extents, out prim.View) []*Launch {
	last := foldInParts(fold, out.Type, e, 1)
	last.bind(0, []prim.View{out})
	partials.ScratchBytes = e.Length * out.Bytes()
	last.ScratchBytes, last.ScratchArg = partials.ScratchBytes, 1
	return []*Launch{partials, last}
}

// foldInParts plans cuda/reduce.cu. Its Args start with the addresses of the result and the operand.
func foldInParts(fold prim.Fold, t dtype.Type, e prim.Extents, parts int) *Launch {
	chunk, most := ceilDiv(e.Length, parts), foldThreads
	if e.Inner > 1 {
		// The neighbouring sums in a block. Fewer make more blocks and still read whole sectors, but a large operand
		// gets its blocks from parts, and is read faster in whole lines.
		side, results := 32, e.Outer*e.Inner
		if results < busyThreads/32 && results*e.Length <= 4*busyThreads {
			side = 8
		}
		most = foldThreads >> bits.Len(uint(min(e.Inner, side)-1))
	}
	sums, team := e.Outer*parts*e.Inner, min(most, 1<<bits.Len(uint(chunk/4)))
	head := fmt.Sprintf("\ntypedef %v_t T;\nconstexpr int THREADS = %d;\ntypedef %s_fold<T> Fold;\n\n", t, foldThreads, fold)
	return &Launch{
		Key: head, Source: func() string { return prelude + folds + head + reduceTemplate },
		Blocks: ceilDiv(sums*team, foldThreads), Threads: foldThreads, Args: words(0, 0, sums, e.Length, e.Inner, parts, chunk, team),
	}
}
