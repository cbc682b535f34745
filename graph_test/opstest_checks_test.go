package graph

import (
	"math"
	"path/filepath"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
	"github.com/gorgems/gorgems/ops/opstest"
)

// inEvaluation is a user's op that adds 1 unless it trains.
type inEvaluation struct {
	doubling
	adds *float64
}

func (op inEvaluation) SetTraining(trains bool) error {
	if *op.adds = 1; trains {
		*op.adds = 0
	}
	return nil
}

func (op inEvaluation) Do(in ...G.Value) (G.Value, error) {
	return tensor.Add(get(op.doubling.Do(in...)), *op.adds)
}

func TestBothModesAreChecked(t *testing.T) {
	twice := around(G.Float64, func(x *G.Node) *G.Node { return must(G.Add(x, x)) })
	moody := around(G.Float64, func(x *G.Node) *G.Node {
		return must(G.ApplyOp(inEvaluation{doubling{must(G.Neg(x)).Op()}, new(float64)}, x))
	})
	checked(t, func(t testing.TB) { opstest.Alike(t, moody, twice) }).failsWith("in evaluation mode")
	checked(t, func(t testing.TB) { opstest.Alike(t, moody, twice, opstest.Training()) }).passesWith()
}

// byHand and byLayers are one block of a transformer. The first has the fault that it is given.
func byHand(epsilon float32) opstest.Model {
	return func(g *G.ExprGraph) (G.Nodes, error) {
		x, w, scale := drawn(g, G.Float32, "x", 8, 6), drawn(g, G.Float32, "w", 6, 6), drawn(g, G.Float32, "scale", 1, 6)
		h := must(G.Mul(x, w))
		root := must(G.Sqrt(must(G.Add(must(G.Mean(must(G.Square(h)), 1)), G.NewConstant(epsilon)))))
		h = must(G.BroadcastHadamardProd(must(G.BroadcastHadamardDiv(h, root, nil, []byte{1})), scale, nil, []byte{0}))
		y := must(G.Add(x, must(G.HadamardProd(h, must(G.Sigmoid(h))))))
		_, err := G.Grad(must(G.Mean(must(G.Square(y)))), w, scale)
		return G.Nodes{y}, err
	}
}

func byLayers(activate func(*G.Node) (*G.Node, error)) opstest.Model {
	return func(g *G.ExprGraph) (G.Nodes, error) {
		random := func(name string, shape ...int) *G.Node {
			return G.NewTensor(g, G.Float32, len(shape), G.WithShape(shape...), G.WithName(name), G.WithInit(G.Gaussian(0, 1)))
		}
		x, w, scale := random("x", 2, 4, 6), random("w", 6, 6), random("scale", 6)
		y := must(ops.Add(x, must(activate(must(ops.RMSNorm(must(ops.Linear(x, w, nil)), scale, ops.Epsilon(1e-5)))))))
		_, err := ops.Grad(must(ops.Mean(must(G.Square(y)))), w, scale)
		return G.Nodes{y}, err
	}
}

func TestAlikeNamesWhereTwoBuildersPart(t *testing.T) {
	detached := func(x *G.Node) (*G.Node, error) { return ops.Mul(x, must(ops.Detach(must(G.Sigmoid(x))))) }
	everywhere(t, func(t *testing.T, d device) {
		alike := func(model, reference opstest.Model, opts ...opstest.Option) *outcome {
			return checked(t, func(t testing.TB) { opstest.Alike(t, model, reference, append(opts, d.tested())...) })
		}
		turned := opstest.Transposed("w")
		alike(byLayers(ops.SiLU), byHand(1e-5), turned, opstest.Steps(3, adam)).passesWith()
		alike(byLayers(ops.SiLU), byHand(1e-2), turned).failsWith("in output 0", "the model has ", "rms_norm of float32 (2, 4, 6)")
		alike(byLayers(ops.HardSwish), byHand(1e-5), turned).failsWith("hard_swish of float32 (2, 4, 6)")
		alike(byLayers(ops.SiLU), byHand(1e-5)).failsWith("linear of float32 (2, 4, 6) and float32 (6, 6)")
		alike(byLayers(detached), byHand(1e-5), turned).failsWith(`in the gradient of "`, "no node of the reference agrees with the gradient of")
	})
}

func TestOnGPUNamesTheFirstOpThatTheDeviceGetsWrong(t *testing.T) {
	model := around(G.Float32, func(x *G.Node) *G.Node { return must(G.Tanh(x)) })
	onDevices(t, func(t *testing.T, d device) {
		checked(t, func(t testing.TB) { opstest.OnGPU(t, model, d.tested(), opstest.Steps(3, adam)) }).passesWith()
		rounds := opstest.With(ops.Precision(ops.MixedBF16)) // which the CPU ignores
		checked(t, func(t testing.TB) { opstest.OnGPU(t, model, d.tested(), rounds) }).failsWith(
			"the GPU differs from the CPU", "matmul of float32 (8, 4) and float32 (4, 6)", "the GPU has ", "the CPU has ")
		checked(t, func(t testing.TB) { opstest.OnGPU(t, model, d.tested(), opstest.With(d.on())) }).failsWith("use opstest.On")
	})
}

func TestInModeNamesWhatLosesItsDigits(t *testing.T) {
	// The features of a row are nearly equal, and their differences are all that counts.
	var offset opstest.Model = func(g *G.ExprGraph) (G.Nodes, error) {
		x := must(G.Add(drawn(g, G.Float32, "x", 64, 64), G.NewConstant(float32(300))))
		h := must(G.Mul(x, G.NodeFromAny(g, tensor.I(G.Float32, 64, 64, 0), G.WithName("w"))))
		return G.Nodes{must(G.Tanh(must(ops.LayerNorm(h, nil, nil))))}, nil
	}
	onDevices(t, func(t *testing.T, d device) {
		opstest.InMode(t, byHand(1e-5), ops.MixedBF16, d.tested(), opstest.Steps(2, adam))
		checked(t, func(t testing.TB) { opstest.InMode(t, offset, ops.MixedBF16, d.tested()) }).failsWith(
			"the math mode differs from float32 in output 0", "layer_norm of float32 (64, 64)")
	})
}

// shortChanged is a user's op whose gradient is right but for one element.
type shortChanged struct {
	doubling
	factors *tensor.Dense
}

func (op shortChanged) SymDiff(_ G.Nodes, _, grad *G.Node) (G.Nodes, error) {
	n, err := G.HadamardProd(grad, G.NodeFromAny(grad.Graph(), op.factors, G.WithName("factors")))
	return G.Nodes{n}, err
}

func (op shortChanged) String() string { return "short_changed" }

func TestGradientsNamesAWrongOne(t *testing.T) {
	with := func(last float64) opstest.Model {
		factors := get(tensor.Mul(tensor.Ones(G.Float64, 8, 6), 2.0)).(*tensor.Dense)
		factors.Float64s()[47] = last
		return around(G.Float64, func(x *G.Node) *G.Node {
			x = named("inner", must(G.Tanh(x)))
			return must(G.Sin(must(G.ApplyOp(shortChanged{doubling{must(G.Neg(x)).Op()}, factors}, x))))
		})
	}
	everywhere(t, func(t *testing.T, d device) {
		checked(t, func(t testing.TB) { opstest.Gradients(t, with(2), d.tested()) }).passesWith()
		checked(t, func(t testing.TB) { opstest.Gradients(t, with(2.01), d.tested()) }).failsWith(
			`the gradient of "w1" differs from finite differences`, `the gradient of "inner"`, "short_changed of float64 (8, 6)", "and they give")
	})
	stocks := around(G.Float32, func(x *G.Node) *G.Node { return must(G.Log2(must(G.Exp(x)))) })
	checked(t, func(t testing.TB) { opstest.Gradients(t, stocks) }).passesWith()
	checked(t, func(t testing.TB) { opstest.Gradients(t, stocks, opstest.With(ops.Skip("log2"))) }).failsWith("log2 of float32 (8, 6)")
}

func TestGradientsAllowsForAKink(t *testing.T) {
	opstest.Gradients(t, func(g *G.ExprGraph) (G.Nodes, error) {
		x := variable(g, f64(0, 0, -1, 2))
		return G.Nodes{slope(must(G.Rectify(x)), x)}, nil
	})
}

func TestStepsFindAFaultThatTheFirstRunHides(t *testing.T) {
	wrong := planted(t, "flat_cos", 1.21875, func(x ops.Expr) ops.Expr { return ops.Call("cos", x.Mul(ops.Const(2))) })
	model := func(g *G.ExprGraph) (G.Nodes, error) {
		w := G.NewVector(g, G.Float64, G.WithShape(3), G.WithName("w"), G.WithInit(G.Zeroes()))
		cost := must(G.Sum(must(G.Add(wrong(w), w))))
		_, err := G.Grad(cost, w)
		return G.Nodes{cost}, err
	}
	everywhere(t, func(t *testing.T, d device) {
		checked(t, func(t testing.TB) { opstest.Equivalent(t, model, d.tested()) }).passesWith()
		checked(t, func(t testing.TB) { opstest.Equivalent(t, model, d.tested(), opstest.Steps(3, adam)) }).failsWith("in step 2", "flat_cos")
	})
}

func TestStepsCompareTheUpdates(t *testing.T) {
	model := around(G.Float32, func(x *G.Node) *G.Node { return must(G.Tanh(x)) })
	everywhere(t, func(t *testing.T, d device) {
		steps := func(newSolver func(G.Nodes) G.Solver) *outcome {
			return checked(t, func(t testing.TB) { opstest.Equivalent(t, model, d.tested(), opstest.Steps(5, newSolver)) })
		}
		steps(func(G.Nodes) G.Solver { return G.NewVanillaSolver(G.WithL2Reg(0.1)) }).passesWith()
		steps(func(G.Nodes) G.Solver { return G.NewMomentum() }).passesWith()
		steps(func(G.Nodes) G.Solver { return G.NewRMSPropSolver() }).passesWith()
		steps(func(G.Nodes) G.Solver { return G.NewAdaGradSolver() }).passesWith()
		steps(func(w G.Nodes) G.Solver {
			return ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(0.01), ops.Group(w[:1], ops.WeightDecay(5)))
		}).passesWith()
		steps(func(G.Nodes) G.Solver { return G.NewAdamW() }).passesWith("a known correction of stock, AdamW")
		steps(func(G.Nodes) G.Solver { return G.NewMomentum(G.WithL2Reg(0.1)) }).passesWith("Momentum's L1 and L2")
		momentum := 0.5
		steps(func(G.Nodes) G.Solver {
			momentum += 0.01
			return G.NewMomentum(G.WithMomentum(momentum), G.WithLearnRate(0.1))
		}).failsWith("in step 2", `the fused solver differs from the stock solver in the update of "w1"`)
	})
}

func TestSavedNamesWhatDiffersFromTheFile(t *testing.T) {
	x, w := uniform(1, -1, 1, 2, 3), uniform(2, -1, 1, 2, 3)
	product := get(tensor.Mul(x, w)).(*tensor.Dense)
	saved := func(tensors map[string]*tensor.Dense, opts ...opstest.Option) *outcome {
		path := filepath.Join(t.TempDir(), "model.safetensors")
		ok(t, checkpoint.Write(path, tensors, nil))
		return checked(t, func(t testing.TB) {
			opstest.Saved(t, func(g *G.ExprGraph) (G.Nodes, error) {
				x, w := G.NewMatrix(g, G.Float32, G.WithShape(2, 3), G.WithName("x")), drawn(g, G.Float32, "w", 2, 3)
				y := named("y", must(ops.Dropout(named("product", must(ops.Mul(x, w))), 0.5)))
				_, err := ops.Grad(must(ops.Sum(y)), w)
				return G.Nodes{y}, err
			}, path, opts...)
		})
	}
	type file = map[string]*tensor.Dense
	saved(file{"x": x, "w": w, "y": product, "product": product, "w.grad": x}).passesWith()
	saved(file{"x": x, "w": w, "output.0": product, "spare": x}).passesWith(`"spare"`)
	saved(file{"x": x, "w": w, "y": product, "w.grad": w}).failsWith(`the gradient of "w", which comes back through "product", mul of`)
	saved(file{"x": x, "y": product, "product": product}).failsWith(`the first to differ is "product"`, `the file has no value for "w"`)
	saved(file{"x": x, "w": w, "y": product}, opstest.Training()).failsWith("in training mode", "dropout")
	saved(file{"x": x, "w": w}).failsWith(`no tensor for output 0`)
	saved(file{"w": w, "y": product}).failsWith(`the variable "x" has no value`)
	saved(file{"x": x, "w": w, "y": counting(3, 2)}).failsWith(`"y": it is float64 (3, 2)`)
	saved(file{"x": counting(3, 2), "y": product}).failsWith(`"x"`)
}

func TestWhatARunChangesIsCompared(t *testing.T) {
	normed := func(momentum float64) opstest.Model {
		return func(g *G.ExprGraph) (G.Nodes, error) {
			mean, variance := drawn(g, G.Float64, "mean", 2), G.NodeFromAny(g, f64(1, 2), G.WithName("variance"))
			return G.Nodes{must(ops.BatchNorm(drawn(g, G.Float64, "x", 4, 2), mean, variance, nil, nil, ops.Momentum(momentum)))}, nil
		}
	}
	var stores opstest.Model = func(g *G.ExprGraph) (G.Nodes, error) {
		x, count := drawn(g, G.Float64, "x", 3), drawn(g, G.Float64, "count", 3)
		G.Set(count, must(G.Add(count, G.NewConstant(1.0))))
		G.Read(x, new(G.Value))
		return G.Nodes{must(ops.DivInPlace(drawn(g, G.Float64, "y", 3), x))}, nil
	}
	everywhere(t, func(t *testing.T, d device) {
		checked(t, func(t testing.TB) { opstest.Equivalent(t, normed(0.1), d.tested()) }).passesWith("no built-in op")
		checked(t, func(t testing.TB) { opstest.Equivalent(t, stores, d.tested()) }).passesWith("no built-in op")
		checked(t, func(t testing.TB) { opstest.Alike(t, normed(0.1), normed(0.2), d.tested()) }).failsWith(`in training mode`, `"mean" after the run`)
	})
}

// Each pre-activation is 0 but for rounding errors, which differ between the two ways to add.
func TestAnOperandNextToAKinkIsAllowedFor(t *testing.T) {
	adding := func(sum func(a, b, c *G.Node) *G.Node) opstest.Model {
		return func(g *G.ExprGraph) (G.Nodes, error) {
			a, b := drawn(g, G.Float64, "a", 200), drawn(g, G.Float64, "b", 200)
			c := G.NodeFromAny(g, get(tensor.Neg(get(tensor.Add(a.Value(), b.Value())))), G.WithName("c"))
			cost := must(G.Sum(must(G.Add(must(G.Rectify(sum(a, b, c))), b))))
			_, err := G.Grad(cost, a)
			return G.Nodes{cost}, err
		}
	}
	left := adding(func(a, b, c *G.Node) *G.Node { return must(G.Add(must(G.Add(a, b)), c)) })
	right := adding(func(a, b, c *G.Node) *G.Node {
		return must(G.Add(must(G.Add(must(G.Div(must(G.Mul(a, G.NewConstant(3.0))), G.NewConstant(3.0))), b)), c))
	})
	checked(t, func(t testing.TB) { opstest.Alike(t, left, right) }).passesWith(`rounding errors: the gradient of "a"`)
	checked(t, func(t testing.TB) { opstest.Alike(t, left, right, opstest.Tolerance(0)) }).failsWith("the model differs")
}

func TestAWholeNumberIsNoKink(t *testing.T) {
	with := func(round func(*G.Node) (*G.Node, error), offset float64) opstest.Model {
		return func(g *G.ExprGraph) (G.Nodes, error) {
			return G.Nodes{must(round(must(G.Add(G.NodeFromAny(g, f64(1, 2, 3), G.WithName("x")), G.NewConstant(offset)))))}, nil
		}
	}
	checked(t, func(t testing.TB) { opstest.Alike(t, with(G.Ceil, 0.5), with(G.Floor, 0)) }).failsWith("ceil of")
}

func TestAToleranceOfZeroAllowsNoNoise(t *testing.T) {
	zero := func(sign float64) opstest.Model {
		return func(g *G.ExprGraph) (G.Nodes, error) {
			return G.Nodes{must(G.HadamardProd(G.NodeFromAny(g, f64(1, 2), G.WithName("x")), G.NewConstant(math.Copysign(0, sign))))}, nil
		}
	}
	checked(t, func(t testing.TB) { opstest.Alike(t, zero(1), zero(-1)) }).passesWith()
	checked(t, func(t testing.TB) { opstest.Alike(t, zero(1), zero(-1), opstest.Tolerance(0)) }).failsWith("the reference has -0")
}

func TestAResultOfNothingButNaNsIsLogged(t *testing.T) {
	model := around(G.Float64, func(x *G.Node) *G.Node { return must(G.Sqrt(x)) })
	checked(t, func(t testing.TB) { opstest.Equivalent(t, model) }).passesWith("output 0 is NaN in every element")
}
