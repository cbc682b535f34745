package cuda

import (
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed winograd.cu
var winogradTemplate string

// Without tensor cores a convolution is bound by its multiplications. Winograd's F(4×4, 3×3) needs a quarter of them.
const (
	resultSide, windowSide, tileSides = 4, 3, 6
	tileElements                      = tileSides * tileSides
)

// points are those at which it interpolates, beside ∞. They lose less accuracy than 0, ±1 and ±2.
var points = [tileSides - 1]float64{0, 1, -1, 0.5, -2}

type matrix [][]float64

// evaluation takes the coefficients of a polynomial to its values at the points.
func evaluation(coefficients int) (m matrix) {
	for _, p := range points {
		row := make([]float64, coefficients)
		for i := range row {
			row[i] = math.Pow(p, float64(i))
		}
		m = append(m, row)
	}
	return append(m, append(make([]float64, coefficients-1), 1))
}

// winogradMatrices returns Bᵀ for the images, G for the filters, and A for the results.
func winogradMatrices() (images, filters, results matrix) {
	filters = evaluation(windowSide)
	for j := range tileSides {
		row, value := []float64{1, tileSides - 1: 0}, 1.0
		for l, p := range points {
			if l == j {
				continue
			}
			for i := len(row) - 1; i > 0; i-- { // times x - p
				row[i] = row[i-1] - p*row[i]
			}
			if row[0] *= -p; j < len(points) {
				value *= points[j] - p
			}
		}
		for i := range filters[j] {
			filters[j][i] /= value
		}
		images = append(images, row)
	}
	return images, filters, evaluation(resultSide)
}

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for i, v := range row {
			t[i] = append(t[i], v)
		}
	}
	return t
}

// Winograd is a convolution as two transforms, one product and a third transform.
type Winograd struct {
	Before, After []*Launch
	Product       *prim.MatMul
	// Scratch has the bytes of the buffers that the steps have after the call's own, from First on.
	First   prim.Buffer
	Scratch []int
}

// tiling has planes as the transforms see them.
type tiling struct {
	planes         prim.View
	pad, tiles     [2]int
	step           int
	splits, length int
}

func (t tiling) matrices() []int {
	return []int{tileElements * t.splits, t.planes.Shape[1], t.length}
}

// ByWinograd plans one of the three routines of a convolution, or returns nil if that would not be faster.
func ByWinograd(c *prim.Call, r prim.Conv) *Winograd {
	const fewestChannels, leastWork = 64, 1 << 30
	images, filters, result := c.In[0], c.In[1], c.Out[0]
	_, ofFilters := c.Routine.(prim.ConvFilters)
	if ofFilters {
		filters, result = result, filters
	}
	ones, tiles := [2]int{1, 1}, [2]int{ceilDiv(result.Shape[2], resultSide), ceilDiv(result.Shape[3], resultSide)}
	all, positions := images.Shape[0]*tiles[0]*tiles[1], result.Count()/result.Shape[1]
	suits := r.Kernel == [2]int{windowSide, windowSide} && r.Stride == ones && r.Dilation == ones && r.Groups == 1 &&
		r.Precision == prim.Exact && images.Type == dtype.Float32 && all*max(filters.Shape[0], filters.Shape[1]) <= mostNarrow/tileElements
	pays := min(filters.Shape[0], filters.Shape[1]) >= fewestChannels && positions*filters.Count() >= leastWork &&
		all >= fewestTiles && 2*all*tileElements <= positions*r.Taps()
	if !suits || !pays || max(images.Count(), filters.Count()) > mostNarrow {
		return nil
	}
	w, pairs := &Winograd{First: 1 + max(images.Buffer, filters.Buffer, result.Buffer)}, filters.Shape[0]*filters.Shape[1]
	in := tiling{images, r.Pad, tiles, resultSide, 1, roundUp(all, 4)}
	out := tiling{result, [2]int{}, tiles, resultSide, 1, in.length}
	taps := tiling{filters.Restrided([]int{pairs, 1, windowSide, windowSide}), [2]int{}, ones, windowSide, 1, pairs}
	if _, ofImages := c.Routine.(prim.ConvImages); ofFilters {
		w.planFilters(in, out, taps)
	} else {
		w.planImages(in, out, taps, filters, ofImages)
	}
	return w
}

const fewestTiles = 128

// planImages takes the gradient of the images for a convolution with the filters flipped.
func (w *Winograd) planImages(in, out, taps tiling, filters prim.View, flipped bool) {
	b, g, a := winogradMatrices()
	if flipped {
		in.pad = [2]int{windowSide - 1 - in.pad[0], windowSide - 1 - in.pad[1]}
		for _, row := range g {
			slices.Reverse(row)
		}
	}
	weights := w.spread(taps, g, []int{tileElements, filters.Shape[0], filters.Shape[1]})
	if flipped {
		weights, filters = weights.Transposed(), filters.Permuted(1, 0, 2, 3)
	}
	w.gather(out, a.transposed(), w.multiply(weights, w.spread(in, b, in.matrices())), 1)
	w.plainly(factor{in.planes, 0}, factor{filters, 1}, filters.Shape[0], in.pad, flipped)
}

// planFilters cuts a long sum that has a small result into parts.
func (w *Winograd) planFilters(in, out, taps tiling) {
	const busyBlocks, blockElements = 1024, 128 * 64
	b, g, a := winogradMatrices()
	in.splits = min(ceilDiv(busyBlocks, tileElements*ceilDiv(taps.length, blockElements)), ceilDiv(in.length, 4*fewestTiles))
	in.length = roundUp(ceilDiv(in.length, in.splits), 32)
	out.splits, out.length = in.splits, in.length
	w.gather(taps, g.transposed(), w.multiply(w.spread(out, a, out.matrices()), w.spread(in, b, in.matrices()).Transposed()), in.splits)
	w.plainly(factor{in.planes.Permuted(1, 0, 2, 3), 1}, factor{out.planes.Permuted(1, 0, 2, 3), 0}, in.planes.Shape[1], in.pad, false)
}

// factor is an operand of the plain sum, of (planes, terms, height, width). Its planes go with one axis of the result.
type factor struct {
	prim.View
	axis int
}

// plainly tells the last transform how to do without them all, for a result whose second axis has some size.
func (w *Winograd) plainly(moving, window factor, inner int, pad [2]int, flipped bool) {
	l := w.After[0]
	l.Args = l.Args[:tilingArgs]
	for _, f := range []factor{moving, window} {
		var strides [2]int
		strides[f.axis] = f.Strides[0]
		l.bind(len(l.Args), []prim.View{f.View})
		l.Args = append(l.Args, words(0, strides[0], strides[1], f.Strides[1], f.Shape[2], f.Shape[3])...)
	}
	l.Args = append(l.Args, words(inner, moving.Shape[1], pad[0], pad[1], map[bool]int{true: 1}[flipped])...)
}

// The numbers of words in the two parts of the kernel's Args.
const tilingArgs, plainArgs = 13, 17

func (w *Winograd) buffer(shape []int) prim.View {
	v := prim.Whole(w.First+prim.Buffer(len(w.Scratch)), array.Spec{Type: dtype.Float32, Shape: shape})
	w.Scratch = append(w.Scratch, roundUp(v.Bytes(), 256))
	return v
}

func (w *Winograd) spread(t tiling, by matrix, shape []int) prim.View {
	matrices := w.buffer(shape)
	w.Before = append(w.Before, t.launch(by, matrices, 1))
	return matrices
}

func (w *Winograd) multiply(a, b prim.View) prim.View {
	w.Product = &prim.MatMul{A: a, B: b, Out: w.buffer([]int{a.Shape[0], a.Shape[1], b.Shape[2]})}
	return w.Product.Out
}

func (w *Winograd) gather(t tiling, by matrix, matrices prim.View, terms int) {
	w.After = []*Launch{t.launch(by, matrices, terms)}
}

func (t tiling) launch(by matrix, matrices prim.View, terms int) *Launch {
	const threads = 128
	s, width := t.planes.Shape, 1
	if min(len(by), len(by[0])) == resultSide {
		width = gcd(s[3], resultSide)
	}
	factors := strings.NewReplacer("[", "{", "]", "}", " ", ", ").Replace(fmt.Sprint(by))
	head := fmt.Sprintf("\nconstexpr int OUT = %d, IN = %d, STEP = %d, WIDTH = %d, THREADS = %d;\nconstexpr bool SPREADS = %t;\n#define FACTORS %s\n",
		len(by), len(by[0]), t.step, width, threads, len(by) == tileSides, factors)
	l := &Launch{
		Key: head, Source: func() string { return prelude + head + winogradTemplate }, Blocks: ceilDiv(t.splits*s[1]*t.length, threads), Threads: threads,
		Args: words(0, 0, s[0], s[1], s[2], s[3], t.pad[0], t.pad[1], t.tiles[0], t.tiles[1], t.splits, t.length, terms),
	}
	l.Args = append(l.Args, make([]uint64, plainArgs)...)
	l.bind(0, []prim.View{t.planes, matrices})
	return l
}
