package kernels

import (
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed cuda/routines.cu
var routinesTemplate string

// Routines plans a Call other than a convolution.
func Routines(c *prim.Call) *Launch {
	const threads, argCount = 256, 25
	name, count, params := describeCall(c)
	t, index := fmt.Sprint(c.Out[0].Type, "_t"), "int"
	if name == "gather" { // it only moves bits
		t = map[int]string{1: "unsigned char", 2: "u16", 4: "u32", 8: "u64"}[c.Out[0].Type.Size()]
	}
	if count > math.MaxInt32/2 || slices.ContainsFunc(slices.Concat(c.In, c.Out), func(v prim.View) bool { return v.End() > math.MaxInt32/2 }) {
		index = "long long"
	}
	head := fmt.Sprintf("\ntypedef %s T;\ntypedef %s Index;\nconstexpr int THREADS = %d;\n#define ROUTINE %s\n\n", t, index, threads, name)
	l := &Launch{
		Key: head, Source: func() string { return prelude + folds + head + routinesTemplate },
		Blocks: ceilDiv(count, threads), Threads: threads, Args: make([]uint64, argCount), Faults: 4,
	}
	l.bind(0, c.Out)
	l.bind(2, c.In)
	for i, n := range append([]int{count}, params...) {
		l.Args[5+i] = uint64(n)
	}
	return l
}

// describeCall returns the function in the template, its number of threads, and the rest of its Args.
func describeCall(c *prim.Call) (name string, count int, params []int) {
	in, out := c.In[0], c.Out[0]
	window := func(w prim.Window, images, positions prim.View) (params []int) {
		for i := range 2 {
			params = append(params, images.Shape[2+i], positions.Shape[2+i], w.Kernel[i], w.Pad[i], w.Stride[i], w.Dilation[i])
		}
		return append(append(params, images.Shape[1]), in.Strides[:6]...)
	}
	switch r := c.Routine.(type) {
	case prim.MaxPool:
		return "max_pool", out.Count(), window(r.Window, in, out)
	case prim.MaxUnpool:
		return "max_unpool", out.Count(), window(r.Window, out, in)
	case prim.Overlay:
		return "overlay", out.Count(), window(r.Window, out, in)
	case prim.Gather:
		return "gather", out.Count(), []int{r.Length, r.Inner, c.In[1].Count()}
	case prim.Scatter:
		return "scatter", r.Outer * r.Length * roundUp(r.Inner, 32), []int{r.Length, r.Inner, c.In[1].Count()}
	case prim.Uniform:
		return "uniform", ceilDiv(out.Bytes(), 16), []int{out.Count()}
	}
	panic(fmt.Sprintf("%T has no template", c.Routine))
}
