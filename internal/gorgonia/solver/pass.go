package solver

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// batch is the weights that one pass updates at once.
type batch struct {
	batchKey
	weights  []*weight
	settings lower.Solver
	pass     *pass
}

type batchKey struct {
	device              *backend.Device
	round, steps, group int
}

// pass is a schedule over some weights.
type pass struct {
	program backend.Session
	in, out []backend.Value
	// The numbers, in both types, are the first inputs. A device gets them as arguments.
	numbers []backend.Value
}

// passKey is all that a pass depends on.
type passKey struct {
	device *backend.Device
	// update is zero for a pass that finds the norm.
	update  lower.Update
	isNorm  bool
	weights string
}

// mostPasses bounds those that a solver keeps. It needs one for each group of each model that it steps.
const mostPasses = 256

// batches has those on the host first, so that a device sees their edits to the homes of tied weights.
func (f *Fused) batches(keyOf func(*weight) batchKey) (batches []batch) {
	for i := range f.weights {
		w := &f.weights[i]
		key := keyOf(w)
		at := slices.IndexFunc(batches, func(b batch) bool { return b.batchKey == key })
		if at < 0 {
			at, batches = len(batches), append(batches, batch{batchKey: key})
		}
		batches[at].weights = append(batches[at].weights, w)
	}
	slices.SortStableFunc(batches, func(a, b batch) int { return cmp.Compare(a.device.Target(), b.device.Target()) })
	return batches
}

// update runs the passes, once it has them all.
func (f *Fused) update(settings *lower.Solver) error {
	scale, err := f.clip(settings)
	if err != nil || scale.skips {
		for i := range f.weights {
			f.weights[i].zeroesInPass = false
		}
		return err
	}
	batches := f.batches(func(w *weight) batchKey { return batchKey{w.device(), w.round, w.state.steps, w.group} })
	for i := 0; i < len(batches) && err == nil; i++ {
		b := &batches[i]
		b.settings = f.Options.settings(*settings, b.group)
		b.pass, err = f.loadUpdate(b, &scale)
	}
	for i := 0; i < len(batches) && err == nil; i++ {
		if err = batches[i].run(&scale); err == nil {
			f.states.count(batches[i].weights)
		}
	}
	return err
}

// load returns a batch's pass, which has so many numbers. The function gets those by their type, and adds the rest.
func (f *Fused) load(b *batch, key passKey, numbers int, build func(*prim.Builder, map[dtype.Type][]prim.View)) (_ *pass, err error) {
	weights := append(make([]byte, 0, 32*len(b.weights)), key.weights...)
	for _, w := range b.weights {
		weights = strconv.AppendBool(w.spec().Append(weights), w.zeroesInPass)
	}
	key.device, key.weights = b.device, string(weights)
	if p, known := f.passes.Cache.Get(key); known {
		return p, nil
	}
	builder := b.device.NewBuilder()
	builder.Begin(prim.Origin{Op: "the solver"}, 0)
	p, views, place := new(pass), map[dtype.Type][]prim.View{}, prim.OnHost
	if b.device != nil {
		place = prim.Immediate
	}
	for range numbers {
		for _, t := range []dtype.Type{dtype.Float64, dtype.Float32} {
			a, _ := array.New(array.Spec{Type: t}) // too small to be refused
			p.numbers, views[t] = append(p.numbers, backend.Value{Host: a}), append(views[t], builder.Input(a.Spec, place))
		}
	}
	build(builder, views)
	if p.program, err = b.device.Load(builder.Graph); err == nil {
		f.passes.Add(key, p)
	}
	return p, err
}

// begin starts the ports of a run with its numbers.
func (p *pass) begin(numbers ...float64) {
	for i, number := range numbers {
		array.Elements[float64](&p.numbers[2*i].Host)[0], array.Elements[float32](&p.numbers[2*i+1].Host)[0] = number, float32(number)
	}
	p.in, p.out = append(p.in[:0], p.numbers...), p.out[:0]
}

// end lets go of the run's values.
func (p *pass) end() {
	clear(p.in)
	clear(p.out)
}

func (f *Fused) loadUpdate(b *batch, s *scale) (*pass, error) {
	key := passKey{update: lower.NewUpdate(&b.settings, s.Scaling), weights: s.onDevice.Host.Type.String()}
	return f.load(b, key, lower.UpdateNumbers, func(builder *prim.Builder, numbers map[dtype.Type][]prim.View) {
		if s.Scaling == lower.Guarded {
			factor := builder.Reshape(builder.Input(s.onDevice.Host.Spec, prim.OnDevice), nil)
			for _, views := range numbers {
				views[lower.GradientScale] = factor
			}
		}
		for _, w := range b.weights {
			w.lower(builder, key.update, numbers[w.spec().Type])
		}
	})
}

func (w *weight) lower(b *prim.Builder, update lower.Update, numbers []prim.View) {
	spec, place := w.spec().Clone(), w.value.Place()
	all := slices.Clip(numbers)
	for range 2 + update.Kind.States() {
		all = append(all, b.Input(spec, place))
	}
	program, used := update.Program(spec.Type, w.zeroesInPass)
	operands := make([]prim.View, len(used))
	for i, u := range used {
		operands[i] = all[u]
	}
	for _, result := range b.Map(program, spec.Shape, operands...) {
		b.Output(result, place)
	}
}

func (b *batch) run(s *scale) error {
	p, numbers := b.pass, lower.Numbers(&b.settings, b.steps+1, s.factor)
	if p.begin(numbers[:]...); s.Scaling == lower.Guarded {
		p.in = append(p.in, s.onDevice)
	}
	defer p.end()
	for _, w := range b.weights {
		moments := w.state.moments[:b.settings.Kind.States()]
		p.in, p.out = append(append(p.in, w.nearby, w.value), moments...), append(append(p.out, w.value), moments...)
		if w.zeroesInPass {
			p.out = append(p.out, w.gradient.Value)
		}
	}
	return p.program.Run(0, p.in, p.out)
}
