package graph

import (
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

func slightlyOff(x ops.Expr) ops.Expr { return ops.Call("cos", x.Mul(ops.Const(1.00001))) }

func TestEquivalentNamesAWrongRule(t *testing.T) {
	wrong := planted(t, "quick_cos", 1.03125, slightlyOff)
	everywhere(t, func(t *testing.T, d device) {
		checked(t, func(t testing.TB) { opstest.Equivalent(t, around(G.Float64, wrong), d.tested()) }).failsWith(
			"replaced differs from stock in output 0", "mul (now quick_cos) of float64 (8, 6)", "replaced has ", ", stock has ", "none of the known corrections")
	})
}

func TestACorrectionDoesNotHideAFault(t *testing.T) {
	wrong := planted(t, "quicker_cos", 1.09375, slightlyOff)
	log2 := func(x *G.Node) *G.Node { return must(G.Log2(must(G.Exp(x)))) }
	logSumExp := func(x *G.Node) *G.Node { return must(G.Add(x, must(G.LogSumExp(must(G.Ravel(x)), 0)))) }
	dropout := func(x *G.Node) *G.Node { return must(G.Dropout(x, 0.3)) }
	for _, corrected := range []func(*G.Node) *G.Node{log2, logSumExp, dropout} {
		before := around(G.Float64, func(x *G.Node) *G.Node { return corrected(wrong(x)) })
		checked(t, func(t testing.TB) { opstest.Equivalent(t, before) }).failsWith("quicker_cos", "none of the known corrections")
		after := around(G.Float64, func(x *G.Node) *G.Node { return wrong(corrected(x)) })
		checked(t, func(t testing.TB) { opstest.Equivalent(t, after) }).failsWith("quicker_cos", "none of the known corrections")
	}
}

func TestABiasBeforeABatchNormIsNoise(t *testing.T) {
	for _, dt := range []tensor.Dtype{G.Float64, G.Float32} {
		model := func(g *G.ExprGraph) (G.Nodes, error) {
			x, bias := drawn(g, dt, "x", 64, 3, 8, 8), drawn(g, dt, "bias", 1, 3, 1, 1)
			y, scale, shift, _, err := G.BatchNorm(must(G.BroadcastAdd(x, bias, nil, []byte{0, 2, 3})), drawn(g, dt, "scale", 1, 3, 1, 1), drawn(g, dt, "shift", 1, 3, 1, 1), 0.1, 1e-5)
			cost := must(G.Mean(must(G.Ravel(must(G.Tanh(must(y, err)))))))
			_, err = G.Grad(cost, bias, scale, shift)
			return G.Nodes{cost}, err
		}
		everywhere(t, func(t *testing.T, d device) {
			checked(t, func(t testing.TB) { opstest.Equivalent(t, model, d.tested(), opstest.Steps(3, adam)) }).passesWith("the gradient of BatchNorm in evaluation mode")
			opstest.Gradients(t, model, d.tested())
		})
	}
}

func TestASmallGradientIsNotTakenForNoise(t *testing.T) {
	wrong := planted(t, "cos_in_a_corner", 1.15625, slightlyOff)
	checked(t, func(t testing.TB) {
		opstest.Equivalent(t, around(G.Float64, func(x *G.Node) *G.Node {
			faint := drawn(x.Graph(), G.Float64, "faint", 8, 6)
			return must(G.Add(x, must(G.HadamardProd(wrong(faint), G.NewConstant(1e-14)))))
		}))
	}).passesWith()
	checked(t, func(t testing.TB) {
		opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
			x, w := drawn(g, G.Float64, "x", 5), drawn(g, G.Float64, "w", 5)
			cost := must(G.Sum(must(G.Add(x, must(G.HadamardProd(must(G.HadamardProd(wrong(x), w)), G.NewConstant(1e-14)))))))
			_, err := G.Grad(cost, x, w)
			return G.Nodes{cost}, err
		})
	}).failsWith(`in the gradient of "w"`, "cos_in_a_corner")
}

func TestEachCorrectionIsToldFromAFault(t *testing.T) {
	inf, two, none := math.Inf(1), tensor.Shape{2, 2}, []int{0, 0}
	unary := func(f func(*G.Node) (*G.Node, error)) func(*G.Node) *G.Node {
		return func(x *G.Node) *G.Node { return must(f(x)) }
	}
	other := func(x *G.Node, values ...float64) *G.Node { return variable(x.Graph(), f64(values...)) }
	for _, c := range []struct {
		name, op string
		x        *tensor.Dense
		build    func(x *G.Node) *G.Node
		trains   bool
	}{
		{"SoftMax of rows that are far apart", "softmax", dense([]float64{1000, 1001, 0, 1}, 2, 2), func(x *G.Node) *G.Node { return must(G.SoftMax(x)) }, true},
		{"the gradient of Dropout", "dropout", counting(4, 5), func(x *G.Node) *G.Node { return must(G.Dropout(x, 0.2)) }, true},
		{"Max along a middle axis", "reduce_max", counting(2, 2, 3, 2), func(x *G.Node) *G.Node { return must(G.Max(x, 2)) }, false},
		{"Sum along a middle axis", "sum", uniform(1, -1e-9, 1e-9, 2, 2, 3, 2), func(x *G.Node) *G.Node { return must(G.Sum(x, 2)) }, false},
		{"the gradient of ByIndices", "by_indices", counting(2, 3), func(x *G.Node) *G.Node { return must(G.ByIndices(x, variable(x.Graph(), dense([]int{2, 0})), 1)) }, true},
		{"an op on a view", "slice", counting(1, 3, 1), func(x *G.Node) *G.Node { return must(G.Slice(x, G.S(0), G.S(1), G.S(0))) }, false},
		{"AveragePool2D", "average_pool", counting(1, 2, 4, 8), func(x *G.Node) *G.Node { return must(G.AveragePool2D(x, tensor.Shape{2, 3}, []int{1, 1}, []int{2, 2})) }, false},
		{"the gradient of AveragePool2D", "average_pool", counting(1, 1, 2, 4), func(x *G.Node) *G.Node { return must(G.AveragePool2D(x, two, none, []int{2, 2})) }, true},
		{"the gradient of Log2", "log2", f64(1, 4), unary(G.Log2), true},
		{"the gradient of InverseSqrt", "inverse_sqrt", f64(2, 4), unary(G.InverseSqrt), true},
		{"the gradient of OuterProd", "matmul", f64(1, 2), func(x *G.Node) *G.Node { return must(G.OuterProd(x, other(x, 3, 5))) }, true},
		{"a tensor divided by zero", "div", f64(-1, 1), func(x *G.Node) *G.Node { return must(G.HadamardDiv(x, other(x, 0, 1))) }, false},
		{"the overflow of sqrt", "hypot", f64(1e200, 3), func(x *G.Node) *G.Node {
			return must(G.Sqrt(must(G.Add(must(G.Square(x)), must(G.Square(other(x, 1, 4)))))))
		}, false},
		{"Sigmoid far from 0", "sigmoid", f64(19.5, 1), func(x *G.Node) *G.Node { return must(G.Sigmoid(x)) }, false},
		{"Rectify of an infinity", "rectify", f64(-inf, 1), unary(G.Rectify), false},
		{"MaxBetween of a NaN", "max", f64(1, 2), func(x *G.Node) *G.Node { return must(G.MaxBetween(x, other(x, math.NaN(), 0))) }, false},
		{"the gradient of 0⁰", "pow", f64(0, 2), func(x *G.Node) *G.Node { return must(G.Pow(x, other(x, 0, 2))) }, true},
		{"BinaryXent at 0 and 1", "binary_xent", f64(0, 0.5), func(x *G.Node) *G.Node { return must(G.BinaryXent(x, other(x, 0, 1))) }, false},
		{"LogSumExp", "log_sum_exp", f64(1, 2, 3), func(x *G.Node) *G.Node { return must(G.LogSumExp(x, 0)) }, true},
		{"Norm with an odd p", "norm", dense([]float64{-1, 2, 3, -4}, 2, 2), func(x *G.Node) *G.Node { return must(G.Norm(x, 1, 3)) }, true},
		{"its gradient at 0", "", dense([]float64{0, 0, 3, -4}, 2, 2), func(x *G.Node) *G.Node { return must(G.Norm(x, 1, 2)) }, true},
		{"a Concat of parts 256 wide", "concat", uniform(1, -1, 1, 2, 256), func(x *G.Node) *G.Node { return must(G.Concat(1, must(G.Sin(x)), must(G.Cos(x)))) }, true},
		{"memory that another has overwritten", "", f64(1, 2, 3, 4), func(x *G.Node) *G.Node {
			return must(G.Add(must(G.Reshape(x, two)), G.NewConstant(100.0)))
		}, false},
		{"an op that stock cannot run", "max", uniform(1, 1, 1), func(x *G.Node) *G.Node { return must(G.MaxBetween(x, variable(x.Graph(), uniform(1, 2, 2)))) }, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if G.CUDA && (strings.Contains(c.name, "overwritten") || strings.Contains(c.name, "view")) {
				t.Skip("skipped: stock's machine cannot run in this build")
			}
			var model opstest.Model = func(g *G.ExprGraph) (G.Nodes, error) {
				x := variable(g, c.x)
				y := c.build(x)
				if c.trains {
					slope(y, x)
				}
				return G.Nodes{y}, nil
			}
			checked(t, func(t testing.TB) { opstest.Equivalent(t, model) }).passesWith("a known correction of stock", c.name, c.op)
			checked(t, func(t testing.TB) { opstest.Equivalent(t, model, opstest.Strict()) }).failsWith(c.name)
		})
	}
}

func TestAWrongGradientBesideAProductIsNotTakenForOuterProds(t *testing.T) {
	const exponent = 3.3125 // from which only the gradient subtracts
	ok(t, ops.Register(ops.Const(exponent).Sub(ops.Arg(0)), get(ops.Define("wrong_exponent", ops.Const(exponent).Add(ops.Arg(0))))))
	model := around(G.Float64, func(x *G.Node) *G.Node {
		x = must(G.Exp(x))
		return must(G.Add(must(G.Pow(x, G.NewConstant(exponent))), must(G.Mul(x, drawn(x.Graph(), G.Float64, "beside", 6, 6)))))
	})
	checked(t, func(t testing.TB) { opstest.Equivalent(t, model, opstest.With(ops.Skip("pow"))) }).failsWith(
		`in the gradient of "w1"`, "pow of", "none of the known corrections")
}

func TestAnOpThatIsSkippedIsNotCorrected(t *testing.T) {
	checked(t, func(t testing.TB) {
		opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
			return G.Nodes{must(G.HadamardDiv(variable(g, f64(-1, 1)), variable(g, f64(0, 1))))}, nil
		}, opstest.With(ops.Skip("div")))
	}).passesWith()
}

func TestAWrongGradientInsideAPatternIsCorrected(t *testing.T) {
	rms := around(G.Float32, func(x *G.Node) *G.Node {
		squares := must(G.Add(must(G.Mean(must(G.Square(x)), 1)), G.NewConstant(float32(1e-5))))
		return must(G.BroadcastHadamardProd(x, must(G.InverseSqrt(squares)), nil, []byte{1}))
	})
	checked(t, func(t testing.TB) { opstest.Equivalent(t, rms) }).passesWith("the gradient of InverseSqrt")
}

func TestRandomOpsDrawTheSameOnBothSides(t *testing.T) {
	for name, between := range map[string]func(*G.Node) *G.Node{
		"G.Dropout":   func(x *G.Node) *G.Node { return must(G.Dropout(must(G.Rectify(x)), 0.3)) },
		"ops.Dropout": func(x *G.Node) *G.Node { return must(ops.Dropout(must(G.Dropout(x, 0.5)), 0.3)) },
		"noise":       func(x *G.Node) *G.Node { return must(G.Add(x, G.GaussianRandomNode(x.Graph(), G.Float64, 0, 1, 8, 6))) },
		"attention": func(x *G.Node) *G.Node {
			return must(G.Mul(must(G.Dropout(must(G.SoftMax(must(G.Mul(x, must(G.Transpose(must(G.Sin(x)))))))), 0.3)), x))
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, d device) {
				model := around(G.Float64, between)
				opstest.Equivalent(t, model, d.tested(), opstest.Steps(2, adam))
				opstest.Gradients(t, model, d.tested())
			})
		})
	}
	ours := around(G.Float64, func(x *G.Node) *G.Node { return must(ops.Dropout(x, 0.3)) })
	stock := func(p float64) opstest.Model {
		return around(G.Float64, func(x *G.Node) *G.Node { return must(G.Dropout(x, p)) })
	}
	checked(t, func(t testing.TB) { opstest.Alike(t, ours, stock(0.3)) }).passesWith()
	checked(t, func(t testing.TB) { opstest.Alike(t, ours, stock(0.4)) }).failsWith("in training mode", "dropout of float64 (8, 6)", "it is random")
	checked(t, func(t testing.TB) { opstest.Equivalent(t, stock(0.3), opstest.With(ops.Skip("dropout"))) }).failsWith("dropout stays built in")
}
