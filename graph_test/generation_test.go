package graph

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

func zerosOf(dt tensor.Dtype, shape ...int) *tensor.Dense {
	return tensor.New(tensor.Of(dt), tensor.WithShape(shape...))
}

func as(dt tensor.Dtype, t *tensor.Dense) *tensor.Dense { return get(ops.Convert(t, dt)) }

// evaluate runs some nodes as a Function.
func evaluate(d device, nodes ...*G.Node) ([]tensor.Tensor, error) {
	return get(ops.Compile(nil, nodes, d.on())).Run(context.Background())
}

// cacheGraph writes a row into a cache of zeros, and sums the result.
type cacheGraph struct {
	cache, offset, row, updated, sum *G.Node
}

func newCacheGraph(cache G.Value) (c cacheGraph) {
	g := G.NewGraph()
	c.cache, c.offset, c.row = variable(g, cache), variable(g, dense([]int64{0})), variable(g, zerosOf(tensor.Float64, 2, 1))
	c.updated = must(ops.UpdateSliceInPlace(c.cache, 1, c.offset, c.row))
	c.sum = must(ops.Sum(c.updated))
	return c
}

// caches are the places and layouts that one of 2 by 3 zeros may have.
func (d device) caches() map[string]tensor.Tensor {
	strided := zerosOf(tensor.Float64, 3, 2)
	get(0, strided.T())
	all := map[string]tensor.Tensor{"packed": zerosOf(tensor.Float64, 2, 3), "strided": strided}
	if d.Device != nil {
		all["on the device"] = d.upload(all["packed"])
	}
	return all
}

func TestAMachineKeepsWhatEachRunWritesToACache(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, rewrite := range []string{"none", "Replace", "Fuse", "Fuse and Move", "Fuse and reuse"} {
			for name, cache := range d.caches() {
				t.Run(rewrite+", "+name, func(t *testing.T) {
					c := newCacheGraph(cache)
					switch g := c.sum.Graph(); rewrite {
					case "Replace", "Fuse":
						get(rewriters[rewrite](g, d.on()))
					case "Fuse and reuse":
						get(ops.Fuse(g, d.on(), ops.ReuseBuffers()))
					case "Fuse and Move":
						if get(ops.Fuse(g, d.on())); name == "packed" {
							d.move(t, c.cache)
						}
					}
					rerun := machine(t, c.sum.Graph())
					step := func(offset int64, value float64) error {
						ok(t, G.Let(c.offset, dense([]int64{offset})))
						ok(t, G.Let(c.row, dense([]float64{value, 10 * value}, 2, 1)))
						return rerun()
					}
					for i, sum := range []float64{11, 33, 66, 99} {
						ok(t, step(int64(i%3), float64(i+1)))
						equal(t, c.sum.Value(), sum)
					}
					fails(t, step(3, 9), ops.ErrRange)
					fails(t, step(-1, 9), ops.ErrRange)
					equal(t, c.cache.Value(), 4, 2, 3, 40, 20, 30)
				})
			}
		}
	})
}

func TestAFunctionKeepsWhatEachRunWritesToACache(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, role := range []string{"input", "weight", "input on the CPU"} {
			for name, cache := range d.caches() {
				t.Run(role+", "+name, func(t *testing.T) {
					c, given, where := newCacheGraph(cache), []tensor.Tensor{cache}, d.on()
					inputs := G.Nodes{c.offset, c.row, c.cache}
					if role == "weight" {
						inputs, given = inputs[:2], nil
					} else if role != "input" {
						where = ops.Skip()
					}
					f := get(ops.Compile(inputs, G.Nodes{c.sum}, where, ops.Frozen()))
					step := func(offset int64, value float64) ([]tensor.Tensor, error) {
						return f.Run(context.Background(), append([]tensor.Tensor{dense([]int64{offset}), dense([]float64{value, 10 * value}, 2, 1)}, given...)...)
					}
					for i, sum := range []float64{11, 33, 66, 99} {
						equal(t, get(step(int64(i%3), float64(i+1)))[0], sum)
					}
					_, err := step(3, 9)
					fails(t, err, ops.ErrRange)
					equal(t, cache, 4, 2, 3, 40, 20, 30)
				})
			}
		}
	})
}

func TestOtherReadersOfACacheSeeItsOldValue(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for name, cache := range d.caches() {
			t.Run(name, func(t *testing.T) {
				c := newCacheGraph(cache)
				ok(t, G.Let(c.row, dense([]float64{1, 2}, 2, 1)))
				twice := must(ops.UpdateSliceInPlace(c.updated, 1, ops.Scalar(c.sum.Graph(), 2), c.row))
				change := must(ops.Sub(twice, c.cache))
				results := get(evaluate(d, change, twice))
				equal(t, results[0], 1, 0, 1, 2, 0, 2)
				same(t, results[1], cache)
				ok(t, G.Let(c.offset, dense([]int64{1})))
				get(ops.Fuse(c.sum.Graph(), d.on()))
				run(t, c.sum.Graph())
				equal(t, change.Value(), 0, 1, 0, 0, 2, 0)
				equal(t, cache, 1, 1, 1, 2, 2, 2)
			})
		}
	})
}

func TestAnUpdateThatWouldBeLostIsRefused(t *testing.T) {
	c := newCacheGraph(zerosOf(tensor.Float64, 2, 3))
	for _, x := range []*G.Node{c.cache, must(ops.ReLU(c.cache))} {
		_, err := ops.UpdateSliceInPlace(x, 1, c.offset, c.row)
		fails(t, err, ops.ErrArgument)
	}
	c = newCacheGraph(c.cache.Value())
	other := variable(c.sum.Graph(), c.cache.Value())
	_, err := evaluate(device{}, must(ops.Add(other, c.updated)))
	fails(t, err, ops.ErrArgument)
	get(ops.Fuse(c.sum.Graph()))
	fails(t, tryRun(c.sum.Graph()), ops.ErrArgument)
}

func TestAFewQueriesAttendToTheKeysSoFar(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32, ops.Float16, ops.BFloat16} {
			for _, c := range []struct{ queries, capacity, size int }{{1, 5, 3}, {3, 300, 64}, {1, 2500, 40}, {4, 130, 256}, {2, 70, 250}} {
				t.Run(fmt.Sprint(dt, c), func(t *testing.T) {
					g, lengths := G.NewGraph(), []int64{int64(c.capacity), 0, int64(c.capacity / 3)}
					cache := func(seed uint64) *G.Node {
						values := uniform(seed, -1, 1, 3, 2, c.capacity, c.size)
						for i := range values.Float64s() {
							if int64(i/c.size%c.capacity) >= lengths[i/(2*c.capacity*c.size)] {
								values.Float64s()[i] = math.NaN()
							}
						}
						return variable(g, as(dt, values))
					}
					q, k, v, limit := variable(g, as(dt, uniform(1, -4, 4, 3, 4, c.queries, c.size))), cache(2), cache(3), variable(g, dense(lengths))
					wide := func(x *G.Node) *G.Node { return must(ops.Cast(x, tensor.Float64)) }
					got := must(ops.Attention(q, k, v, ops.Lengths(limit)))
					want := must(ops.Attention(wide(q), wide(k), wide(v), ops.Lengths(limit), ops.Mask(ops.Scalar(g, true))))
					near(t, get(evaluate(d, got))[0], floats(get(evaluate(device{}, want))[0]), floatTolerances[dt])
					lengths[1] = int64(c.capacity + 1)
					_, err := evaluate(d, got)
					fails(t, err, ops.ErrRange)
				})
			}
		}
	})
}

func TestARowTimesLargeWeightsIsAsInFloat64(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32, ops.Float16, ops.BFloat16} {
			for _, c := range []struct{ rows, in, out int }{{1, 768, 203}, {1, 263, 517}, {1, 4200, 600}, {3, 264, 517}} {
				g := G.NewGraph()
				x, w, bias := variable(g, as(dt, uniform(1, -1, 1, c.rows, c.in))), variable(g, as(dt, uniform(2, -0.1, 0.1, c.out, c.in))), variable(g, as(dt, uniform(3, -1, 1, c.out)))
				in := func(dt tensor.Dtype) *G.Node {
					return must(ops.Linear(must(ops.Cast(x, dt)), must(ops.Cast(w, dt)), must(ops.Cast(bias, dt))))
				}
				want, outputs := floats(get(evaluate(device{}, in(tensor.Float64)))[0]), G.Nodes{in(dt), in(tensor.Float32)}
				for _, opts := range [][]ops.Option{{d.on()}, {d.on(), ops.Frozen()}} {
					for _, got := range get(get(ops.Compile(G.Nodes{x}, outputs, opts...)).Run(context.Background(), x.Value().(tensor.Tensor))) {
						near(t, got, want, floatTolerances[got.Dtype()])
					}
				}
			}
		}
	})
}

// generate returns each step's logits, and the bytes that the last allocated on the host.
func generate(d device, dt tensor.Dtype, capacity int, opts ...ops.Option) (logits [][]float64, allocated uint64, profile string) {
	model := workloads.GPT2{Batch: 1, Tokens: capacity, Width: 384, Heads: 6, Layers: 2, Vocabulary: 400}.Decoder(dt, 8)
	f, inputs := get(ops.Compile(model.Inputs, G.Nodes{model.Next, model.Logits}, append(opts, d.on())...)), []tensor.Tensor{}
	for i, n := range model.Inputs {
		if inputs = append(inputs, n.Value().(tensor.Tensor)); i >= 2 && d.Device != nil {
			inputs[i] = d.upload(inputs[i])
		}
	}
	var before, after runtime.MemStats
	step := func() error {
		results, err := f.Run(context.Background(), inputs...)
		inputs[0], logits = results[0], append(logits, floats(results[1]))
		return err
	}
	for position := range int64(5) {
		inputs[1] = dense([]int64{position})
		runtime.ReadMemStats(&before)
		get(0, step())
		runtime.ReadMemStats(&after)
	}
	return logits, after.TotalAlloc - before.TotalAlloc, fmt.Sprint(get(ops.Profile(step)))
}

func TestAStepOfGenerationTouchesNeitherAWholeCacheNorACopyOfTheWeights(t *testing.T) {
	const capacity = 4099
	everywhere(t, func(t *testing.T, d device) {
		for _, dt := range []tensor.Dtype{tensor.Float32, ops.BFloat16} {
			want, _, _ := generate(device{}, dt, 8)
			got, allocated, profile := generate(d, dt, capacity, ops.Frozen())
			near(t, f64(slices.Concat(got...)...), slices.Concat(want...), 4*floatTolerances[dt])
			if d.fake != nil {
				allocated = uint64(d.fake.Counts().BytesDown)
			}
			if allocated > capacity*384 {
				t.Errorf("a step of %v allocated %d bytes", dt, allocated)
			}
			if wasteful := regexp.MustCompile(`map\S* \[[^\]]*(4099|1536 384)`).FindString(profile); wasteful != "" && (d.fake == nil || dt == tensor.Float32) {
				t.Errorf("a step of %v has %s", dt, wasteful)
			}
		}
	})
}

func TestARowReadsWidenedWeightsAsTheyAre(t *testing.T) {
	if G.CUDA {
		t.Skip("skipped: only the CPU does so")
	}
	g, row := G.NewGraph(), zerosOf(tensor.Float32, 1, 512)
	x, w := variable(g, row), variable(g, zerosOf(ops.BFloat16, 700, 512))
	y := must(ops.Linear(x, must(ops.Cast(w, tensor.Float32)), nil))
	f := get(ops.Compile(G.Nodes{x}, G.Nodes{y}))
	profile := fmt.Sprint(get(ops.Profile(func() error {
		_, err := f.Run(t.Context(), row)
		return err
	})))
	if !strings.Contains(profile, "matmul") || strings.Contains(profile, "map") {
		t.Error(profile)
	}
}
