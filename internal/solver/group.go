package solver

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels"
)

// group is the weights in one place, and the schedule that updates them: one Map for each.
type group struct {
	device *backend.Device
	// round is how often the model has listed each of the weights before. A device updates a group's weights at once.
	round   int
	weights []*weight

	program backend.Program
	update  lower.Update
	forms   []form // that the program was made for
	in, out []backend.Value
	// The numbers, in both types, are the first inputs. A device gets them as arguments.
	numbers []backend.Value
}

// form is what a schedule needs to know of a weight.
type form struct {
	array.Spec
	gradient prim.Place
	zeroes   bool // in host memory, as part of the pass
}

func (w *weight) form() form {
	return form{w.spec(), w.values[gradient].Place(), w.zeroes && w.resident == nil}
}

func (f *Fused) runGroups(update lower.Update, numbers *[lower.UpdateNumbers]float64) (err error) {
	defer clear(f.listed)
	for i := range f.weights {
		w := &f.weights[i]
		round := f.listed[identityOf(&w.values[value])]
		f.listed[identityOf(&w.values[value])]++
		at := slices.IndexFunc(f.groups, func(g *group) bool { return g.device == w.device() && g.round == round })
		if at < 0 {
			at, f.groups = len(f.groups), append(f.groups, newGroup(w.device(), round))
		}
		f.groups[at].weights = append(f.groups[at].weights, w)
	}
	for _, g := range f.groups {
		if err == nil && len(g.weights) > 0 {
			err = g.load(update)
		}
	}
	for _, g := range f.groups {
		if err == nil && len(g.weights) > 0 {
			err = g.run(numbers)
		}
		if slices.ContainsFunc(g.weights, func(w *weight) bool { return w.arrived }) {
			g.unload() // the next run needs the memory, and will leave those gradients on the device
		}
		g.weights = g.weights[:0]
	}
	return err
}

func newGroup(d *backend.Device, round int) *group {
	g := &group{device: d, round: round}
	for range lower.UpdateNumbers {
		for _, t := range []dtype.Type{dtype.Float64, dtype.Float32} {
			a, _ := array.New(array.Spec{Type: t}) // too small to be refused
			g.numbers = append(g.numbers, backend.Value{Host: a})
		}
	}
	return g
}

// load makes sure of a schedule for the weights as they are.
func (g *group) load(update lower.Update) (err error) {
	if g.program != nil && g.update == update && slices.EqualFunc(g.weights, g.forms, func(w *weight, was form) bool {
		is := w.form()
		return is.Equal(was.Spec) && is.gradient == was.gradient && is.zeroes == was.zeroes
	}) {
		return nil
	}
	g.unload()
	b := g.device.NewBuilder()
	b.Begin(prim.Origin{Op: "the solver"}, 0)
	numbers, place := map[dtype.Type][]prim.View{}, prim.OnHost
	if g.device != nil {
		place = prim.Immediate
	}
	for _, n := range g.numbers {
		numbers[n.Host.Type] = append(numbers[n.Host.Type], b.Input(n.Host.Spec, place))
	}
	g.update, g.forms = update, g.forms[:0]
	for _, w := range g.weights {
		f := w.form()
		f.Shape = slices.Clone(f.Shape)
		g.forms = append(g.forms, f)
		g.lower(b, f, numbers[f.Type], w.values[value].Place())
	}
	g.program, err = g.device.Load(b.Graph)
	return err
}

func (g *group) unload() {
	if g.program != nil {
		g.program.Close()
		g.program = nil
	}
}

func (g *group) lower(b *prim.Builder, f form, numbers []prim.View, place prim.Place) {
	all := append(slices.Clip(numbers), b.Input(f.Spec, f.gradient))
	for range 1 + g.update.States() {
		all = append(all, b.Input(f.Spec, place))
	}
	program, used := g.update.Program(f.Type, f.zeroes && g.device == nil)
	operands := make([]prim.View, len(used))
	for i, u := range used {
		operands[i] = all[u]
	}
	for _, result := range b.Map(program, f.Shape, operands...) {
		b.Output(result, place)
	}
}

func (g *group) run(numbers *[lower.UpdateNumbers]float64) error {
	for i, number := range numbers {
		array.Elements[float64](&g.numbers[2*i].Host)[0], array.Elements[float32](&g.numbers[2*i+1].Host)[0] = number, float32(number)
	}
	g.in, g.out = append(g.in[:0], g.numbers...), g.out[:0]
	end := firstState + g.update.States()
	for i, w := range g.weights {
		g.in, g.out = append(g.in, w.values[:end]...), append(g.out, w.values[value:end]...)
		if g.forms[i].zeroes && g.device == nil {
			g.out = append(g.out, w.values[gradient])
		}
	}
	defer clear(g.in)
	defer clear(g.out)
	err := g.program.Run(0, g.in, g.out)
	for i := 0; i < len(g.weights) && err == nil && g.device != nil; i++ {
		if g.forms[i].zeroes {
			err = kernels.Zero(&g.weights[i].values[gradient].Host)
		}
	}
	return err
}
