package opstest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// explain reports the first of the results that have failed.
func (j *judge) explain(failed []point) *mismatch {
	model := j.model()
	m := &mismatch{first: model.origin(failed[0], j.has, j.differs)}
	lines := []string{fmt.Sprintf("%v differs from %v in %s", j.got, j.want, j.got.result(failed[0]))}
	if len(failed) > 1 {
		lines[0] += fmt.Sprintf(" and %d more", len(failed)-1)
	}
	lines = append(lines, "the first to differ is "+model.describePoint(m.first, j.has))
	if got, want := j.ours[m.first], j.theirs[m.first]; got.Equal(want.Spec) {
		m.gap = gapOf(got, want)
		lines = append(lines, m.gap.show(j.got.String(), j.want.String()))
	} else {
		lines = append(lines, fmt.Sprintf("%v has %v, %v has %v", j.got, got.Spec, j.want, want.Spec))
	}
	if h, hints := j.want.(hinter); hints {
		lines = append(lines, h.hints(j, m.first)...)
	}
	m.text = strings.Join(lines, "\n\t")
	return m
}

// model returns the instance that has given the values.
func (j *judge) model() *instance {
	if j.depth == everyNode && j.got.unfused != nil {
		replaced, _ := j.got.unfused() // which has run
		return replaced
	}
	return j.got
}

// hinter is a runner that can say more of a mismatch.
type hinter interface {
	hints(j *judge, first point) []string
}

func (j *judge) has(p point) bool { return j.ours[p] != nil && j.theirs[p] != nil }

// origin walks back from a point that differs, to the earliest one that it depends on through others that differ.
func (in *instance) origin(from point, has, differs func(point) bool) point {
	first, seen := from, map[point]bool{from: true}
	for queue := []point{from}; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; has(p) && p.compare(first) < 0 {
			first = p
		}
		for _, source := range in.sources(queue[0]) {
			if !seen[source] && (!has(source) || differs(source)) {
				queue = append(queue, source)
			}
			seen[source] = true
		}
	}
	return first
}

// compare gives the order of a run: the forward pass, the backward pass, and the state.
func (p point) compare(other point) int {
	if p.kind == gradientOf && other.kind == gradientOf {
		return other.place - p.place
	}
	return cmp.Or(int(p.kind-other.kind), p.place-other.place)
}

// sources returns the points that another is computed from.
func (in *instance) sources(p point) (points []point) {
	switch p.kind {
	case valueOf:
		for _, o := range in.nodes[p.place].operands {
			points = append(points, point{valueOf, o})
		}
		if !in.nodes[p.place].isForward() { // an output that is a gradient
			for _, of := range in.nodes[p.place].DerivOf() {
				points = []point{{gradientOf, in.placeOf[of]}}
			}
		}
	case gradientOf:
		for _, reader := range in.differentiatedReaders(p.place) {
			points = append(points, point{gradientOf, reader}, point{valueOf, reader})
		}
	case afterRun:
	}
	return points
}

func (in *instance) differentiatedReaders(place int) []int {
	return slices.DeleteFunc(slices.Compact(slices.Clone(in.nodes[place].readers)), func(r int) bool { return !in.nodes[r].differentiated })
}

// describePoint names the ops that a gradient comes back through, as far as the nearest nodes whose own gradient is known.
func (in *instance) describePoint(p point, has func(point) bool) string {
	switch p.kind {
	case valueOf:
		return in.describe(p.place)
	case afterRun:
		return in.result(p)
	default:
		var through []string
		for _, reader := range in.passedBy(p.place, has) {
			through = append(through, in.describe(reader))
		}
		const most = 3
		if len(through) > most {
			through = append(through[:most], fmt.Sprint(len(through)-most, " more"))
		}
		return fmt.Sprintf("the gradient of %s, which comes back through %s", in.title(p.place), strings.Join(through, ", and through "))
	}
}

func (in *instance) passedBy(place int, has func(point) bool) (readers []int) {
	seen := map[int]bool{}
	for queue := in.differentiatedReaders(place); len(queue) > 0; queue = queue[1:] {
		switch r := queue[0]; {
		case seen[r]:
		case has(point{gradientOf, r}) || !in.isDropped(r):
			readers = append(readers, r)
		default:
			queue = append(queue, in.differentiatedReaders(r)...)
		}
		seen[queue[0]] = true
	}
	return readers
}

// isDropped reports whether a node has become part of another's op.
func (in *instance) isDropped(place int) bool { return private.IsRetired(in.nodes[place].Node) }

// isRandom reports whether a node draws numbers.
func (in *instance) isRandom(place int) bool {
	n := in.nodes[place]
	return slices.ContainsFunc(vm.Operands(n.Node), func(o *G.Node) bool { return vm.DrawsOf(o.Op()) != nil })
}
