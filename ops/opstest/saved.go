package opstest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

// file is the reference of Saved.
type file struct {
	*check
	model *instance
	// unused has the tensors that nothing has taken so far.
	unused map[string]*tensor.Dense
	want   trace
	// lacking names the variables that keep the builder's values.
	lacking []string
}

func (c *check) saved(model Model, path string) (err error) {
	f := &file{check: c, want: trace{}}
	if err = c.takes(); err == nil {
		f.unused, _, err = checkpoint.Read(path)
	}
	if err == nil {
		f.model, err = c.fuse(model, c.where("the model"))
	}
	if err != nil {
		return err
	}
	from, err := f.load(path)
	if err != nil {
		return err
	}
	if err := f.takeResults(); err != nil {
		return errs.In(path, err)
	}
	if len(f.unused) > 0 {
		c.note("tensors of the file that the model has no name for", listed(slices.Sorted(maps.Keys(f.unused))))
	}
	inOrder := slices.SortedFunc(maps.Keys(f.want), point.compare)
	return (&comparison{check: c, got: f.model, want: f, yardstick: f.model, also: inOrder}).compare(from)
}

// load returns the state that the file gives the model.
func (f *file) load(path string) (state, error) {
	variables := f.model.handles(f.model.those(func(n node) bool { return n.isVariable() && private.IsNamed(n.Node) }))
	if len(variables) > 0 {
		if _, err := checkpoint.Load(path, variables, checkpoint.Except(func(name string) bool { return f.unused[name] == nil })); err != nil {
			return state{}, err
		}
	}
	from, err := f.model.snapshot(0)
	given := maps.Clone(from.values)
	for _, s := range f.model.slots {
		if f.unused[s.name] == nil {
			f.lacking = append(f.lacking, s.name)
			delete(given, s.name)
		}
		delete(f.unused, s.name)
	}
	return from, cmp.Or(err, f.model.checkBound(given))
}

func (f *file) takeResults() error {
	for i, place := range f.model.outputs {
		name := private.OwnName(f.model.nodes[place].Node)
		if f.unused[name] == nil {
			name = fmt.Sprint("output.", i)
		}
		if f.unused[name] == nil {
			return errs.New(errs.ErrArgument, "it has no tensor for output %d: save one as %q, or under the node's name", i, name)
		}
		if err := f.take(name, point{valueOf, place}); err != nil {
			return err
		}
	}
	var err error
	for place, n := range f.model.nodes {
		if n.isNamedResult() {
			err = cmp.Or(err, f.take(n.Name(), point{valueOf, place}))
		}
		if private.IsNamed(n.Node) && n.differentiated {
			err = cmp.Or(err, f.take(n.Name()+".grad", point{gradientOf, place}))
		}
	}
	return err
}

// take passes over a name that the file lacks.
func (f *file) take(name string, p point) error {
	if f.unused[name] == nil {
		return nil
	}
	spec := f.model.nodes[p.place].spec
	a, err := array.From(f.unused[name])
	if _, fits := array.Matched(a.Shape, spec.Shape); err == nil && (!fits || a.Type.IsFloat() != spec.Type.IsFloat()) {
		err = errs.New(errs.ErrShape, "it is %v, but the model has %v", a.Spec, spec)
	}
	if err == nil {
		a, err = cpu.Convert(&a, spec.Type)
	}
	if err != nil {
		return errs.In(fmt.Sprintf("%q", name), err)
	}
	f.want[p] = new(array.Over(spec, a.Data))
	delete(f.unused, name)
	return nil
}

func (*file) String() string { return "the file" }

func (f *file) run(state, depth) (trace, error) { return f.want, nil }

func (f *file) hints(*judge, point) (lines []string) {
	if len(f.lacking) > 0 {
		lines = append(lines, "the file has no value for "+listed(f.lacking))
	}
	if f.model.hasModes() {
		lines = append(lines, "the file must be from the same mode, as opstest.Training selects, and no dropout's mask can be matched")
	}
	return lines
}

// listed quotes the first few names.
func listed(names []string) string {
	const most = 8
	text := strings.Trim(fmt.Sprintf("%q", names[:min(len(names), most)]), "[]")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
