package opstest

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// state is all that a run depends on.
type state struct {
	// values go by the names of slots. Nothing writes to them.
	values map[string]*array.Array
	// step counts the runs before, and so selects the random numbers.
	step int
}

// over fills in what s lacks from another state.
func (s state) over(other state) state {
	values := maps.Clone(other.values)
	maps.Copy(values, s.values)
	return state{values, s.step}
}

// slot is a variable, or a statistic of a built-in batch norm.
type slot struct {
	name string
	spec array.Spec
	// variable is nil for a statistic.
	variable  *G.Node
	statistic *tensor.Dense
	asBuilt   []byte
}

func (s slot) value() G.Value {
	if s.variable != nil {
		return s.variable.Value()
	}
	return s.statistic
}

// findSlots gives each variable a tensor of its own, since runs and solvers write to them.
func (in *instance) findSlots() error {
	for i, place := range in.those(node.isVariable) {
		if err := in.addVariable(in.nodes[place], i); err != nil {
			return errs.In("the variable "+in.title(place), err)
		}
	}
	var found vm.State
	if err := found.Add(in.graph); err != nil {
		return err
	}
	for i, pair := range found.Builtin {
		in.addStatistics(vm.BuiltinNames(i), pair[0], pair[1])
	}
	var err error
	in.initial, err = in.snapshot(0)
	return err
}

func (in *instance) addVariable(n node, number int) error {
	spec, err := private.Spec(n.Node)
	if err != nil {
		return err
	}
	own, err := fetch(n.Value(), spec)
	if n.Value() == nil { // Saved may have a value for it
		own, err = new(array.Over(spec, make([]byte, spec.Bytes()))), nil
		in.unbound = append(in.unbound, private.OwnName(n.Node))
	}
	if err != nil {
		return err
	}
	name := private.OwnName(n.Node)
	if name == "" || slices.ContainsFunc(in.slots, func(s slot) bool { return s.name == name }) {
		name = fmt.Sprintf("%s#%d", name, number)
	}
	private.Bind(n.Node, private.Value(own, 0))
	in.slots = append(in.slots, slot{name: name, spec: spec, variable: n.Node})
	return nil
}

// addStatistics makes variances that were never set 1, as a machine that trains does.
func (in *instance) addStatistics(names [2]string, mean, variance *tensor.Dense) {
	spec, _ := value.SpecOf(mean) // which Gorgonia has made
	in.slots = append(in.slots,
		slot{name: names[0], spec: spec, statistic: mean, asBuilt: bytes.Clone(mean.Raw)},
		slot{name: names[1], spec: spec, statistic: variance, asBuilt: bytes.Clone(variance.Raw)})
	(&vm.Statistics{Mean: mean, Variance: variance}).Start()
}

func (in *instance) slotOf(variable *G.Node) slot {
	return in.slots[slices.IndexFunc(in.slots, func(s slot) bool { return s.variable == variable })]
}

// snapshot returns what the slots hold now.
func (in *instance) snapshot(step int) (s state, err error) {
	s = state{make(map[string]*array.Array, len(in.slots)), step}
	for _, at := range in.slots {
		if s.values[at.name], err = fetch(at.value(), at.spec); err != nil {
			return s, errs.In(at.name, err)
		}
	}
	return s, nil
}

// restore writes into the tensors that the slots hold, to which a solver's state belongs.
func (in *instance) restore(from state) error {
	from = from.over(in.initial)
	for _, s := range in.slots {
		if err := value.Assign(s.value(), private.Value(from.values[s.name], 0), s.spec); err != nil {
			return errs.In(s.name, err)
		}
	}
	for _, d := range in.draws {
		d.Resume([2]uint64{d.key, uint64(from.step)})
	}
	return nil
}

// checkBound refuses a variable that has no value, and gets none from elsewhere.
func (in *instance) checkBound(given map[string]*array.Array) error {
	for _, name := range in.unbound {
		if given[name] == nil {
			return errs.New(errs.ErrArgument, "the variable %q has no value", name)
		}
	}
	return nil
}
