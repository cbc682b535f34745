package graph

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/ops"
)

var probabilities = []float64{0.09003057317038046, 0.24472847105479764, 0.6652409557748218} // of the logits 1, 2 and 3

func TestALogarithmLeavesItsSoftmaxAlone(t *testing.T) {
	entropy, logs, slopes := 0.0, make([]float64, 3), make([]float64, 3)
	for i, p := range probabilities {
		logs[i], entropy = math.Log(p), entropy-p*math.Log(p)
	}
	for i, p := range probabilities {
		slopes[i] = -p * (logs[i] + entropy)
	}
	check := func(t *testing.T, softMax func(*G.Node, ...int) (*G.Node, error), prepare func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, f64(1, 2, 3))
		p := must(softMax(x))
		logP := must(G.Log(p))
		var read [2]G.Value
		G.Read(p, &read[0])
		G.Read(logP, &read[1])
		cost := must(G.Neg(must(G.Sum(must(G.HadamardProd(p, must(G.Log(p))))))))
		gradient := get(G.Grad(cost, x))[0]
		prepare(g)
		run(t, g)
		near(t, read[0], probabilities, 1e-12)
		near(t, read[1], logs, 1e-12)
		near(t, cost.Value(), []float64{entropy}, 1e-12)
		near(t, gradient.Value(), slopes, 1e-12)
	}
	check(t, G.SoftMax, func(g *G.ExprGraph, _ ...ops.Option) { ok(t, importer.OnHost(g)) })
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		check(t, G.SoftMax, rewrite)
		check(t, ops.SoftMax, rewrite)
	})
}

func TestASoftmaxThatOnlyALogarithmReadsHasItsValue(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		x := variable(g, f64(1, 2, 3))
		p := must(G.SoftMax(x))
		gradient := get(G.Grad(must(G.Sum(must(G.Log(p)))), x))[0]
		rewrite(g)
		runAgain(t, warmMachine(t, g))
		near(t, p.Value(), probabilities, 1e-12)
		near(t, gradient.Value(), []float64{1 - 3*probabilities[0], 1 - 3*probabilities[1], 1 - 3*probabilities[2]}, 1e-12)
	})
}

func TestTheLispMachineStillTrainsThroughALogarithmOfASoftmax(t *testing.T) {
	needLisp(t)
	g := G.NewGraph()
	x := variable(g, f64(1, 2, 3))
	must(G.Sum(must(G.Log(must(G.SoftMax(x))))))
	get(ops.Replace(g))
	ok(t, G.NewLispMachine(g).RunAll())
	near(t, get(x.Grad()), []float64{1 - 3*probabilities[0], 1 - 3*probabilities[1], 1 - 3*probabilities[2]}, 1e-12)
}

// behind returns the sum of y times 1, 2, 3 and so on, plus that of x², so that x has a gradient from elsewhere too.
func behind(y, x *G.Node) *G.Node {
	if !y.IsScalar() {
		y = must(G.Sum(must(G.HadamardProd(y, variable(x.Graph(), counting(y.Shape()...))))))
	}
	return must(G.Add(y, must(G.Sum(must(G.Square(x))))))
}

var repairs = map[string]struct {
	build func(x *G.Node) *G.Node
	plain func(x []float64) []float64
}{
	"LogSumExp": {
		func(x *G.Node) *G.Node { return must(G.LogSumExp(must(G.Tanh(x)), 0)) },
		func(x []float64) []float64 {
			return []float64{math.Log(math.Exp(math.Tanh(x[0])) + math.Exp(math.Tanh(x[1])) + math.Exp(math.Tanh(x[2])))}
		},
	},
	"Norm 1": {
		func(x *G.Node) *G.Node { return must(G.Norm(x, 0, 1)) },
		func(x []float64) []float64 { return []float64{math.Abs(x[0]) + math.Abs(x[1]) + math.Abs(x[2])} },
	},
	"Norm 3": {
		func(x *G.Node) *G.Node { return must(G.Norm(x, 0, 3)) },
		func(x []float64) []float64 {
			return []float64{math.Cbrt(math.Abs(x[0]*x[0]*x[0]) + math.Abs(x[1]*x[1]*x[1]) + math.Abs(x[2]*x[2]*x[2]))}
		},
	},
	"Norm 3, beside another reader of its powers": {
		func(x *G.Node) *G.Node {
			return must(G.Add(must(G.Norm(x, 0, 3)), must(G.Sum(must(G.Sin(must(G.Pow(x, G.NewConstant(3.0)))))))))
		},
		func(x []float64) []float64 {
			cubes := []float64{x[0] * x[0] * x[0], x[1] * x[1] * x[1], x[2] * x[2] * x[2]}
			return []float64{math.Cbrt(math.Abs(cubes[0])+math.Abs(cubes[1])+math.Abs(cubes[2])) + math.Sin(cubes[0]) + math.Sin(cubes[1]) + math.Sin(cubes[2])}
		},
	},
	"BinaryXent of a softmax": {
		func(x *G.Node) *G.Node {
			return must(G.BinaryXent(must(G.SoftMax(x)), variable(x.Graph(), f64(0, 1, 0))))
		},
		func(x []float64) []float64 {
			sum := math.Exp(x[0]) + math.Exp(x[1]) + math.Exp(x[2])
			return []float64{-math.Log(1 - math.Exp(x[0])/sum), math.Log(sum) - x[1], -math.Log(1 - math.Exp(x[2])/sum)}
		},
	},
	"the logarithm of a softmax's product": {
		func(x *G.Node) *G.Node {
			p := must(G.SoftMax(x))
			return must(G.Add(must(G.Log(must(G.HadamardProd(p, must(G.Exp(x)))))), p))
		},
		func(x []float64) (y []float64) {
			sum := math.Exp(x[0]) + math.Exp(x[1]) + math.Exp(x[2])
			for _, v := range x {
				y = append(y, 2*v-math.Log(sum)+math.Exp(v)/sum)
			}
			return y
		},
	},
	"a power of a softmax, whose gradient takes its logarithm": {
		func(x *G.Node) *G.Node { return must(G.Pow(must(G.SoftMax(x)), G.NewConstant(2.0))) },
		func(x []float64) (y []float64) {
			for _, v := range x {
				y = append(y, math.Pow(math.Exp(v)/(math.Exp(x[0])+math.Exp(x[1])+math.Exp(x[2])), 2))
			}
			return y
		},
	},
	"a focal loss, whose 1 - p a logarithm would recycle": {
		func(x *G.Node) *G.Node {
			p := must(G.Sigmoid(x))
			loss := must(G.BinaryXent(p, variable(x.Graph(), f64(1, 1, 1))))
			return must(G.HadamardProd(loss, must(G.Pow(must(G.Sub(G.NewConstant(1.0), p)), G.NewConstant(2.0)))))
		},
		func(x []float64) (y []float64) {
			for _, v := range x {
				y = append(y, math.Log1p(math.Exp(-v))*math.Pow(1+math.Exp(v), -2))
			}
			return y
		},
	},
	"a concatenation of parts 256 long": {
		func(x *G.Node) *G.Node {
			spread := func(n *G.Node, err error) *G.Node {
				return must(G.HadamardProd(variable(x.Graph(), allOnes(256)), must(G.Mean(must(n, err)))))
			}
			return must(G.Concat(0, spread(G.Sin(x)), spread(G.Cos(x))))
		},
		func(x []float64) []float64 {
			y := make([]float64, 512)
			for i := range 256 {
				y[i], y[256+i] = (math.Sin(x[0])+math.Sin(x[1])+math.Sin(x[2]))/3, (math.Cos(x[0])+math.Cos(x[1])+math.Cos(x[2]))/3
			}
			return y
		},
	},
}

func TestHelpersAreRepairedWithTheirGradients(t *testing.T) {
	at := []float64{0.5, -2, 1.25}
	for name, c := range repairs {
		cost := func(x []float64) (sum float64) {
			for i, y := range c.plain(x) {
				sum += float64(i+1) * y
			}
			return sum + x[0]*x[0] + x[1]*x[1] + x[2]*x[2]
		}
		slopes := make([]float64, len(at))
		for i := range at {
			above, below := append([]float64{}, at...), append([]float64{}, at...)
			above[i], below[i] = at[i]+1e-5, at[i]-1e-5
			slopes[i] = (cost(above) - cost(below)) / 2e-5
		}
		for way, differentiate := range differentiators {
			t.Run(name+", "+way, func(t *testing.T) {
				afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
					g := G.NewGraph()
					x := variable(g, f64(at...))
					y := c.build(x)
					gradient := get(differentiate(behind(y, x), x))[0]
					step := must(G.Neg(gradient))
					rewrite(g, ops.Keep(y))
					rewrite(g)
					run(t, g, G.BindDualValues(x))
					near(t, y.Value(), c.plain(at), 1e-12)
					near(t, get(x.Grad()), slopes, 1e-7)
					near(t, step.Value(), []float64{-slopes[0], -slopes[1], -slopes[2]}, 1e-7)
				})
			})
		}
	}
}

func TestBinaryXentOfASaturatedSoftmaxIsFinite(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		y := must(G.BinaryXent(must(G.SoftMax(variable(g, f64(0, 1000)))), variable(g, f64(0, 1))))
		rewrite(g)
		run(t, g)
		near(t, y.Value(), []float64{0, 0}, 0)
	})
}

func TestAGradientThatCannotBeRebuiltIsRefusedOnlyIfItIsWrong(t *testing.T) {
	build := func(helper func(*G.Node) (*G.Node, error)) (gradient *G.Node) {
		x := variable(G.NewGraph(), f64(3, 4))
		doubled := must(G.ApplyOp(doubling{must(G.Neg(x)).Op()}, x))
		return get(G.Grad(must(helper(doubled)), x))[0]
	}
	everyRewriteRefuses(t, build(func(x *G.Node) (*G.Node, error) { return G.LogSumExp(x, 0) }).Graph(), "ops.LogSumExp")
	everyRewriteRefuses(t, build(func(x *G.Node) (*G.Node, error) { return G.Norm(x, 0, 1) }).Graph(), "ops.Norm")
	gradient := build(func(x *G.Node) (*G.Node, error) { return G.Norm(x, 0, 2) })
	get(ops.Fuse(gradient.Graph()))
	run(t, gradient.Graph())
	near(t, gradient.Value(), []float64{1.2, 1.6}, 1e-12)
}

func TestConstantsThatPrintAlikeKeepTheirDtypes(t *testing.T) {
	afterEachRewrite(t, func(t *testing.T, rewrite func(*G.ExprGraph, ...ops.Option)) {
		g := G.NewGraph()
		narrow := must(G.HadamardProd(variable(g, dense([]float32{1, 2})), G.NewConstant(float32(0.1))))
		wide := must(G.HadamardProd(variable(g, f64(1, 2)), G.NewConstant(0.1)))
		rewrite(g)
		run(t, g)
		same(t, narrow.Value(), dense([]float32{0.1, 0.2}))
		same(t, wide.Value(), f64(0.1, 0.2))
	})
}

func TestAStockSolverChangesOnlyItsWeightsGradient(t *testing.T) {
	for way, differentiate := range differentiators {
		t.Run(way, func(t *testing.T) {
			for range 2 {
				g := G.NewGraph()
				scalar, left, right := variable(g, G.NewF64(1)), variable(g, f64(1, 2)), variable(g, f64(3, 4))
				weights := G.Nodes{scalar, left, right}
				get(differentiate(must(G.Add(must(G.Sum(must(G.Square(must(G.Add(left, right)))))), scalar)), weights...))
				if way == "G.Grad" {
					get(ops.Fuse(g))
				}
				rerun := machine(t, g)
				for range 2 {
					ok(t, rerun())
					ok(t, G.NewVanillaSolver(G.WithLearnRate(0.125)).Step(G.NodesToValueGrads(weights)))
				}
				equal(t, scalar.Value(), 0.75)
				equal(t, left.Value(), -0.5, -0.25)
				equal(t, right.Value(), 1.5, 1.75)
			}
		})
	}
}

// TestOurGraphsSurviveAStockGraphThatZeroesTheSharedOne runs in a process of its own, where that harms no other test.
func TestOurGraphsSurviveAStockGraphThatZeroesTheSharedOne(t *testing.T) {
	if needLisp(t); rerunsCold(t) {
		return
	}
	slopeOfSquare := func() *G.Node {
		x := variable(G.NewGraph(), dense([]float32{3}))
		gradient := get(G.Grad(must(G.Sum(must(G.Square(x)))), x))[0]
		get(ops.Fuse(x.Graph()))
		return gradient
	}
	earlier, g := slopeOfSquare(), G.NewGraph()
	w := G.NewScalar(g, tensor.Float32, G.WithName("w"), G.WithValue(float32(1)))
	get(G.Grad(must(G.Add(w, G.NewConstant(float32(2)))), w))
	run(t, g)
	ok(t, G.NewVanillaSolver().Step([]G.ValueGrad{w}))
	run(t, earlier.Graph())
	equal(t, earlier.Value(), 6)
	later := slopeOfSquare()
	run(t, later.Graph())
	equal(t, later.Value(), 6)
}
