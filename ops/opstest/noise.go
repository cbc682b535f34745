package opstest

import (
	"maps"
	"math"
	"math/rand/v2"

	"github.com/gorgems/gorgems/internal/array"
)

// Two right computations of a value can differ by more than a tolerance. Its terms may cancel, as in the gradient of a bias
// before a batch norm, or an operand may fall on either side of a kink, as in a rectifier. So the noise of a point is measured:
// the model runs again with its variables nudged both ways. The second difference of the results has the rounding errors and
// the jumps, and nothing of a smooth slope.

// noise has the size of that for each point.
type noise map[point]size

// nudge says how far to move an element, as a fraction of it.
type nudge struct {
	by func(t precision) float64
	// sparesShort leaves alone the numbers of few digits, such as integers. They were chosen and not rounded, and may lie on a kink.
	sparesShort bool
	// keepsSlope measures first differences.
	keepsSlope bool
	pairs      int
}

func (n nudge) measure(r runner, from state, d depth) (noise, error) {
	middle, err := r.run(from, d)
	if err != nil {
		return nil, err
	}
	found := noise{}
	for pair := range n.pairs {
		above, aboveErr := r.run(n.apply(from, pair, 1), d)
		below, belowErr := r.run(n.apply(from, pair, -1), d)
		if aboveErr != nil || belowErr != nil { // as when a nudge makes an index out of range
			continue
		}
		for p := range middle {
			if above[p] != nil && below[p] != nil {
				found[p] = found[p].max(n.difference(floats(below[p]), floats(middle[p]), floats(above[p])))
			}
		}
	}
	return found, nil
}

func (n nudge) difference(below, middle, above []float64) size {
	for i, m := range middle {
		if below[i], above[i] = below[i]-m, above[i]-m; !n.keepsSlope {
			above[i] += below[i]
		}
	}
	if n.keepsSlope {
		return sizeOf(above).max(sizeOf(below))
	}
	return sizeOf(above)
}

// apply moves equal numbers alike, so that ties stay.
func (n nudge) apply(from state, pair int, sign float64) state {
	to := state{maps.Clone(from.values), from.step}
	for name, a := range from.values {
		if a.Type.IsFloat() {
			to.values[name] = n.applyTo(a, pair, sign*n.by(precisions[a.Type]))
		}
	}
	return to
}

func (n nudge) applyTo(a *array.Array, pair int, fraction float64) *array.Array {
	const beyond12Bits = 1<<40 - 1
	elements := floats(a)
	var random rand.PCG
	for i, e := range elements {
		if bits := math.Float64bits(e); !n.sparesShort || bits&beyond12Bits != 0 {
			random.Seed(bits, uint64(pair))
			elements[i] = e * (1 + fraction*float64(int64(random.Uint64()))/(1<<63))
		}
	}
	return rounded(elements, a.Spec)
}
