package opstest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// counterpart is the reference of Alike, seen as the model has its state and its points.
type counterpart struct {
	*check
	model, reference *instance
	// points has the reference's for some of the model's, and shared the names of the slots that both have.
	points map[point]point
	shared []string
	// alone names the variables that only one side has.
	alone []string
	// last is the reference's own trace.
	last trace
}

func (c *check) alike(model, reference Model) (err error) {
	r := &counterpart{check: c, points: map[point]point{}}
	if err = c.takes("Steps", "Transposed"); err == nil {
		r.model, err = c.fuse(model, c.where("the model"))
	}
	if err == nil {
		r.reference, err = c.fuse(reference, c.where("the reference"))
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(r.pairSlots(), r.pairOutputs()); err != nil {
		return err
	}
	from := state{values: map[string]*array.Array{}}
	for _, name := range r.shared {
		from.values[name] = r.adapt(name, r.reference.initial.values[name], r.model.initial.values[name].Spec)
	}
	if err := cmp.Or(r.reference.checkBound(nil), r.model.checkBound(from.values)); err != nil {
		return err
	}
	with := comparison{check: c, got: r.model, want: r, yardstick: r, also: r.pairNamedNodes()}
	return c.eachStep(r.model, from, fusedOnHost, with.compare)
}

func (r *counterpart) pairSlots() error {
	for _, name := range r.transposed {
		if a := r.model.initial.values[name]; a == nil || len(a.Shape) != 2 {
			return errs.New(errs.ErrArgument, "opstest.Transposed: the model has no matrix %q", name)
		}
	}
	for i, s := range r.model.slots {
		if j := slices.IndexFunc(r.reference.slots, func(other slot) bool { return other.name == s.name && s.isNamed() }); j >= 0 {
			if err := r.pairSlot(i, j); err != nil {
				return err
			}
		}
	}
	return cmp.Or(r.listAlone(r.model), r.listAlone(r.reference))
}

func (s slot) isNamed() bool { return s.variable == nil || private.OwnName(s.variable) == s.name }

func (r *counterpart) pairSlot(i, j int) error {
	own, other := r.model.slots[i], r.reference.slots[j]
	if err := r.checkFit(own.name, own.spec, other.spec); err != nil {
		return errs.In(fmt.Sprintf("%q", own.name), err)
	}
	if own.isWeight() != other.isWeight() {
		return errs.New(errs.ErrArgument, "only one of the two has a gradient of %q", own.name)
	}
	r.shared, r.points[point{afterRun, i}] = append(r.shared, own.name), point{afterRun, j}
	if own.isWeight() {
		r.points[point{gradientOf, r.model.placeOf[own.variable]}] = point{gradientOf, r.reference.placeOf[other.variable]}
	}
	return nil
}

func (s slot) isWeight() bool { return s.variable != nil && s.variable.Deriv() != nil }

func (r *counterpart) listAlone(in *instance) error {
	for _, s := range in.slots {
		switch {
		case slices.Contains(r.shared, s.name):
		case s.isWeight():
			return errs.New(errs.ErrArgument, "only %v has the weight %s: give it the same name in both", in, in.title(in.placeOf[s.variable]))
		default:
			r.alone = append(r.alone, s.name)
		}
	}
	return nil
}

func (r *counterpart) pairOutputs() error {
	if len(r.model.outputs) != len(r.reference.outputs) {
		return errs.New(errs.ErrArgument, "the model has %d outputs, and the reference %d", len(r.model.outputs), len(r.reference.outputs))
	}
	for i, own := range r.model.outputs {
		other := r.reference.outputs[i]
		if err := r.checkFit("", r.model.nodes[own].spec, r.reference.nodes[other].spec); err != nil {
			return errs.In(fmt.Sprint("output ", i), err)
		}
		r.points[point{valueOf, own}] = point{valueOf, other}
	}
	return nil
}

// pairNamedNodes returns the inner nodes that have one name in both.
func (r *counterpart) pairNamedNodes() (named []point) {
	others := r.reference.namedNodes()
	for name, own := range r.model.namedNodes() {
		if other, found := others[name]; found && r.checkFit("", r.model.nodes[own].spec, r.reference.nodes[other].spec) == nil {
			r.points[point{valueOf, own}], named = point{valueOf, other}, append(named, point{valueOf, own})
		}
	}
	slices.SortFunc(named, point.compare)
	return named
}

// checkFit takes two shapes with as many elements, unless both are of matrices, which may be each other's transpose.
func (r *counterpart) checkFit(name string, own, other array.Spec) error {
	_, fits := array.Matched(own.Shape, other.Shape)
	fits = fits || own.Count() == other.Count() && (len(own.Shape) != 2 || len(other.Shape) != 2)
	if slices.Contains(r.transposed, name) {
		fits = slices.Equal([]int{own.Shape[1], own.Shape[0]}, other.Shape)
	}
	switch {
	case own.Type != other.Type && (!own.Type.IsFloat() || !other.Type.IsFloat()):
		return errs.New(errs.ErrDtype, "the model has %v, and the reference %v", own, other)
	case !fits && name != "" && own.Count() == other.Count():
		return errs.New(errs.ErrShape, "the model has %v, and the reference %v: see opstest.Transposed", own, other)
	case !fits:
		return errs.New(errs.ErrShape, "the model has %v, and the reference %v", own, other)
	}
	return nil
}

// adapt returns one side's value as the other has it.
func (r *counterpart) adapt(name string, a *array.Array, to array.Spec) *array.Array {
	view := *a
	if slices.Contains(r.transposed, name) {
		view = a.Along(array.Axes{1, 0}, to.Shape)
	}
	packed, _ := cpu.Convert(&view, to.Type) // from floats to floats, if at all
	return new(array.Over(to, packed.Data))
}

func (r *counterpart) String() string { return r.reference.name }

func (r *counterpart) run(from state, d depth) (_ trace, err error) {
	theirs := state{map[string]*array.Array{}, from.step}
	for _, name := range r.shared {
		theirs.values[name] = r.adapt(name, from.values[name], r.reference.initial.values[name].Spec)
	}
	if r.last, err = r.reference.run(theirs, d); err != nil {
		return nil, err
	}
	t := trace{}
	for own, other := range r.points {
		name, spec := r.model.slotAt(own)
		if a := r.last[other]; a != nil {
			t[own] = r.adapt(name, a, spec)
		}
	}
	return t, nil
}

// slotAt returns a point's spec, and the name of its slot if it has one.
func (in *instance) slotAt(p point) (string, array.Spec) {
	if p.kind == afterRun {
		return in.slots[p.place].name, in.slots[p.place].spec
	}
	n := in.nodes[p.place]
	if n.isVariable() {
		return in.slotOf(n.Node).name, n.spec
	}
	return "", n.spec
}

// hints looks for the inner node at which the two part, by its value: up to there each has a twin somewhere in the reference.
func (r *counterpart) hints(j *judge, first point) (lines []string) {
	if _, err := r.run(j.from, everyNode); err != nil {
		return nil
	}
	isInner := func(p point) bool {
		return j.ours[p] != nil && p.kind == first.kind && (p.kind == gradientOf || len(r.model.nodes[p.place].operands) > 0)
	}
	hasNoTwin := func(p point) bool { return !r.hasTwin(j.ours[p], p.kind, j.toleranceOf(j.ours[p])) }
	model := j.model()
	parting := model.origin(first, isInner, hasNoTwin)
	if parting != first {
		lines = append(lines, "they part earlier: no node of the reference agrees with "+model.describePoint(parting, isInner))
	}
	if parting.kind == valueOf && r.mode == training && model.isRandom(parting.place) {
		lines = append(lines, "it is random, and draws the same numbers only at the same place among such nodes: see opstest.Evaluating")
	}
	if len(r.alone) > 0 {
		lines = append(lines, "only one side has "+listed(r.alone))
	}
	return lines
}

func (r *counterpart) hasTwin(a *array.Array, k kind, tolerance float64) bool {
	for p, other := range r.last {
		if p.kind == k && other.Type.IsFloat() == a.Type.IsFloat() && other.Count() == a.Count() && gapOf(a, r.adapt("", other, a.Spec)).within(tolerance) {
			return true
		}
	}
	return false
}
