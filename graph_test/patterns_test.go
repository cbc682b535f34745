package graph

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/ops"
)

var (
	patternNames = []string{"attention", "layer_norm", "rms_norm", "cross_entropy"}
	asWritten    = ops.Skip(patternNames...)
)

func patternsIn(r ops.Report) (found []string) {
	for _, c := range r.Swapped {
		if name := strings.TrimPrefix(c.Reason, "now "); slices.Contains(patternNames, name) {
			found = append(found, name)
		}
	}
	return found
}

func (c spelling) on(dt tensor.Dtype) (*sheet, *G.Node) {
	s := &sheet{probe: newProbe(), dt: dt}
	result := c.build(s)
	s.weigh(result, uniform(0, -1, 1, result.Shape()...))
	return s, result
}

// outcome runs the graph, and returns a result and all gradients.
func (s *sheet) outcome(t *testing.T, result *G.Node) [][]float64 {
	run(t, s.graph)
	all := [][]float64{floats(result.Value())}
	for _, w := range s.wanted {
		all = append(all, floats(derivative(w)))
	}
	return all
}

// rewritten differentiates a spelling with G.Grad, and then checks what a rewrite finds.
func (c spelling) rewritten(t *testing.T, dt tensor.Dtype, rewrite rewriter, opts ...ops.Option) [][]float64 {
	s, result := c.on(dt)
	get(G.Grad(s.cost, s.wanted...))
	if found := strings.Join(patternsIn(get(rewrite(s.graph, append(opts, ops.Keep(result))...))), " "); found != c.found {
		t.Errorf("found %q, want %q", found, c.found)
	}
	return s.outcome(t, result)
}

func agree(t *testing.T, got, want [][]float64, tolerance float64) {
	t.Helper()
	for i := range want {
		if err := mismatch(got[i], want[i], tolerance); err != nil || math.IsNaN(want[i][0]) {
			t.Errorf("value %d: %v", i, err)
		}
	}
}

func TestLayersThatAreWrittenOutAreFound(t *testing.T) {
	for _, c := range slices.Concat(normSpellings, attentionSpellings, lossSpellings) {
		t.Run(c.name, func(t *testing.T) {
			want := spelling{c.name, "", c.build}.rewritten(t, tensor.Float64, ops.Fuse, asWritten)
			fused := c.rewritten(t, tensor.Float64, ops.Fuse)
			agree(t, fused, want, 1e-11)
			agree(t, c.rewritten(t, tensor.Float64, ops.Replace), fused, 0)

			s, result := c.on(tensor.Float64)
			get(ops.Grad(s.cost, s.wanted...))
			get(ops.Fuse(s.graph, ops.Keep(result)))
			agree(t, s.outcome(t, result), want, 1e-11)

			s, result = c.on(tensor.Float64)
			get(ops.Fuse(s.graph, ops.Keep(result)))
			get(G.Grad(s.cost, s.wanted...))
			get(ops.Fuse(s.graph, ops.Keep(result)))
			agree(t, s.outcome(t, result), want, 1e-11)

			withAndWithoutRoutines(t, func(t *testing.T, d device) {
				agree(t, c.rewritten(t, tensor.Float32, ops.Fuse, d.on()), want, 3e-5)
				if c.found == "attention" && d.Device != nil {
					agree(t, c.rewritten(t, tensor.Float32, ops.Fuse, d.on(), ops.Precision(ops.MixedBF16)), want, 4e-2)
				}
			})
		})
	}
}

// The mask is a variable, so each run must see whether it is still causal, and whether it outweighs the scores.
func TestAMaskIsTakenForCausalOnlyWhileItIs(t *testing.T) {
	const tokens = 260
	changes := map[string]func(mask, queries []float64){
		"as it was":             func(_, _ []float64) {},
		"a key that is shown":   func(mask, _ []float64) { mask[tokens-1] = 0 },
		"a key that is hidden":  func(mask, _ []float64) { mask[5*tokens+1] = -1e4 },
		"a score that is large": func(_, queries []float64) { queries[0] = 1e6 },
		"a query with no key":   func(mask, _ []float64) { copy(mask, slices.Repeat([]float64{math.Inf(-1)}, tokens)) },
	}
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		c := spelling{build: causalSpelling(tokens, 1, -1e4)}
		for name, change := range changes {
			var outcomes [2][][]float64
			for i, skip := range []ops.Option{ops.Skip(), asWritten} {
				s, result := c.on(tensor.Float64)
				get(G.Grad(s.cost, s.wanted...))
				get(ops.Fuse(s.graph, d.on(), skip, ops.Keep(result)))
				rerun := machine(t, s.graph)
				ok(t, rerun())
				at := slices.IndexFunc(s.graph.AllNodes(), func(n *G.Node) bool { return n.IsVar() && n.Shape().Eq(tensor.Shape{1, tokens, tokens}) })
				change(s.graph.AllNodes()[at].Value().Data().([]float64), s.wanted[0].Value().Data().([]float64))
				ok(t, rerun())
				outcomes[i] = [][]float64{floats(result.Value())}
			}
			if err := mismatch(outcomes[0][0], outcomes[1][0], 1e-9); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestAScoreThatIsNotSelectedMayBeInfinite(t *testing.T) {
	withAndWithoutRoutines(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		q, v := variable(g, uniform(1, 1, 2, 1, 3, 2)), variable(g, dense([]float64{1, 2, 3, 4, 5, 6}, 1, 3, 2))
		k := variable(g, dense([]float64{1, 1, 1, 1, math.Inf(1), 1}, 1, 3, 2))
		shown := variable(g, dense(slices.Repeat([]bool{true, true, false}, 3), 1, 3, 3))
		scores := defined(ops.Where(arg0, arg1, ops.Const(-1e9)), shown, must(G.BatchedMatMul(q, k, false, true)))
		y := must(G.BatchedMatMul(must(G.SoftMax(scores)), v))
		if report := get(ops.Fuse(g, d.on())); !slices.Contains(patternsIn(report), "attention") {
			t.Fatal(report)
		}
		run(t, g)
		near(t, y.Value(), []float64{2, 3, 2, 3, 2, 3}, 1e-12)
	})
}

func TestASubgraphFromBeforeStillRuns(t *testing.T) {
	for _, c := range slices.Concat(normSpellings, attentionSpellings, lossSpellings) {
		s, result := c.on(tensor.Float64)
		forward := s.graph.SubgraphRoots(result)
		get(G.Grad(s.cost, s.wanted...))
		get(ops.Fuse(s.graph, ops.Keep(result)))
		want := s.outcome(t, result)[0]
		run(t, forward)
		equal(t, result.Value(), want...)
	}
}

func TestAValueThatIsKeptLeavesItsLayerAsWritten(t *testing.T) {
	s := &sheet{probe: newProbe(), dt: tensor.Float64}
	probabilities := must(G.SoftMax(s.products(5)))
	s.mixed(probabilities)
	if found := patternsIn(get(ops.Fuse(s.graph, ops.Keep(probabilities)))); found != nil {
		t.Fatalf("found %v", found)
	}
}

func TestAValueInsideALayerCanBeKeptLater(t *testing.T) {
	s := &sheet{probe: newProbe(), dt: tensor.Float64}
	probabilities := must(G.SoftMax(s.products(5)))
	get(ops.Grad(must(G.Sum(s.mixed(probabilities))), s.wanted...))
	get(ops.Fuse(s.graph, ops.Keep(probabilities)))
	run(t, s.graph)
	near(t, get(tensor.Sum(probabilities.Value().(tensor.Tensor), 2)), slices.Repeat([]float64{1}, 30), 1e-12)
}

func TestAScaleThatChangesIsAnError(t *testing.T) {
	s, scale := &sheet{probe: newProbe(), dt: tensor.Float64}, G.NewF64(0.5)
	s.mixed(must(G.SoftMax(must(G.Mul(s.products(5), G.NewConstant(scale))))))
	get(ops.Fuse(s.graph))
	run(t, s.graph)
	*scale = 2
	if err := tryRun(s.graph); err == nil || !strings.Contains(err.Error(), `ops.Skip("attention")`) {
		t.Fatalf("got %v", err)
	}
}

func TestDropoutInAttentionFollowsTheMachine(t *testing.T) {
	result := func(rate float64, opts ...G.VMOpt) []float64 {
		s := &sheet{probe: newProbe(), dt: tensor.Float64}
		y := s.mixed(must(G.Dropout(must(G.SoftMax(s.products(5))), rate)))
		if found := patternsIn(get(ops.Fuse(s.graph, ops.Seed(1)))); len(found) != 1 {
			t.Fatalf("found %v", found)
		}
		run(t, s.graph, opts...)
		return floats(y.Value())
	}
	equal(t, f64(result(0.5, G.EvalMode())...), result(0)...)
	if slices.Equal(result(0.5), result(0)) {
		t.Fatal("nothing was dropped in training")
	}
}

func TestATransformerThatIsWrittenOutHasNoScoresInMemory(t *testing.T) {
	c := workloads.Transformer{Batch: 2, Tokens: 512, Width: 32, Heads: 4, Layers: 2, Vocabulary: 16}
	w := get(workloads.New(c))
	if found := patternsIn(get(ops.Fuse(w.Graph))); len(found) != 3*c.Layers+2 {
		t.Fatalf("found %v", found)
	}
	for _, buffer := range get(vm.Schedule(w.Graph, get(private.Sorted(w.Graph)))).Slots {
		if buffer >= 4*c.Batch*c.Heads*c.Tokens*c.Tokens {
			t.Fatalf("a buffer has %d bytes", buffer)
		}
	}
}

func TestGradLeavesNoRootThatIsNotAGradientOfAVariable(t *testing.T) {
	s := &sheet{probe: newProbe(), dt: tensor.Float32}
	x := must(G.Tanh(s.weight(2, 3, 4, 4)))
	masked := must(G.HadamardProd(must(G.Rectify(x)), must(G.Gt(x, s.number(0.5), true))))
	cost := must(G.Sum(must(G.HadamardProd(masked, must(G.Sign(x))))))
	gradients := get(ops.Grad(cost, s.wanted...))
	for _, root := range s.graph.Roots() {
		if root != cost && root != gradients[0] && private.IsGradient(root) {
			t.Errorf("%v is a root", root)
		}
	}
}
