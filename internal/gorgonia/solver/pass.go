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

// group is the weights that one pass updates at once.
type group struct {
	device       *backend.Device
	round, steps int
	weights      []*weight
	pass         *pass
}

// pass is a schedule with one Map for each weight of a group.
type pass struct {
	program backend.Session
	in, out []backend.Value
	// The numbers, in both types, are the first inputs. A device gets them as arguments.
	numbers []backend.Value
}

// passKey is all that a pass depends on.
type passKey struct {
	device  *backend.Device
	update  lower.Update
	weights string
}

// mostPasses bounds those that a solver keeps. It needs one for each model that it steps.
const mostPasses = 16

// groups has those on the host first, so that a device sees their edits to the homes of tied weights.
func (f *Fused) groups() (groups []group) {
	for i := range f.weights {
		w := &f.weights[i]
		at := slices.IndexFunc(groups, func(g group) bool {
			return g.device == w.device() && g.round == w.round && g.steps == w.state.steps
		})
		if at < 0 {
			at, groups = len(groups), append(groups, group{device: w.device(), round: w.round, steps: w.state.steps})
		}
		groups[at].weights = append(groups[at].weights, w)
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(a.device.Target(), b.device.Target()) })
	return groups
}

func (f *Fused) runPasses(update lower.Update, settings *lower.Solver) (err error) {
	groups := f.groups()
	for i := 0; i < len(groups) && err == nil; i++ {
		groups[i].pass, err = f.load(&groups[i], update)
	}
	for i := 0; i < len(groups) && err == nil; i++ {
		err = groups[i].run(update, lower.Numbers(settings, groups[i].steps+1))
	}
	return err
}

func (f *Fused) load(g *group, update lower.Update) (*pass, error) {
	weights := make([]byte, 0, 32*len(g.weights))
	for _, w := range g.weights {
		weights = strconv.AppendBool(w.spec().Append(weights), w.zeroesInPass)
	}
	key := passKey{g.device, update, string(weights)}
	if p, known := f.passes.Cache.Get(key); known {
		return p, nil
	}
	p, err := g.newPass(update)
	if err == nil {
		f.passes.Add(key, p)
	}
	return p, err
}

func (g *group) newPass(update lower.Update) (p *pass, err error) {
	b := g.device.NewBuilder()
	b.Begin(prim.Origin{Op: "the solver"}, 0)
	p, numbers, place := new(pass), map[dtype.Type][]prim.View{}, prim.OnHost
	if g.device != nil {
		place = prim.Immediate
	}
	for range lower.UpdateNumbers {
		for _, t := range []dtype.Type{dtype.Float64, dtype.Float32} {
			a, _ := array.New(array.Spec{Type: t}) // too small to be refused
			p.numbers, numbers[t] = append(p.numbers, backend.Value{Host: a}), append(numbers[t], b.Input(a.Spec, place))
		}
	}
	for _, w := range g.weights {
		w.lower(b, update, numbers[w.spec().Type])
	}
	p.program, err = g.device.Load(b.Graph)
	return p, err
}

func (w *weight) lower(b *prim.Builder, update lower.Update, numbers []prim.View) {
	spec, place := w.spec().Clone(), w.value.Place()
	all := slices.Clip(numbers)
	for range 2 + update.States() {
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

func (g *group) run(update lower.Update, numbers [lower.UpdateNumbers]float64) error {
	p := g.pass
	for i, number := range numbers {
		array.Elements[float64](&p.numbers[2*i].Host)[0], array.Elements[float32](&p.numbers[2*i+1].Host)[0] = number, float32(number)
	}
	p.in, p.out = append(p.in[:0], p.numbers...), p.out[:0]
	for _, w := range g.weights {
		moments := w.state.moments[:update.States()]
		p.in, p.out = append(append(p.in, w.nearby, w.value), moments...), append(append(p.out, w.value), moments...)
		if w.zeroesInPass {
			p.out = append(p.out, w.gradient)
		}
	}
	defer clear(p.in)
	defer clear(p.out)
	if err := p.program.Run(0, p.in, p.out); err != nil {
		return err
	}
	for _, w := range g.weights {
		w.state.steps++
	}
	return nil
}
