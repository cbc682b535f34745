package graph

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// composer builds a graph of any of the built-in ops, on tensors of any shape, dtype and layout. The same seed gives the
// same graph.
type composer struct {
	*rand.Rand
	g        *G.ExprGraph
	dt       tensor.Dtype
	nodes, x G.Nodes
	// Each variable is moved by this much along its direction.
	by         float64
	directions [][]float64
}

func (c *composer) size() int { return []int{2, 2, 3, 3, 4, 5, 8, 17, 40}[c.IntN(9)] }

func (c *composer) variable(shape ...int) *G.Node {
	values, direction := floats(uniform(c.Uint64(), -1, 1, shape...)), floats(uniform(c.Uint64(), -1, 1, shape...))
	for i := range values {
		values[i] += c.by * direction[i]
	}
	n := variable(c.g, asTensor(nd{shape, values}, c.dt, c.IntN(3) == 0))
	c.x, c.directions = append(c.x, n), append(c.directions, direction)
	return n
}

// like returns an earlier node of a's shape, or a new variable.
func (c *composer) like(a *G.Node) *G.Node {
	for _, i := range c.Perm(len(c.nodes)) {
		if n := c.nodes[i]; n != a && slices.Equal(n.Shape(), a.Shape()) {
			return n
		}
	}
	return c.variable(a.Shape()...)
}

// ofRank merges axes of a, or adds one, until it has that many.
func (c *composer) ofRank(a *G.Node, rank int) *G.Node {
	for a.Dims() > rank {
		shape, at := a.Shape().Clone(), c.IntN(a.Dims()-1)
		shape[at+1] *= shape[at]
		a = must(G.Reshape(a, slices.Delete(shape, at, at+1)))
	}
	for a.Dims() < rank {
		lifted := must(G.Reshape(a, append(tensor.Shape{1}, a.Shape()...)))
		a = must(ops.Concat(0, lifted, must(G.Sin(lifted))))
	}
	return a
}

func (c *composer) axis(a *G.Node) int { return c.IntN(a.Dims()) }

func (c *composer) window(a *G.Node) (_ *G.Node, kernel, pad, stride []int) {
	a = c.ofRank(a, 4)
	for axis := range 2 {
		kernel = append(kernel, 1+c.IntN(min(3, a.Shape()[2+axis])))
		pad, stride = append(pad, c.IntN(kernel[axis]/2+1)), append(stride, 1+c.IntN(2))
	}
	return a, kernel, pad, stride
}

// spread takes away from a what a reduction along one axis gives.
func spread(reduction func(*G.Node, ...int) (*G.Node, error)) func(*composer, *G.Node) (*G.Node, error) {
	return func(c *composer, a *G.Node) (*G.Node, error) {
		axis, shape := c.axis(a), a.Shape().Clone()
		shape[axis] = 1
		return G.BroadcastSub(a, must(G.Reshape(must(reduction(must(G.Tanh(a)), axis)), shape)), nil, []byte{byte(axis)})
	}
}

var anyMoves = []func(c *composer, a *G.Node) (*G.Node, error){
	func(c *composer, a *G.Node) (*G.Node, error) { return G.Add(a, c.like(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.HadamardProd(must(G.Sigmoid(a)), c.like(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.HadamardDiv(c.like(a), positive(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.MaxBetween(a, c.variable(a.Shape()...)) },
	func(_ *composer, a *G.Node) (*G.Node, error) { return G.Log2(positive(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) {
		return G.Rectify(must(G.Add(a, c.variable(a.Shape()...))))
	},
	spread(G.Mean), spread(G.Sum),
	func(c *composer, a *G.Node) (*G.Node, error) {
		return spread(G.Max)(c, must(G.Add(a, c.variable(a.Shape()...))))
	},
	spread(func(a *G.Node, axes ...int) (*G.Node, error) { return ops.LogSumExp(a, axes[0]) }),
	func(c *composer, a *G.Node) (*G.Node, error) { return ops.SoftMax(a, c.axis(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) { return ops.LogSoftMax(a, c.axis(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) { return ops.Sparsemax(a, c.axis(a)) },
	func(_ *composer, a *G.Node) (*G.Node, error) { return ops.Dropout(a, 0.25) },
	func(c *composer, a *G.Node) (*G.Node, error) {
		return G.Add(a, ops.UniformRandomNode(c.g, c.dt, 0, 1, a.Shape()...))
	},
	func(c *composer, a *G.Node) (*G.Node, error) { return c.ofRank(a, 2+c.IntN(3)), nil },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.Transpose(a, c.Perm(a.Dims())...) },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.Transpose(a, c.Perm(a.Dims())...) },
	func(c *composer, a *G.Node) (*G.Node, error) { return G.Concat(c.axis(a), a, c.like(a)) },
	func(c *composer, a *G.Node) (*G.Node, error) {
		ranges := make([]tensor.Slice, 1+c.axis(a))
		if size := a.Shape()[len(ranges)-1]; size > 2 {
			ranges[len(ranges)-1] = G.S(c.IntN(size-2), size, 1+c.IntN(2))
		}
		return ops.Slice(a, ranges...)
	},
	func(c *composer, a *G.Node) (*G.Node, error) { // as the gates of an LSTM
		axis := c.axis(a)
		if size := a.Shape()[axis]; size%2 > 0 || size < 4 {
			return a, nil
		}
		halves := get(ops.Unconcat(a, axis, 2))
		return G.HadamardProd(must(G.Tanh(halves[0])), halves[1])
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		axis, picks := c.axis(a), make([]int, 2+c.IntN(4))
		for i := range picks {
			picks[i] = c.IntN(a.Shape()[axis])
		}
		return G.ByIndices(a, variable(c.g, dense(picks)), axis)
	},
	func(c *composer, a *G.Node) (*G.Node, error) { // as a recurrent model, with weights that all steps share
		a = c.ofRank(a, 2)
		width := c.size()
		a, w, bias := must(G.Mul(a, c.variable(a.Shape()[1], width))), c.variable(width, width), c.variable(1, width)
		for range c.IntN(6) {
			a = must(G.BroadcastAdd(must(G.Mul(must(G.Sigmoid(must(G.Tanh(a)))), w)), bias, nil, []byte{0}))
		}
		return G.Tanh(a)
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		a = c.ofRank(a, 3)
		flip := a.Shape()[1] > a.Shape()[2]
		return G.Tanh(must(G.BatchedMatMul(a, c.like(a), flip, !flip)))
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		axis := c.axis(a)
		return G.Tanh(must(G.Tensordot([]int{axis}, []int{1}, a, c.variable(c.size(), a.Shape()[axis]))))
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		a, kernel, pad, stride := c.window(a)
		return G.Tanh(must(ops.Conv2d(a, c.variable(c.size(), a.Shape()[1], kernel[0], kernel[1]), kernel, pad, stride, []int{1, 1})))
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		a, kernel, pad, stride := c.window(a)
		return G.MaxPool2D(must(G.Add(a, c.variable(a.Shape()...))), kernel, pad, stride)
	},
	func(c *composer, a *G.Node) (*G.Node, error) {
		a, kernel, pad, stride := c.window(a)
		return G.AveragePool2D(a, kernel, pad, stride)
	},
	func(c *composer, a *G.Node) (*G.Node, error) { return G.Upsample2D(c.ofRank(a, 4), 2) },
	func(c *composer, a *G.Node) (*G.Node, error) {
		a = c.ofRank(a, 4)
		y, _, _, _, err := G.BatchNorm(a, c.variable(a.Shape()...), c.variable(1, a.Shape()[1], 1, 1), 0.1, 0.5)
		return y, err
	},
}

// compose returns the cost and then the gradients, once the machine is warm.
func compose(t *testing.T, seed uint64, by float64, rewrite rewriter, d device) (c *composer, results [][]float64) {
	const mostElements = 20000
	c = &composer{Rand: rand.New(rand.NewPCG(seed, 0)), g: G.NewGraph(), dt: []tensor.Dtype{tensor.Float64, tensor.Float32}[seed%2], by: by}
	c.nodes = G.Nodes{c.variable([]int{c.size(), c.size(), 2 + c.IntN(5), 2 + c.IntN(5)}[:2+c.IntN(3)]...)}
	cost := ops.Scalar(c.g, get(ops.Convert(f64(0), c.dt)).Get(0))
	for moves := 1 + c.IntN(10); moves > 0; moves-- {
		from := c.nodes[len(c.nodes)-1-c.IntN(min(2, len(c.nodes)))]
		n := must(anyMoves[c.IntN(len(anyMoves))](c, from))
		if n.Shape().TotalSize() < mostElements && slices.Min(n.Shape()) > 1 { // Gorgonia is loose about sizes of 1
			c.nodes = append(c.nodes, n)
		}
	}
	read := map[*G.Node]bool{}
	for _, n := range c.g.AllNodes() {
		for children := c.g.From(n.ID()); children.Next(); {
			read[children.Node().(*G.Node)] = true
		}
	}
	for _, n := range c.g.AllNodes() {
		if !read[n] && n != cost && n.Dtype() == c.dt && n.Dims() > 0 {
			cost = must(G.Add(cost, must(G.Mean(must(G.Sin(must(ops.UnsafeView(n, -1))))))))
		}
	}
	gradients := get(ops.Grad(cost, c.x...))
	if report := get(rewrite(c.g, d.on(), ops.Seed(seed))); len(report.Left) > 0 {
		t.Fatal(report)
	}
	warmMachine(t, c.g)
	for _, n := range append(G.Nodes{cost}, gradients...) {
		results = append(results, floats(n.Value()))
	}
	return c, results
}

var graphCount = flag.Uint64("graphs", 150, "how many random graphs of all ops to try")

func TestRandomGraphsOfAllOps(t *testing.T) {
	for seed := range *graphCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if parallel(t); seed >= 50 {
				long(t)
			}
			c, want := compose(t, seed, 0, ops.Replace, device{})
			tolerance := map[tensor.Dtype]float64{tensor.Float32: 2e-3, tensor.Float64: 1e-10}[c.dt]
			if c.dt == tensor.Float64 {
				checkSlope(t, seed, c, want)
			}
			everywhere(t, func(t *testing.T, d device) {
				_, fused := compose(t, seed, 0, ops.Fuse, d)
				_, replaced := compose(t, seed, 0, ops.Replace, d)
				for i := range want {
					equal(t, f64(fused[i]...), replaced[i]...)
					near(t, f64(fused[i]...), want[i], tolerance)
				}
			})
		})
	}
}

func checkSlope(t *testing.T, seed uint64, c *composer, results [][]float64) {
	const step = 1e-8 // so small that it is unlikely to cross a kink
	_, above := compose(t, seed, step, ops.Replace, device{})
	_, below := compose(t, seed, -step, ops.Replace, device{})
	slope := 0.0
	for i, direction := range c.directions {
		slope += dot(direction, results[1+i])
	}
	if want := (above[0][0] - below[0][0]) / (2 * step); !(math.Abs(slope-want) <= 1e-5*(1+math.Abs(want))) {
		t.Errorf("the gradients give a slope of %v, but finite differences %v", slope, want)
	}
}
