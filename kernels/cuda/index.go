package cuda

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

var (
	//go:embed indices.cuh
	indices string
	//go:embed index.cu
	indexTemplate string
)

// Indexed plans a routine of prim/index.go or prim/order.go, and returns nil for any other.
func Indexed(c *prim.Call) []*Launch {
	switch r := c.Routine.(type) {
	case prim.Gather:
		return take(c, r.Extents, c.In[1].Count(), array.Strides{0, 1, 0})
	case prim.Take:
		return take(c, r.Extents, c.In[1].Shape[1], c.In[1].Strides)
	case prim.Update:
		return update(c, r.Extents)
	case prim.Bags:
		return bags(c, r)
	case prim.Search:
		return search(c, r)
	case prim.Scatter:
		return scatter(c, r.Extents)
	case prim.Put:
		return put(c, r)
	case prim.Sort:
		return sort(c, r)
	case prim.Scan, prim.Product, prim.ArgMax:
		return scan(c)
	}
	return nil
}

// fromTemplate returns the launch of a template after some definitions.
func fromTemplate(template, definitions string, threads, blocks int, args []uint64) *Launch {
	head := fmt.Sprintf("\nconstexpr int THREADS = %d;\n%s\n\n", threads, definitions)
	return &Launch{Key: head, Source: func() string { return prelude + indices + head + template }, Threads: threads, Blocks: blocks, Args: args}
}

// wordOf names a type that only moves the bits of elements of some size.
func wordOf(size int) string {
	return [...]string{1: "unsigned char", 2: "u16", 4: "u32", 8: "u64"}[size]
}

// indexKernel has the definitions and the Args of index.cu.
type indexKernel struct {
	routine, element                        string
	width, each, threads                    int
	count, length, inner, picked, outerSets int
	more                                    [3]int
}

const indexThreads = 256

func (k indexKernel) launch(c *prim.Call) []*Launch {
	l := fromTemplate(indexTemplate,
		fmt.Sprintf("typedef %s T;\ntypedef %s Index;\nconstexpr int WIDTH = %d, EACH = %d;\n#define ROUTINE %s",
			k.element, indexFor(slices.Concat(c.In, c.Out)...), k.width, k.each, k.routine),
		indexThreads, ceilDiv(k.threads, indexThreads),
		slices.Concat(words(0, 0, 0, 0, 0, 0, k.count, k.length), divisor(k.inner), divisor(k.picked), divisor(max(k.outerSets, 1)), words(k.more[:]...)))
	l.bind(0, slices.Concat(c.Out, c.In))
	l.Faults = 5
	return []*Launch{l}
}

// take moves neighbours at once where they have one index.
func take(c *prim.Call, e prim.Extents, picked int, strides array.Strides) []*Launch {
	const each = 4
	size, width := c.Out[0].Type.Size(), 1
	if strides[2] == 0 {
		width = gcd(e.Inner, packBytes/size)
	}
	count := c.Out[0].Count() / width
	return indexKernel{
		routine: "take", element: wordOf(size), width: width, each: each, threads: ceilDiv(count, each),
		count: count, length: e.Length, inner: e.Inner / width, picked: picked, more: [3]int(strides[:3]),
	}.launch(c)
}

// update starts only as many threads as a copy needs to fill the device, since in place most have nothing to do.
func update(c *prim.Call, e prim.Extents) []*Launch {
	size := c.Out[0].Type.Size()
	width := gcd(e.Inner, packBytes/size)
	whole, part, inner := c.Out[0].Count()/width, c.In[1].Count()/width, e.Inner/width
	return indexKernel{
		routine: "update", element: wordOf(size), width: width, each: 1, threads: min(whole, busyThreads),
		count: whole, length: e.Length - part/e.Outer/inner, inner: inner, picked: part / e.Outer, outerSets: whole / e.Outer, more: [3]int{part},
	}.launch(c)
}

func bags(c *prim.Call, r prim.Bags) []*Launch {
	t, matrices := c.Out[0].Type, r.Outer/r.Groups
	width, sums := gcd(r.Inner, packBytes/t.Size()), c.Out[0].Count()/(r.Outer*r.Inner)
	each := min(8/width, matrices, 1+c.Out[0].Count()/(width*busyThreads))
	count := r.Groups * ceilDiv(matrices, each) * sums * r.Inner / width
	return indexKernel{
		routine: fmt.Sprintf("bags<%t>", r.Largest), element: fmt.Sprint(t, "_t"), width: width, each: each, threads: count,
		count: count, length: r.Length, inner: r.Inner / width, picked: sums, outerSets: ceilDiv(matrices, each), more: [3]int{matrices, c.In[2].Count()},
	}.launch(c)
}

func search(c *prim.Call, r prim.Search) []*Launch {
	count := c.Out[0].Count()
	return indexKernel{
		routine: "search", element: fmt.Sprint(c.In[0].Type, "_t"), width: 1, each: 1, threads: count,
		count: count, length: c.In[0].Shape[1], inner: 1, picked: c.In[1].Shape[1], more: [3]int{oneIf(r.Right)},
	}.launch(c)
}

func oneIf(holds bool) int { return map[bool]int{true: 1}[holds] }
