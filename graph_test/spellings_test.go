package graph

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// This file has layers as users write them out.

// spelling builds one on a sheet. found is the pattern that it is, or "" for something that only looks like one.
type spelling struct {
	name, found string
	build       func(s *sheet) *G.Node
}

// sheet is a probe whose variables depend on their order alone.
type sheet struct {
	*probe
	dt   tensor.Dtype
	seed uint64
}

func (s *sheet) values(wanted bool, lo, hi float64, shape ...int) *G.Node {
	s.seed++
	return s.variable(get(ops.Convert(uniform(s.seed, lo, hi, shape...), s.dt)), wanted)
}

func (s *sheet) weight(shape ...int) *G.Node { return s.values(true, -1, 1, shape...) }

func (s *sheet) number(f float64) *G.Node {
	if s.dt == tensor.Float32 {
		return G.NewConstant(float32(f))
	}
	return G.NewConstant(f)
}

// triangle has one number up to the diagonal, and another above it.
func (s *sheet) triangle(seen, hidden float64, shape ...int) *G.Node {
	t, side := uniform(0, 0, 0, shape...), shape[len(shape)-1]
	for i := range t.Float64s() {
		if t.Float64s()[i] = seen; i%side > i/side%side {
			t.Float64s()[i] = hidden
		}
	}
	return s.variable(get(ops.Convert(t, s.dt)), false)
}

func defined(body ops.Expr, operands ...*G.Node) *G.Node {
	return must(get(ops.Define("own", body)).Apply(operands...))
}

func reshaped(x *G.Node, shape ...int) *G.Node { return must(G.Reshape(x, shape)) }

// kept gives a reduction over the last axis that axis back.
func kept(reduce func(*G.Node, ...int) (*G.Node, error), x *G.Node) *G.Node {
	shape := x.Shape().Clone()
	shape[len(shape)-1] = 1
	return reshaped(must(reduce(x, len(shape)-1)), shape...)
}

var (
	arg0, arg1, arg2, arg3, arg4 = ops.Arg(0), ops.Arg(1), ops.Arg(2), ops.Arg(3), ops.Arg(4)
	firstAxis, secondAxis        = []byte{0}, []byte{1}
)

func centred(x *G.Node) *G.Node { return must(G.BroadcastSub(x, must(G.Mean(x, 1)), nil, secondAxis)) }

func (s *sheet) deviation(d *G.Node) *G.Node {
	return must(G.Sqrt(must(G.Add(must(G.Mean(must(G.Square(d)), 1)), s.number(1e-2)))))
}

func (s *sheet) affine(x *G.Node) *G.Node {
	x = must(G.BroadcastHadamardProd(x, s.weight(1, x.Shape()[1]), nil, firstAxis))
	return must(G.BroadcastAdd(x, s.weight(1, x.Shape()[1]), nil, firstAxis))
}

func (s *sheet) layerNorm(x *G.Node) *G.Node {
	return s.affine(must(G.BroadcastHadamardDiv(centred(x), s.deviation(centred(x)), nil, secondAxis)))
}

var normSpellings = []spelling{
	{"a quotient", "layer_norm", func(s *sheet) *G.Node { return s.layerNorm(s.weight(5, 12)) }},
	{"one row", "layer_norm", func(s *sheet) *G.Node {
		x := s.weight(1, 12)
		d := must(ops.Sub(x, kept(G.Mean, x)))
		return must(G.Add(must(ops.Div(d, reshaped(s.deviation(d), 1, 1))), s.weight(1, 12)))
	}},
	{"beside a residual", "layer_norm", func(s *sheet) *G.Node {
		x := reshaped(must(G.Add(s.weight(60), s.weight(60))), 5, 12)
		return must(G.Add(x, s.layerNorm(x)))
	}},
	{"an inverse root of sums, and a trained epsilon", "layer_norm", func(s *sheet) *G.Node {
		x := s.weight(2, 3, 12)
		d := must(G.BroadcastSub(x, must(G.Mul(kept(G.Sum, x), s.number(1.0/12))), nil, []byte{2}))
		variance := must(G.Div(kept(G.Sum, must(G.HadamardProd(d, d))), s.number(12)))
		scale := must(G.InverseSqrt(must(G.Add(s.values(true, 0.1, 0.2), variance))))
		return must(G.BroadcastHadamardProd(must(ops.Mul(s.weight(12), d)), scale, nil, []byte{2}))
	}},
	{"the mean of the squares less the square of the mean", "layer_norm", func(s *sheet) *G.Node {
		x := s.weight(5, 12)
		mean := kept(G.Mean, x)
		variance := must(G.Sub(kept(G.Mean, must(G.Pow(x, s.number(2)))), must(G.Square(mean))))
		return must(ops.Mul(must(ops.Sub(x, mean)), must(G.Pow(must(G.Add(variance, s.number(1e-2))), s.number(-0.5)))))
	}},
	{"defined, with more steps after it", "layer_norm", func(s *sheet) *G.Node {
		x := s.weight(2, 3, 12)
		mean := kept(G.Mean, x)
		variance := kept(G.Mean, defined(ops.Call("square", arg0.Sub(arg1)), x, mean))
		normal := arg0.Sub(arg1).Div(ops.Call("sqrt", arg2.Add(ops.Const(1e-2))))
		return defined(ops.Call("tanh", normal.Mul(arg3.Add(ops.Const(1))).Add(arg4)), x, mean, variance, s.weight(12), s.weight(12))
	}},
	{"RMS", "rms_norm", func(s *sheet) *G.Node {
		x := must(G.HadamardProd(s.weight(5, 12), s.weight(5, 12)))
		return s.affine(must(G.BroadcastHadamardDiv(x, s.deviation(x), nil, secondAxis)))
	}},
	{"RMS, defined, of a transpose", "rms_norm", func(s *sheet) *G.Node {
		x := must(G.Transpose(s.weight(12, 5)))
		return defined(arg0.Mul(ops.Call("inverse_sqrt", arg1)).Mul(arg2), x, kept(G.Mean, must(G.Square(x))), s.weight(12))
	}},
	{"a weight for each element", "layer_norm", func(s *sheet) *G.Node {
		d := centred(s.weight(5, 5))
		return must(G.HadamardProd(must(G.BroadcastHadamardDiv(d, s.deviation(d), nil, secondAxis)), s.weight(5, 5)))
	}},
	{"the means of the columns", "rms_norm", func(s *sheet) *G.Node {
		x := s.weight(5, 5)
		d := must(ops.Sub(x, must(G.Mean(x, 1))))
		return must(G.BroadcastHadamardDiv(d, s.deviation(d), nil, secondAxis))
	}},
	{"the deviations of the columns", "", func(s *sheet) *G.Node {
		d := centred(s.weight(5, 5))
		return must(ops.Div(d, s.deviation(d)))
	}},
	{"the deviation of another", "", func(s *sheet) *G.Node {
		return must(G.BroadcastHadamardDiv(centred(s.weight(5, 12)), s.deviation(centred(s.weight(5, 12))), nil, secondAxis))
	}},
	{"an unbiased variance", "", func(s *sheet) *G.Node {
		d := centred(s.weight(5, 12))
		return must(ops.Div(d, must(G.Sqrt(must(G.Div(kept(G.Sum, must(G.Square(d))), s.number(11)))))))
	}},
	{"epsilon after the root", "", func(s *sheet) *G.Node {
		d := centred(s.weight(5, 12))
		return must(G.BroadcastHadamardDiv(d, must(G.Add(s.deviation(d), s.number(0.1))), nil, secondAxis))
	}},
	{"a deviation that is used again", "", func(s *sheet) *G.Node {
		d := centred(s.weight(5, 12))
		return must(G.BroadcastAdd(must(G.BroadcastHadamardDiv(d, s.deviation(d), nil, secondAxis)), s.deviation(d), nil, secondAxis))
	}},
}

const batchOfHeads, headCount, headSize = 2, 3, 8

// heads are of (batch × heads, tokens, size).
func (s *sheet) heads(tokens int) *G.Node {
	split := reshaped(s.weight(batchOfHeads*tokens, headCount*headSize), batchOfHeads, tokens, headCount, headSize)
	return reshaped(must(G.Transpose(split, 0, 2, 1, 3)), batchOfHeads*headCount, tokens, headSize)
}

func (s *sheet) products(tokens int) *G.Node {
	return must(G.BatchedMatMul(s.heads(tokens), s.heads(tokens), false, true))
}

func (s *sheet) mixed(probabilities *G.Node) *G.Node {
	tokens := probabilities.Shape()[1]
	merged := reshaped(must(G.BatchedMatMul(probabilities, s.heads(tokens))), batchOfHeads, headCount, tokens, headSize)
	return reshaped(must(G.Transpose(merged, 0, 2, 1, 3)), batchOfHeads*tokens, headCount*headSize)
}

func causalSpelling(tokens int, gain, hidden float64) func(*sheet) *G.Node {
	return func(s *sheet) *G.Node {
		scores := must(G.BroadcastAdd(must(G.Mul(s.products(tokens), s.number(gain))), s.triangle(0, hidden, 1, tokens, tokens), nil, firstAxis))
		return s.mixed(must(G.SoftMax(scores)))
	}
}

func selectedSpelling(tokens int) func(*sheet) *G.Node {
	return func(s *sheet) *G.Node {
		masked := ops.Where(ops.Call("gt", arg1, ops.Const(0)), arg0.Mul(ops.Const(0.3)), ops.Const(-1e9))
		return s.mixed(must(G.SoftMax(defined(masked, s.products(tokens), s.triangle(1, 0, tokens, tokens)))))
	}
}

func softmaxByHand(x *G.Node) *G.Node {
	powers := must(G.Exp(must(ops.Sub(x, kept(G.Max, x)))))
	return must(ops.Div(powers, kept(G.Sum, powers)))
}

var attentionSpellings = []spelling{
	{"an added mask", "attention", causalSpelling(5, 0.3, -1e9)},
	{"a long causal mask", "attention", causalSpelling(260, 0.3, math.Inf(-1))},
	{"a long mask that hides little", "attention", causalSpelling(260, 0.3, -2)},
	{"a selection", "attention", selectedSpelling(5)},
	{"a long selection", "attention", selectedSpelling(260)},
	{"a row that is all replaced", "attention", func(s *sheet) *G.Node {
		return s.mixed(must(G.SoftMax(defined(ops.Where(arg1, ops.Const(-1e9), arg0), s.products(5), s.triangle(1, 1, 5, 5)))))
	}},
	{"a product with the mask", "attention", func(s *sheet) *G.Node {
		seen := s.triangle(1, 0, 5, 5)
		hidden := must(G.Mul(must(ops.Sub(ops.Scalar(s.graph, 1), seen)), s.number(1e4)))
		return s.mixed(must(G.SoftMax(must(ops.Sub(must(ops.Mul(s.products(5), seen)), hidden)))))
	}},
	{"trained factors and biases", "attention", func(s *sheet) *G.Node {
		scores := must(ops.Mul(must(ops.Add(reshaped(s.products(5), 2, 3, 5, 5), s.weight(3, 5, 5))), s.weight(2, 1, 1, 5)))
		return s.mixed(reshaped(must(G.SoftMax(must(G.Div(scores, s.values(true, 1, 2))))), 6, 5, 5))
	}},
	{"scaled queries, transposed keys and a softmax by hand", "attention", func(s *sheet) *G.Node {
		q := must(G.Div(s.heads(5), must(G.Sqrt(s.graph.Constant(s.number(8).Value())))))
		return s.mixed(softmaxByHand(must(G.BatchedMatMul(q, must(G.Transpose(s.heads(5), 0, 2, 1))))))
	}},
	{"a softmax of a matrix, and dropout", "attention", func(s *sheet) *G.Node {
		return s.mixed(must(G.Dropout(reshaped(must(G.SoftMax(reshaped(s.products(5), 30, 5), 1)), 6, 5, 5), 0)))
	}},
	{"one head with other values", "attention", func(s *sheet) *G.Node {
		return must(G.Mul(must(G.SoftMax(must(G.Mul(s.weight(4, 8), must(G.Transpose(s.weight(7, 8))))))), s.weight(7, 3)))
	}},
	{"grouped queries", "attention", func(s *sheet) *G.Node {
		scores := must(ops.MatMul(s.weight(2, 2, 3, 5, 8), must(ops.Permute(s.weight(2, 2, 1, 7, 8), 0, 1, 2, 4, 3))))
		return must(ops.MatMul(must(ops.SoftMax(scores, 4)), s.weight(2, 2, 1, 7, 8)))
	}},
	{"a softmax over the queries", "", func(s *sheet) *G.Node { return s.mixed(must(G.SoftMax(s.products(5), 1))) }},
	{"transposed probabilities", "", func(s *sheet) *G.Node { return s.mixed(must(G.Transpose(must(G.SoftMax(s.products(5))), 0, 2, 1))) }},
	{"squared scores", "", func(s *sheet) *G.Node {
		scores := s.products(5)
		return s.mixed(must(G.SoftMax(must(G.HadamardProd(scores, scores)))))
	}},
	{"scores that mask themselves", "", func(s *sheet) *G.Node {
		return s.mixed(must(G.SoftMax(defined(arg0.Add(ops.Call("tanh", arg0)), s.products(5)))))
	}},
	{"probabilities that are used again", "", func(s *sheet) *G.Node {
		probabilities := must(G.SoftMax(s.products(5)))
		return must(G.Add(s.mixed(probabilities), must(G.Sum(must(G.Square(probabilities))))))
	}},
}

func (s *sheet) labels() *G.Node { return s.values(false, 0, 1, 5, 7) }

func (s *sheet) indices() *G.Node { return s.variable(dense([]int{3, 7, 8, 8, 34}), false) }

var lossSpellings = []spelling{
	{"a mean of sums", "cross_entropy", func(s *sheet) *G.Node {
		return must(G.Neg(must(G.Mean(must(G.Sum(must(G.HadamardProd(s.labels(), must(G.LogSoftMax(s.weight(5, 7))))), 1))))))
	}},
	{"a mean of all, of a logarithm", "cross_entropy", func(s *sheet) *G.Node {
		return must(G.Mean(must(G.Neg(must(G.HadamardProd(must(G.Log(must(G.SoftMax(s.weight(5, 7))))), s.labels()))))))
	}},
	{"by hand, with trained labels", "cross_entropy", func(s *sheet) *G.Node {
		return must(G.Sum(must(G.HadamardProd(must(G.Log(softmaxByHand(s.weight(5, 7)))), s.weight(5, 7))), 1))
	}},
	{"less a log-sum-exp", "cross_entropy", func(s *sheet) *G.Node {
		x := s.weight(5, 7)
		return must(G.Sum(defined(arg0.Sub(arg1).Mul(arg2), x, reshaped(must(ops.LogSumExp(x, 1)), 5, 1), s.labels())))
	}},
	{"shifted", "cross_entropy", func(s *sheet) *G.Node {
		x := s.weight(5, 7)
		shifted := must(ops.Sub(x, kept(G.Max, x)))
		return must(G.Sum(must(G.HadamardProd(must(ops.Sub(shifted, must(G.Log(kept(G.Sum, must(G.Exp(shifted))))))), s.labels()))))
	}},
	{"labels that are compared", "cross_entropy", func(s *sheet) *G.Node {
		classes, labels := s.variable(dense([]int{0, 1, 2}), false), s.variable(dense([]int{2, 0}, 2, 1), false)
		return must(G.Sum(defined(ops.Call("eq", arg1, arg2).Mul(ops.Call("log", arg0)), must(G.SoftMax(s.weight(2, 3))), classes, labels)))
	}},
	{"picked", "cross_entropy", func(s *sheet) *G.Node {
		return must(G.ByIndices(reshaped(must(G.LogSoftMax(s.weight(5, 7))), 35), s.indices(), 0))
	}},
	{"picked before the logarithm", "cross_entropy", func(s *sheet) *G.Node {
		return must(G.Log(must(G.ByIndices(reshaped(must(G.SoftMax(s.weight(5, 7))), 35), s.indices(), 0))))
	}},
	{"a floor under the probabilities", "", func(s *sheet) *G.Node {
		return must(G.Sum(must(G.HadamardProd(must(G.Log(must(G.Add(must(G.SoftMax(s.weight(5, 7))), s.number(0.1))))), s.labels()))))
	}},
	{"classes along the first axis", "", func(s *sheet) *G.Node {
		return must(G.Sum(must(G.HadamardProd(s.labels(), must(G.LogSoftMax(s.weight(5, 7), 0)))), 1))
	}},
	{"a sum over the batch", "", func(s *sheet) *G.Node {
		return must(G.Sum(must(G.HadamardProd(s.labels(), must(G.LogSoftMax(s.weight(5, 7))))), 0))
	}},
	{"an entropy", "", func(s *sheet) *G.Node {
		logs := must(G.LogSoftMax(s.weight(5, 7)))
		return must(G.Sum(must(G.HadamardProd(must(G.Exp(logs)), logs))))
	}},
}
