package graph

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// meaning is a way of building an op, and the plain loops that it stands for. Its operands are from 0.25 to 2.
type meaning struct {
	name   string
	shapes [][]int
	build  func(x ...*G.Node) (*G.Node, error)
	loops  func(x ...nd) nd
	// ourGrad marks an op that G.Grad cannot differentiate.
	ourGrad bool
}

func shapes(all ...[]int) [][]int { return all }

func allMeanings() []meaning {
	return slices.Concat(pointwiseMeanings(), reductionMeanings(), moveMeanings(), productMeanings(), windowMeanings(), normMeanings())
}

func pointwiseMeanings() (all []meaning) {
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	centred := func(f func(*G.Node) (*G.Node, error)) func(*G.Node) (*G.Node, error) {
		return func(x *G.Node) (*G.Node, error) { return f(must(G.Sub(x, constant(x, 1.125)))) }
	}
	for name, c := range map[string]struct {
		build func(*G.Node) (*G.Node, error)
		f     func(float64) float64
	}{
		"Abs": {centred(G.Abs), func(x float64) float64 { return math.Abs(x - 1.125) }}, "Sin": {G.Sin, math.Sin}, "Cos": {G.Cos, math.Cos},
		"Exp": {G.Exp, math.Exp}, "Log": {G.Log, math.Log}, "Log2": {G.Log2, math.Log2}, "Log1p": {G.Log1p, math.Log1p},
		"Expm1": {G.Expm1, math.Expm1}, "Sqrt": {G.Sqrt, math.Sqrt}, "Tanh": {G.Tanh, math.Tanh}, "Softplus": {G.Softplus, softplus},
		"Neg": {G.Neg, func(x float64) float64 { return -x }}, "Square": {G.Square, func(x float64) float64 { return x * x }},
		"Cube": {G.Cube, func(x float64) float64 { return x * x * x }}, "Inverse": {G.Inverse, func(x float64) float64 { return 1 / x }},
		"InverseSqrt": {G.InverseSqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }},
		"Sigmoid":     {G.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
		"Mish":        {G.Mish, func(x float64) float64 { return x * math.Tanh(softplus(x)) }},
		"Rectify":     {centred(G.Rectify), func(x float64) float64 { return max(x-1.125, 0) }},
		"LeakyRelu": {
			centred(func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.25) }), func(x float64) float64 { return max(x-1.125, (x-1.125)/4) },
		},
	} {
		all = append(all, meaning{name: name, shapes: shapes([]int{3, 5}),
			build: func(x ...*G.Node) (*G.Node, error) { return c.build(x[0]) }, loops: func(x ...nd) nd { return x[0].each(c.f) }})
	}
	quarter := func(x *G.Node) *G.Node { return must(G.HadamardProd(x, constant(x, 0.25))) }
	xent := func(a, b float64) float64 { return -b*math.Log(a/4) - (1-b)*math.Log(1+1e-16-a/4) }
	for name, c := range map[string]struct {
		build nodeFunc
		f     func(a, b float64) float64
	}{
		"Sub": {G.Sub, func(a, b float64) float64 { return a - b }}, "HadamardDiv": {G.HadamardDiv, func(a, b float64) float64 { return a / b }},
		"Pow": {G.Pow, math.Pow}, "MinBetween": {G.MinBetween, math.Min}, "MaxBetween": {G.MaxBetween, math.Max},
		"BinaryXent":     {func(a, b *G.Node) (*G.Node, error) { return G.BinaryXent(quarter(a), b) }, xent},
		"ops.BinaryXent": {func(a, b *G.Node) (*G.Node, error) { return ops.BinaryXent(quarter(a), b) }, xent},
	} {
		all = append(all, meaning{name: name, shapes: shapes([]int{3, 5}, []int{3, 5}),
			build: func(x ...*G.Node) (*G.Node, error) { return c.build(x[0], x[1]) },
			loops: func(x ...nd) nd {
				return tabulate(x[0].shape, func(i []int) float64 { return c.f(x[0].at(i...), x[1].at(i...)) })
			}})
	}
	return all
}

// alongAxes is the meaning of an op of one operand.
func alongAxes(name string, shape []int, build func(*G.Node, ...int) (*G.Node, error), loops func(nd) nd, axes ...int) meaning {
	return meaning{name: fmt.Sprint(name, axes), shapes: shapes(shape),
		build: func(x ...*G.Node) (*G.Node, error) { return build(x[0], axes...) }, loops: func(x ...nd) nd { return loops(x[0]) }}
}

func reductionMeanings() (all []meaning) {
	for _, c := range [][2][]int{
		{{7}, {0}}, {{3, 5}, {0}}, {{3, 5}, {1}}, {{3, 1}, {1}}, {{2, 300}, {1}}, {{2, 3, 4}, {0, 2}}, {{2, 3, 4}, {1}},
		{{2, 2, 3, 2}, {2, 3}}, {{2, 3, 4, 2}, {1, 2}}, {{2, 3, 4, 2}, {2}}, {{2, 3, 4}, {0, 1, 2}},
	} {
		shape, axes := c[0], c[1]
		reduced := func(name string, build func(*G.Node, ...int) (*G.Node, error), f func([]float64) float64) {
			all = append(all, alongAxes(name, shape, build, func(x nd) nd { return x.reduction(f, axes...) }, axes...))
		}
		reduced("Sum", G.Sum, total)
		reduced("Mean", G.Mean, average)
		reduced("Max", G.Max, slices.Max)
		if len(axes) > 1 || shape[len(shape)-1] == 1 {
			continue
		}
		reduced("ops.LogSumExp", func(x *G.Node, axes ...int) (*G.Node, error) { return ops.LogSumExp(x, axes[0]) }, logSumExp)
		reduced("Norm", func(x *G.Node, axes ...int) (*G.Node, error) { return G.Norm(x, axes[0], 2) },
			func(v []float64) float64 { return math.Sqrt(float64(len(v)) * (variance(v) + average(v)*average(v))) })
		reduced("ops.Norm", func(x *G.Node, axes ...int) (*G.Node, error) { return ops.Norm(must(G.Neg(x)), axes[0], 1) }, total)
		within := func(name string, build func(*G.Node, ...int) (*G.Node, error), f func(float64, []float64) float64) {
			all = append(all, alongAxes(name, shape, build, func(x nd) nd { return x.within(f, axes...) }, axes...))
		}
		within("SoftMax", G.SoftMax, func(x float64, line []float64) float64 { return math.Exp(x - logSumExp(line)) })
		within("LogSoftMax", G.LogSoftMax, func(x float64, line []float64) float64 { return x - logSumExp(line) })
		within("Sparsemax", G.Sparsemax, sparsemax)
	}
	return all
}

func moveMeanings() (all []meaning) {
	moved := func(name string, from, to []int, ourGrad bool, build func(x *G.Node) (*G.Node, error), source func(i []int) []int) {
		all = append(all, meaning{name, shapes(from), func(x ...*G.Node) (*G.Node, error) { return build(x[0]) },
			func(x ...nd) nd { return tabulate(to, func(i []int) float64 { return x[0].at(source(i)...) }) }, ourGrad})
	}
	for name, slice := range map[string]func(*G.Node, ...tensor.Slice) (*G.Node, error){"Slice": G.Slice, "ops.Slice": ops.Slice} {
		for kind, of := range map[string]func(*G.Node) *G.Node{"variable": func(x *G.Node) *G.Node { return x }, "result": func(x *G.Node) *G.Node { return must(G.Abs(x)) }} {
			picked := func(from, to []int, source func(i []int) []int, ranges ...tensor.Slice) {
				moved(fmt.Sprint(name, " of a ", kind, to), from, to, false, func(x *G.Node) (*G.Node, error) { return slice(of(x), ranges...) }, source)
			}
			picked([]int{4, 5}, []int{2, 3}, func(i []int) []int { return []int{i[0] + 1, i[1] + 2} }, G.S(1, 3), G.S(2, 5))
			picked([]int{4, 5}, []int{4}, func(i []int) []int { return []int{i[0], 3} }, nil, G.S(3))
			picked([]int{3, 7}, []int{3, 2}, func(i []int) []int { return []int{i[0], 1 + 3*i[1]} }, nil, G.S(1, 7, 3))
			picked([]int{1, 3, 1}, nil, func([]int) []int { return []int{0, 1, 0} }, G.S(0), G.S(1), G.S(0))
		}
	}
	moved("ops.Slice stepped", []int{2, 5}, []int{2, 3}, false, func(x *G.Node) (*G.Node, error) { return ops.Slice(x, nil, G.S(0, 5, 2)) },
		func(i []int) []int { return []int{i[0], 2 * i[1]} })
	moved("Transpose", []int{2, 3, 4}, []int{4, 2, 3}, false, func(x *G.Node) (*G.Node, error) { return G.Transpose(x, 2, 0, 1) },
		func(i []int) []int { return []int{i[1], i[2], i[0]} })
	moved("At", []int{2, 3}, nil, true, func(x *G.Node) (*G.Node, error) { return G.At(x, 1, 1) }, func([]int) []int { return []int{1, 1} })
	moved("DiagFlat", []int{3}, []int{3, 3}, true, G.DiagFlat, func(i []int) []int { return []int{i[0] + 9*(i[0]-i[1])} })
	moved("Upsample2D", []int{2, 1, 2, 3}, []int{2, 1, 6, 9}, false, func(x *G.Node) (*G.Node, error) { return G.Upsample2D(x, 3) },
		func(i []int) []int { return []int{i[0], i[1], i[2] / 3, i[3] / 3} })
	for axis := range 3 {
		picks, to := []int{2, 0, 2, 1, 2}, []int{3, 4, 35}
		to[axis] = len(picks)
		moved(fmt.Sprint("ByIndices ", axis), []int{3, 4, 35}, to, false,
			func(x *G.Node) (*G.Node, error) { return G.ByIndices(x, variable(x.Graph(), dense(picks)), axis) },
			func(i []int) []int { i[axis] = picks[i[axis]]; return i })
	}
	for name, concat := range map[string]func(int, ...*G.Node) (*G.Node, error){"Concat": G.Concat, "ops.Concat": ops.Concat} {
		all = append(all, meaning{name: name, shapes: shapes([]int{2, 3, 2}, []int{2, 1, 2}),
			build: func(x ...*G.Node) (*G.Node, error) { return concat(1, x[0], x[1], x[0]) },
			loops: func(x ...nd) nd {
				return tabulate([]int{2, 7, 2}, func(i []int) float64 {
					return x[0].at(i...) + x[1].at(i[0], i[1]-3, i[2]) + x[0].at(i[0], i[1]-4, i[2])
				})
			}})
	}
	return all
}

func productMeanings() (all []meaning) {
	all = append(all, meaning{name: "five steps of a recurrence", shapes: shapes([]int{3, 3}, []int{3}),
		build: func(x ...*G.Node) (*G.Node, error) {
			state := x[1]
			for range 5 {
				state = must(G.Sin(must(G.Mul(x[0], state))))
			}
			return state, nil
		},
		loops: func(x ...nd) nd {
			state := x[1]
			for range 5 {
				state = tabulate([]int{3}, func(i []int) float64 { return math.Sin(dot(x[0].values[3*i[0]:][:3], state.values)) })
			}
			return state
		}})
	contracted := func(name string, a, b, aAxes, bAxes []int, ourGrad bool, build nodeFunc) {
		all = append(all, meaning{name, shapes(a, b), func(x ...*G.Node) (*G.Node, error) { return build(x[0], x[1]) },
			func(x ...nd) nd { return contract(x[0], x[1], aAxes, bAxes) }, ourGrad})
	}
	contracted("Mul", []int{3, 5}, []int{5, 2}, []int{1}, []int{0}, false, G.Mul)
	contracted("Mul", []int{3, 5}, []int{5}, []int{1}, []int{0}, false, G.Mul)
	contracted("Mul", []int{3}, []int{3, 5}, []int{0}, []int{0}, false, G.Mul)
	contracted("Mul", []int{5}, []int{5}, []int{0}, []int{0}, false, G.Mul)
	contracted("OuterProd", []int{3}, []int{3}, nil, nil, false, G.OuterProd)
	contracted("OuterProd", []int{3}, []int{5}, nil, nil, true, G.OuterProd)
	all = append(all, meaning{name: "OuterProd of itself", shapes: shapes([]int{4}),
		build: func(x ...*G.Node) (*G.Node, error) { return G.OuterProd(x[0], x[0]) }, loops: func(x ...nd) nd { return contract(x[0], x[0], nil, nil) }})
	for _, c := range [][4][]int{
		{{2, 3, 4}, {4, 5}, {2}, {0}}, {{2, 3, 4}, {4, 5, 2}, {2, 0}, {0, 2}}, {{3, 3, 3}, {3, 3, 3}, {0, 2}, {2, 1}},
		{{3, 3, 3}, {3, 3}, {1}, {1}}, {{2, 3}, {3, 2}, {0, 1}, {1, 0}}, {{2, 3}, {2}, {0}, {0}}, {{2}, {3, 2}, {0}, {1}},
	} {
		contracted(fmt.Sprint("Tensordot", c[2], c[3]), c[0], c[1], c[2], c[3], false,
			func(a, b *G.Node) (*G.Node, error) { return G.Tensordot(c[2], c[3], a, b) })
	}
	for form := range 4 {
		transA, transB, a, b := form&1 > 0, form&2 > 0, []int{2, 3, 4}, []int{2, 4, 5}
		stored := func(transposed bool, i ...int) []int {
			if transposed {
				return []int{i[0], i[2], i[1]}
			}
			return i
		}
		all = append(all, meaning{name: fmt.Sprint("BatchedMatMul ", transA, transB), shapes: shapes(stored(transA, a...), stored(transB, b...)),
			build: func(x ...*G.Node) (*G.Node, error) { return G.BatchedMatMul(x[0], x[1], transA, transB) },
			loops: func(x ...nd) nd {
				return tabulate([]int{2, 3, 5}, func(i []int) (sum float64) {
					for k := range 4 {
						sum += x[0].at(stored(transA, i[0], i[1], k)...) * x[1].at(stored(transB, i[0], k, i[2])...)
					}
					return sum
				})
			}})
	}
	return all
}

func windowMeanings() (all []meaning) {
	ones := []int{1, 1}
	for _, w := range []window{
		{[]int{3, 3}, ones, ones, ones}, {[]int{2, 2}, []int{0, 0}, []int{2, 2}, ones}, {ones, []int{0, 0}, []int{2, 3}, ones},
		{[]int{3, 2}, []int{2, 1}, []int{2, 1}, ones}, {[]int{2, 3}, []int{3, 0}, []int{3, 2}, []int{2, 2}},
		{[]int{5, 7}, ones, ones, ones}, {[]int{4, 5}, []int{0, 0}, []int{4, 5}, ones}, // as large as the image; in one place alone
	} {
		images, name := []int{2, 3, 5, 7}, fmt.Sprint(w)
		conv := func(x, f *G.Node) *G.Node { return must(G.Conv2d(x, f, w.kernel, w.pad, w.stride, w.dilation)) }
		filters := append([]int{2, 3}, w.kernel...)
		patches := func(x ...nd) nd {
			return tabulate([]int{2, w.positions(x[0], 0), w.positions(x[0], 1), 3, w.kernel[0], w.kernel[1]},
				func(i []int) float64 { return w.under(x[0], i[0], i[3], i[1], i[2], i[4], i[5]) })
		}
		all = append(all,
			meaning{name: "Conv2d" + name, shapes: shapes(images, filters), loops: w.convolve,
				build: func(x ...*G.Node) (*G.Node, error) { return conv(x[0], x[1]), nil }},
			meaning{name: "ops.Conv2d" + name, shapes: shapes(images, filters), loops: w.convolve,
				build: func(x ...*G.Node) (*G.Node, error) {
					return ops.Conv2d(x[0], x[1], w.kernel, w.pad, w.stride, w.dilation)
				}},
			meaning{name: "two of Conv2d" + name, shapes: shapes(images, filters, filters),
				build: func(x ...*G.Node) (*G.Node, error) { return G.Add(conv(x[0], x[1]), conv(x[0], x[2])) },
				loops: func(x ...nd) nd {
					return w.convolve(x[0], tabulate(filters, func(i []int) float64 { return x[1].at(i...) + x[2].at(i...) }))
				}},
			meaning{name: "Im2Col" + name, shapes: shapes(images), loops: patches,
				build: func(x ...*G.Node) (*G.Node, error) { return G.Im2Col(x[0], w.kernel, w.pad, w.stride, w.dilation) }},
			meaning{name: "ops.Im2Col" + name, shapes: shapes(images), loops: patches,
				build: func(x ...*G.Node) (*G.Node, error) { return ops.Im2Col(x[0], w.kernel, w.pad, w.stride, w.dilation) }})
		if w.dilation[0] == 1 {
			all = append(all,
				meaning{name: "MaxPool2D" + name, shapes: shapes(images), loops: func(x ...nd) nd { return w.pool(x[0], slices.Max) },
					build: func(x ...*G.Node) (*G.Node, error) { return G.MaxPool2D(x[0], w.kernel, w.pad, w.stride) }},
				meaning{name: "AveragePool2D" + name, shapes: shapes(images), loops: func(x ...nd) nd { return w.pool(x[0], average) },
					build: func(x ...*G.Node) (*G.Node, error) { return G.AveragePool2D(x[0], w.kernel, w.pad, w.stride) }})
		}
	}
	// These have several blocks of rows, of columns and of terms, and are shared among threads.
	for w, sizes := range map[*window][][]int{
		{[]int{3, 3}, []int{1, 0}, []int{2, 1}, ones}: {{2, 29, 13, 35}, {13, 29, 3, 3}},
		{[]int{2, 1}, ones, ones, []int{2, 1}}:        {{3, 2, 41, 67}, {3, 2, 2, 1}},
	} {
		all = append(all, meaning{name: "large Conv2d", shapes: sizes, loops: w.convolve,
			build: func(x ...*G.Node) (*G.Node, error) {
				return G.Conv2d(x[0], x[1], w.kernel, w.pad, w.stride, w.dilation)
			}})
	}
	line := window{[]int{1, 3}, []int{0, 1}, []int{1, 2}, ones}
	return append(all,
		meaning{name: "ops.Conv1d", shapes: shapes([]int{2, 2, 1, 7}, []int{3, 2, 1, 3}), loops: line.convolve,
			build: func(x ...*G.Node) (*G.Node, error) { return ops.Conv1d(x[0], x[1], 3, 1, 2, 1) }},
		meaning{name: "ops.AveragePool1D", shapes: shapes([]int{2, 2, 1, 7}), loops: func(x ...nd) nd { return line.pool(x[0], average) },
			build: func(x ...*G.Node) (*G.Node, error) { return ops.AveragePool1D(x[0], 3, 1, 2) }},
		meaning{name: "Conv1d", shapes: shapes([]int{2, 2, 1, 7}, []int{1, 2, 1, 3}), loops: line.convolve,
			build: func(x ...*G.Node) (*G.Node, error) { return G.Conv1d(x[0], x[1], 3, 1, 2, 1) }},
		meaning{name: "GlobalAveragePool2D", shapes: shapes([]int{2, 3, 4, 5}), loops: func(x ...nd) nd { return x[0].reduction(average, 2, 3) },
			build: func(x ...*G.Node) (*G.Node, error) { return G.GlobalAveragePool2D(x[0]) }, ourGrad: true})
}

func normMeanings() (all []meaning) {
	for _, shape := range [][]int{{5, 4}, {3, 4, 2, 5}, {2, 4, 9, 9}} {
		perChannel, others := []int{1, 4, 1, 1}[:len(shape)], []int{0, 2, 3}[:len(shape)-1]
		affine := func(normal nd, x []nd) nd {
			return tabulate(shape, func(i []int) float64 { return normal.at(i...)*x[1].values[i[1]] + x[2].values[i[1]] })
		}
		all = append(all,
			meaning{name: "BatchNorm", shapes: shapes(shape, perChannel, perChannel),
				build: func(x ...*G.Node) (*G.Node, error) {
					y, _, _, _, err := G.BatchNorm(x[0], x[1], x[2], 0.1, 1e-3)
					return y, err
				},
				loops: func(x ...nd) nd { return affine(x[0].within(standardised, others...), x) }},
			meaning{name: "GroupNorm", shapes: shapes(shape, perChannel, perChannel),
				build: func(x ...*G.Node) (*G.Node, error) { return G.GroupNorm(x[0], x[1], x[2], 2, 4, 1e-3) },
				loops: func(x ...nd) nd {
					groups := nd{[]int{2 * shape[0], len(x[0].values) / 2 / shape[0]}, x[0].values}
					return affine(nd{shape, groups.within(standardised, 1).values}, x)
				}})
	}
	return all
}
