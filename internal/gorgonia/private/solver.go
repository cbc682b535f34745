package private

import (
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/lower"
)

// LiveSolver reaches into one of Gorgonia's solvers. Options may be applied to that at any time, and it may take steps
// of its own, so its settings and its state are read where they are.
type LiveSolver struct {
	settings lower.Solver
	copies   []func()
	// Steps counts the steps so far, if the kind needs that.
	Steps *int
	cache reflect.Value // of dual values, by position in the model
}

// solverFields names each kind's private fields: Rate, L1, L2, Batch, Clip, Epsilon, Beta1, Beta2, WeightDecay, then
// UseL1, UseL2, UseClip.
var solverFields = map[lower.SolverKind][12]string{
	lower.Vanilla:  {"eta", "l1reg", "l2reg", "batch", "clip", "", "", "", "", "useL1Reg", "useL2Reg", "useClip"},
	lower.Momentum: {"eta", "l1reg", "l2reg", "batch", "clip", "", "momentum", "", "", "useL1Reg", "useL2Reg", "useClip"},
	lower.RMSProp:  {"eta", "", "l2reg", "", "clip", "eps", "decay", "", "", "", "useL2Reg", "useClip"},
	lower.AdaGrad:  {"eta", "", "l2reg", "", "clip", "eps", "", "", "", "", "useL2Reg", "useClip"},
	lower.Adam:     {"eta", "l1reg", "l2reg", "batch", "clip", "eps", "beta1", "beta2", "", "useL1Reg", "useL2Reg", "useClip"},
	lower.AdamW:    {"η", "l1reg", "l2reg", "batch", "clip", "ɛ", "β1", "β2", "λ", "useL1Reg", "useL2Reg", "useClip"},
}

var solverKinds = map[reflect.Type]lower.SolverKind{
	reflect.TypeFor[*G.VanillaSolver](): lower.Vanilla, reflect.TypeFor[*G.Momentum](): lower.Momentum,
	reflect.TypeFor[*G.RMSPropSolver](): lower.RMSProp, reflect.TypeFor[*G.AdaGradSolver](): lower.AdaGrad,
	reflect.TypeFor[*G.AdamSolver](): lower.Adam, reflect.TypeFor[*G.AdamW](): lower.AdamW,
}

// ReachSolver returns nil for a solver that is of none of the kinds.
func ReachSolver(solver G.Solver) (live *LiveSolver, err error) {
	kind, known := solverKinds[reflect.TypeOf(solver)]
	if !known {
		return nil, nil
	}
	live = &LiveSolver{settings: lower.Solver{Kind: kind}, Steps: new(int)}
	f, s, names := fieldsOf(solver, &err), &live.settings, solverFields[kind]
	follow(live, f, names[:9], &s.Rate, &s.L1, &s.L2, &s.Batch, &s.Clip, &s.Epsilon, &s.Beta1, &s.Beta2, &s.WeightDecay)
	follow(live, f, names[9:], &s.UseL1, &s.UseL2, &s.UseClip)
	if kind == lower.Adam {
		live.Steps = field[int](f, "iter")
	}
	if kind == lower.Vanilla || kind == lower.AdamW { // AdamW's own state is wrong, so it starts afresh
		return live, err
	}
	if live.cache = f.get("cache"); live.cache.Kind() != reflect.Slice || live.cache.Type().Elem() != dualType {
		f.differs("cache")
	}
	return live, err
}

func follow[T any](live *LiveSolver, f fields, names []string, settings ...*T) {
	for i, to := range settings {
		if names[i] != "" {
			from := field[T](f, names[i])
			live.copies = append(live.copies, func() { *to = *from })
		}
	}
}

// Settings returns the settings as they are now.
func (l *LiveSolver) Settings() *lower.Solver {
	for _, refresh := range l.copies {
		refresh()
	}
	return &l.settings
}

// HasState reports whether the solver's own state can be used. State and SetState need that.
func (l *LiveSolver) HasState() bool { return l.cache.IsValid() }

// State returns the two values that are kept for a position in the model. They are nil before its first step.
func (l *LiveSolver) State(position int) (first, second G.Value) {
	if position >= l.cache.Len() || l.cache.Index(position).IsNil() {
		return nil, nil
	}
	d := (*dual)(l.cache.Index(position).UnsafePointer())
	return d.Value, d.d
}

// SetState replaces them.
func (l *LiveSolver) SetState(position int, first, second G.Value) {
	for l.cache.Len() <= position {
		l.cache.Set(reflect.Append(l.cache, reflect.Zero(l.cache.Type().Elem())))
	}
	if a, b := l.State(position); a == first && b == second {
		return
	} else if first == nil {
		l.cache.Index(position).SetZero()
		return
	}
	entry := reflect.New(l.cache.Type().Elem().Elem())
	*(*dual)(entry.UnsafePointer()) = dual{first, second}
	l.cache.Index(position).Set(entry)
}
