package opstest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/array"
)

// comparison is a model, and what it should agree with.
type comparison struct {
	*check
	got  *instance
	want runner
	// yardstick is the side whose noise is measured.
	yardstick runner
	// rounding is the relative error of a math mode's operands, or 0.
	rounding float64
	// halvesExact asks the same bits of 16-bit floats.
	halvesExact bool
	// also are the points that count beside the results.
	also []point
}

// judge decides the points of one run.
type judge struct {
	*comparison
	from         state
	depth        depth
	ours, theirs trace
	// Each noise is measured when it is first needed.
	kinks, zeros func() noise
	largest      map[bool]float64
}

// mismatch is a failed comparison.
type mismatch struct {
	text string
	// first is the point at which the two sides part, with its gap.
	first point
	gap   gap
}

func (m *mismatch) Error() string { return m.text }

func (c *comparison) judge(from state, d depth) (*judge, error) {
	got, err := c.got.run(from, d)
	if err != nil {
		return nil, err
	}
	want, err := c.want.run(from, d)
	if err != nil {
		return nil, err
	}
	slight := func(t precision) float64 { return min(c.toleranceOr(t.tolerance), t.tolerance) / 20 }
	kinks := nudge{by: slight, sparesShort: true, pairs: 4}
	if c.rounding > 0 {
		kinks = nudge{by: func(precision) float64 { return c.rounding }, keepsSlope: true, pairs: 3}
	}
	lazily := func(n nudge) func() noise {
		return sync.OnceValue(func() noise {
			found, _ := n.measure(c.yardstick, from, d) // without which nothing more is allowed
			return found
		})
	}
	return &judge{c, from, d, got, want, lazily(kinks), lazily(nudge{by: slight, pairs: 2}), map[bool]float64{}}, nil
}

func (s *settings) toleranceOr(byDefault float64) float64 {
	return *cmp.Or(s.tolerance, &byDefault)
}

func (c *comparison) toleranceOf(a *array.Array) float64 {
	if c.halvesExact && a.Type.IsHalf() || !a.Type.IsFloat() {
		return c.toleranceOr(0)
	}
	return c.toleranceOr(max(precisions[a.Type].tolerance, 2*c.rounding))
}

// differs is false for a point that one side lacks.
func (j *judge) differs(p point) bool {
	if j.ours[p] == nil || j.theirs[p] == nil {
		return false
	}
	if !j.ours[p].Equal(j.theirs[p].Spec) {
		return true
	}
	g, tolerance := gapOf(j.ours[p], j.theirs[p]), j.toleranceOf(j.ours[p])
	if g.within(tolerance) {
		return false
	}
	if j.toleranceOr(1) == 0 || !isFinite(g.largest) {
		return true
	}
	return !j.isNoiseAroundZero(p, g, tolerance) && !j.isRounding(p, g, tolerance)
}

// isNoiseAroundZero is for a value that has no significant digit. Its noise tells how large the terms were that have cancelled.
func (j *judge) isNoiseAroundZero(p point, g gap, tolerance float64) bool {
	if g.largest > tolerance*j.largestLike(p) {
		return false
	}
	noise, epsilon := j.zeros()[p].largest, precisions[g.got.Type].epsilon
	measured := g.want
	if j.yardstick == runner(j.got) {
		measured = g.got
	}
	if sizeOf(floats(measured)).largest > 16*noise {
		return false
	}
	return g.largest <= max(tolerance*noise/epsilon, 64*epsilon*j.largestLike(p))
}

// largestLike returns the largest magnitude in all gradients, or in all other points. A cost's own gradient is 1.
func (j *judge) largestLike(p point) (largest float64) {
	isGradient := p.kind == gradientOf
	if known, found := j.largest[isGradient]; found {
		return known
	}
	if isGradient {
		largest = 1
	}
	for other, a := range j.theirs {
		if a.Type.IsFloat() && (other.kind == gradientOf) == isGradient {
			largest = max(largest, sizeOf(floats(a)).largest)
		}
	}
	j.largest[isGradient] = largest
	return largest
}

// isRounding allows a multiple of the noise. A model's floats may lose only so much to a math mode, however sensitive they are.
func (j *judge) isRounding(p point, g gap, tolerance float64) bool {
	const mostRoundings = 16
	margin := 2.0
	if j.rounding > 0 { // which rounds the activations too
		margin = 4
	}
	if j.rounding > 0 && p.kind == valueOf && g.got.Type.IsFloat() && g.largest > mostRoundings*j.rounding*g.scale {
		return false
	}
	noise, allowed := j.kinks()[p], tolerance*g.scale
	if g.largest > allowed+margin*noise.largest || g.rms > allowed+margin*noise.rms {
		return false
	}
	if j.depth == resultsOnly {
		j.note("rounding errors", fmt.Sprintf("%s differs by %.2g of its largest magnitude, as it does when the variables change in their last digits",
			j.got.result(p), g.largest/g.scale))
	}
	return true
}

// points returns those that decide, each once.
func (c *comparison) points() []point {
	results := c.got.results()
	return append(results, slices.DeleteFunc(slices.Clone(c.also), func(p point) bool { return slices.Contains(results, p) })...)
}

// compare runs both sides once. It returns a *mismatch if they differ.
func (c *comparison) compare(from state) error {
	j, err := c.judge(from, resultsOnly)
	if err != nil {
		return err
	}
	var failed []point
	for _, p := range c.points() {
		if j.differs(p) {
			failed = append(failed, p)
		} else if j.has(p) && isAllNaN(j.ours[p]) {
			c.note("nothing to compare", c.got.result(p)+" is NaN in every element, on both sides")
		}
	}
	if len(failed) == 0 {
		return nil
	}
	inner, err := c.judge(from, everyNode)
	if err == nil && inner.differs(failed[0]) {
		j = inner
	}
	m := j.explain(failed)
	if err != nil {
		return errors.Join(m, err)
	}
	return m
}
