package cuda

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed depthwise.cu
var depthwiseTemplate string

// Depthwise plans a Conv, or with backward a ConvImages. It returns nil unless each channel has one small filter of its own.
func Depthwise(c *prim.Call, w prim.Conv, backward bool) []*Launch {
	const threads, mostTaps, longestSpan, mostLanes = 256, 49, 9, 4
	in, filters, out := c.In[0], c.In[1], c.Out[0]
	channels, width, rows := out.Shape[1], 1, 8
	if w.Groups == 1 || w.Groups != channels || w.Groups != in.Shape[1] || w.Taps() > mostTaps || w.Span(0) > longestSpan || w.Stride[0] > 2 ||
		max(in.Count(), out.Count(), w.Pad[0], w.Pad[1], w.Stride[1], w.Dilation[1]*w.Kernel[1]) > mostNarrow/mostLanes {
		return nil
	}
	last := in.Strides[1] == 1 && out.Strides[1] == 1
	if last {
		width = gcd(channels, min(mostLanes, packBytes/out.Type.Size()))
	}
	if width > 1 || out.Shape[2] <= 4 {
		rows = 4
	}
	images := func(v prim.View) []int { return slices.Concat([]int{0}, v.Strides[:4], v.Shape[2:]) }
	strips := ceilDiv(out.Shape[2], rows)
	pass := func(name string, count int) *Launch {
		l := fromTemplate(depthwiseTemplate,
			fmt.Sprintf("typedef %v_t T;\ntypedef %v_t Work;\ntypedef u32 Index;\nconstexpr int WIDTH = %d, ROWS = %d;\nconstexpr bool LAST = %t, BACKWARD = %t;\n%s#define PASS %s",
				out.Type, out.Type.Work(), width, rows, last, backward, windowSource(w.Window), name),
			threads, ceilDiv(count, threads), slices.Concat(words(slices.Concat(images(out), images(in), []int{0, 0, count, channels})...),
				divisor(channels/width), divisor(out.Shape[3]), divisor(strips)))
		l.Views, l.ScratchArg, l.ScratchBytes = []Bound{{out, 0}, {in, 7}, {filters, 14}}, 15, filters.Count()*out.Type.Work().Size()
		return l
	}
	return []*Launch{pass("arrange", filters.Count()), pass("convolve", out.Shape[0]*channels/width*strips*out.Shape[3])}
}
