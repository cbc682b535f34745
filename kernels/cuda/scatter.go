package cuda

import (
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed scatter.cu
var scatterTemplate string

// scatter plans one by sorting its indices, unless it is so small that each row can look through them all. See scatter.cu.
func scatter(c *prim.Call, e prim.Extents) []*Launch {
	const threads, piece, ways, mostLooks = 256, 128, 4, 1 << 22
	picked, t := c.In[1].Count(), c.Out[0].Type
	if e.Outer*e.Length*ceilDiv(e.Inner, 32) <= mostLooks/picked || max(picked, e.Length) > math.MaxInt32 {
		return []*Launch{Routines(c)}
	}
	width := gcd(e.Inner, packBytes/t.Size())
	from, to, pieces, run := 0, roundUp(8*picked, packBytes), 2*roundUp(8*picked, packBytes), c.Out[0].Count()
	var all []*Launch
	add := func(phase string, count int) {
		head := fmt.Sprintf("\ntypedef %v_t T;\nconstexpr int WIDTH = %d, THREADS = %d, PIECE = %d, WAYS = %d;\n#define PHASE %s\n", t, width, threads, piece, ways, phase)
		l := &Launch{
			Key: head, Source: func() string { return prelude + head + scatterTemplate }, Blocks: ceilDiv(count, threads), Threads: threads,
			Args: words(0, 0, 0, 0, count, picked, e.Length, e.Inner, run, from, to, pieces, 0), Faults: 12,
			ScratchBytes: pieces + e.Outer*(picked/piece)*e.Inner*t.Size(), ScratchArg: 3,
		}
		if l.bind(0, slices.Concat(c.Out, c.In)); count > 0 {
			all = append(all, l)
		}
	}
	add("clear", ceilDiv(c.Out[0].Bytes(), packBytes))
	add("sort_blocks", roundUp(picked, threads))
	for run, from, to = threads, to, from; run < picked; run, from, to = run*ways, to, from {
		add("merge_runs", picked)
	}
	add("sum_pieces", e.Outer*(picked/piece)*e.Inner/width)
	add("sum_runs", e.Outer*picked*e.Inner/width)
	return all
}
