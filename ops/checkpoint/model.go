package checkpoint

import (
	"cmp"
	"errors"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// model is what a file has of some variables and their graphs.
type model struct {
	parts []*part
	// trained are the variables that a solver may have a state for.
	trained G.Nodes
	draws   []*vm.Draws

	byName    map[string]*part
	byAddress map[uintptr][]*part
	except    func(name string) bool
}

// part is one tensor.
type part struct {
	// names has several for tied weights.
	names []string
	spec  array.Spec
	// value is nil if the unbound variables are to get a new one.
	value   G.Value
	unbound G.Nodes
}

func modelOf(weights G.Nodes, except func(string) bool) (*model, error) {
	if err := cmp.Or(private.Check(), private.CheckVariables(weights)); err != nil {
		return nil, err
	}
	if len(weights) == 0 {
		return nil, errs.New(errs.ErrArgument, "there are no weights")
	}
	state, err := stateOf(weights)
	m := &model{draws: state.Draws, byName: map[string]*part{}, byAddress: map[uintptr][]*part{}, except: except}
	faults := []error{err}
	for _, n := range weights {
		faults = append(faults, m.addVariable(n))
		if spec, err := private.Spec(n); err == nil && spec.Type >= dtype.Float32 && !except(n.Name()) {
			m.trained = append(m.trained, n)
		}
	}
	for _, n := range state.Running {
		faults = append(faults, m.addVariable(n))
	}
	for i, statistics := range state.Builtin {
		for j, name := range vm.BuiltinNames(i) {
			spec, err := value.SpecOf(statistics[j])
			faults = append(faults, err, m.add(name, spec, statistics[j], nil))
		}
	}
	return m, errors.Join(faults...)
}

func stateOf(weights G.Nodes) (state vm.State, err error) {
	seen := map[*G.ExprGraph]bool{}
	for _, n := range weights {
		if g := n.Graph(); err == nil && !seen[g] {
			seen[g], err = true, state.Add(g)
		}
	}
	return state, err
}

func (m *model) addVariable(n *G.Node) error {
	spec, err := private.Spec(n)
	switch {
	case err != nil:
		return errs.In(private.NameOf(n), err)
	case !private.IsNamed(n):
		return errs.New(errs.ErrArgument, "the variable %s has no name: give it one with G.WithName", private.NameOf(n))
	case isOurs(n.Name()):
		return errs.New(errs.ErrArgument, "the name %q is reserved", n.Name())
	}
	return m.add(n.Name(), spec, n.Value(), n)
}

func (m *model) add(name string, spec array.Spec, v G.Value, n *G.Node) error {
	if m.except(name) {
		return nil
	}
	p := m.byName[name]
	if p == nil {
		p = m.partFor(spec, v)
		p.names, m.byName[name] = append(p.names, name), p
	} else if !p.holds(spec, v) {
		return errs.New(errs.ErrArgument, "two different tensors have the name %q", name)
	}
	if v == nil {
		p.unbound = append(p.unbound, n)
	}
	return nil
}

func (p *part) holds(spec array.Spec, v G.Value) bool {
	return p.spec.Equal(spec) && (p.value == v || p.value != nil && v != nil && value.Same(p.value, v))
}

// partFor returns that of a tied weight, or a new one.
func (m *model) partFor(spec array.Spec, v G.Value) *part {
	at := value.Address(v)
	if i := slices.IndexFunc(m.byAddress[at], func(p *part) bool { return p.holds(spec, v) }); i >= 0 {
		return m.byAddress[at][i]
	}
	p := &part{spec: spec, value: v}
	if m.parts = append(m.parts, p); at != 0 {
		m.byAddress[at] = append(m.byAddress[at], p)
	}
	return p
}
