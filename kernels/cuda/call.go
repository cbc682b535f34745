package cuda

import (
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed routines.cu
var routinesTemplate string

// Routines plans a Call that has no template of its own.
func Routines(c *prim.Call) *Launch {
	const threads, argCount = 256, 17
	name, count, window, params := describeCall(c)
	t, index := fmt.Sprint(c.Out[0].Type, "_t"), indexFor(slices.Concat(c.In, c.Out)...)
	if count > mostNarrow {
		index = "u64"
	}
	pool, width := poolSource(c)
	count /= width
	head := fmt.Sprintf("\ntypedef %s Element;\ntypedef %s Index;\nconstexpr int THREADS = %d;\n#define ROUTINE %s\n%s%s\n",
		t, index, threads, name, windowSource(window), pool)
	l := &Launch{
		Key: head, Source: func() string { return prelude + reductions + head + routinesTemplate },
		Blocks: ceilDiv(count, threads), Threads: threads, Args: make([]uint64, argCount), Faults: 4,
	}
	l.bind(0, c.Out)
	l.bind(2, c.In)
	copy(l.Args[5:], words(append([]int{count}, params...)...))
	return l
}

// poolSource defines what pools need, and returns how many channels a thread has.
func poolSource(c *prim.Call) (source string, width int) {
	work, tap, width, last := dtype.Float32, dtype.Int32, 1, false
	_, pools := c.Routine.(prim.MaxPool)
	if _, unpools := c.Routine.(prim.MaxUnpool); pools || unpools {
		views := slices.Concat(c.In, c.Out)
		work, tap = c.Out[0].Type.Work(), views[slices.IndexFunc(views, func(v prim.View) bool { return v.Type.IsInt() })].Type
		if last = slices.ContainsFunc(views, prim.View.ChannelsLast); last {
			width = gcd(c.Out[0].Shape[1], packBytes/c.Out[0].Type.Size())
		}
	}
	return fmt.Sprintf("typedef %v_t Work;\ntypedef %v_t Tap;\nconstexpr int WIDTH = %d, LAST = %t;\n", work, tap, width, last), width
}

// mostNarrow is the largest index that a kernel holds in 32 bits, with room to step past it.
const mostNarrow = math.MaxInt32 / 2

// indexFor names a type that holds any offset in the views.
func indexFor(views ...prim.View) string {
	if slices.ContainsFunc(views, func(v prim.View) bool { return v.End() > mostNarrow }) {
		return "u64"
	}
	return "u32"
}

// windowSource makes a window part of the source: a program has few, and a kernel divides by their strides.
func windowSource(w prim.Window) string {
	axis := func(i int) string {
		return fmt.Sprintf("{%d, %d, %d, %d}", w.Kernel[i], w.Pad[i], max(w.Stride[i], 1), w.Dilation[i])
	}
	return "constexpr struct Sweep { int kernel, pad, stride, dilation; } DOWN = " + axis(0) + ", ACROSS = " + axis(1) + ";\n"
}

// describeCall returns the function in the template, its number of threads, its window if any, and the rest of its Args.
func describeCall(c *prim.Call) (name string, count int, w prim.Window, params []int) {
	in, out := slices.Concat(c.In, c.Out)[0], c.Out[0]
	sizes := func(images, positions prim.View) []int {
		return append([]int{images.Shape[2], positions.Shape[2], images.Shape[3], positions.Shape[3], images.Shape[1]}, in.Strides[:6]...)
	}
	switch r := c.Routine.(type) {
	case prim.MaxPool:
		return "max_pool", out.Count(), r.Window, sizes(in, out)
	case prim.MaxUnpool:
		return "max_unpool", out.Count(), r.Window, sizes(out, in)
	case prim.Overlay:
		return "overlay", out.Count(), r.Window, sizes(out, in)
	case prim.Scatter:
		return "scatter", r.Outer * r.Length * roundUp(r.Inner, 32), w, []int{r.Length, r.Inner, c.In[1].Count()}
	case prim.Positions:
		return "positions", out.Count(), w, nil
	case prim.Uniform:
		return "uniform", ceilDiv(out.Bytes(), 16), w, []int{out.Count(), int(r.Low), int(r.Span)}
	}
	panic(fmt.Sprintf("%T has no template", c.Routine))
}
