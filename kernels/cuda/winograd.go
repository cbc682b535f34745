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
	const fewestChannels, leastWork, fewestTiles, busyBlocks, blockElements = 64, 1 << 30, 128, 1024, 128 * 64
	images, filters, result := c.In[0], c.In[1], c.Out[0]
	_, ofImages := c.Routine.(prim.ConvImages)
	_, ofFilters := c.Routine.(prim.ConvFilters)
	if ofFilters {
		filters, result = result, filters
	}
	ones, pairs := [2]int{1, 1}, filters.Shape[0]*filters.Shape[1]
	tiles := [2]int{ceilDiv(result.Shape[2], resultSide), ceilDiv(result.Shape[3], resultSide)}
	all, positions := images.Shape[0]*tiles[0]*tiles[1], result.Count()/result.Shape[1]
	if r.Kernel != [2]int{windowSide, windowSide} || r.Stride != ones || r.Dilation != ones || r.Groups != 1 || r.Precision != prim.Exact ||
		images.Type != dtype.Float32 || min(filters.Shape[0], filters.Shape[1]) < fewestChannels || positions*filters.Count() < leastWork ||
		all < fewestTiles || 2*all*tileElements > positions*r.Taps() || all*max(filters.Shape[0], filters.Shape[1]) > mostNarrow/tileElements {
		return nil
	}
	in := tiling{images, r.Pad, tiles, resultSide, 1, roundUp(all, 4)}
	if ofFilters { // a long sum with a small result is cut into parts
		in.splits = min(ceilDiv(busyBlocks, tileElements*ceilDiv(pairs, blockElements)), ceilDiv(all, 4*fewestTiles))
		in.length = roundUp(ceilDiv(all, in.splits), 32)
	}
	out := tiling{result, [2]int{}, tiles, resultSide, in.splits, in.length}
	taps := tiling{filters.Restrided([]int{pairs, 1, windowSide, windowSide}), [2]int{}, ones, windowSide, 1, pairs}
	w := &Winograd{First: 1 + max(images.Buffer, filters.Buffer, result.Buffer)}
	b, g, a := winogradMatrices()
	if ofImages { // which is a convolution with the filters turned round
		in.pad = [2]int{windowSide - 1 - r.Pad[0], windowSide - 1 - r.Pad[1]}
		for _, row := range g {
			slices.Reverse(row)
		}
	}
	spread := w.spread(in, b, in.matrices())
	if ofFilters {
		w.gather(taps, g.transposed(), w.multiply(w.spread(out, a, out.matrices()), spread.Transposed()), in.splits)
		return w
	}
	weights := w.spread(taps, g, []int{tileElements, filters.Shape[0], filters.Shape[1]})
	if ofImages {
		weights = weights.Transposed()
	}
	w.gather(out, a.transposed(), w.multiply(weights, spread), 1)
	return w
}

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
	l.bind(0, []prim.View{t.planes, matrices})
	return l
}
