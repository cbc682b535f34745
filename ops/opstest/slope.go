package opstest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
)

// objective is a function to a number, which it gives with the size of its rounding error.
type objective func(x *array.Array) (f, uncertainty float64, err error)

// slope is a gradient to check against central differences.
type slope struct {
	f           objective
	x, gradient *array.Array
	// tolerance is nil for the dtype's default.
	tolerance *float64
}

// differencing is how to go about a dtype: the longest step as a fraction of a typical element, and the default tolerance.
type differencing struct{ step, tolerance float64 }

func (s slope) method() differencing {
	method := differencing{0x1p-5, 1e-2}
	if s.x.Type == dtype.Float64 {
		method = differencing{0x1p-14, 1e-6}
	}
	method.step *= cmp.Or(sizeOf(floats(s.x)).rms, 1)
	method.tolerance = *cmp.Or(s.tolerance, &method.tolerance)
	return method
}

// direction is one in which x moves.
type direction struct {
	name string
	d    []float64
	// typical is how large the slope is in such a direction.
	typical float64
}

// directions are the largest element and a few others, the gradient's signs, and random ones, which see every element.
func (s slope) directions() (all []direction) {
	g, random := floats(s.gradient), rand.New(rand.NewPCG(1, 2))
	magnitudes, signs, scattered, total := make([]float64, len(g)), make([]float64, len(g)), make([]float64, len(g)), 0.0
	for i, e := range g {
		magnitudes[i], signs[i], scattered[i] = math.Abs(e), math.Copysign(1, e), math.Copysign(0.5+random.Float64(), random.Float64()-0.5)
		total += magnitudes[i]
	}
	size := sizeOf(g)
	picked := append([]int{max(slices.Index(magnitudes, size.largest), 0)}, random.Perm(len(g))[:min(len(g), 3)]...)
	for _, i := range picked {
		one := make([]float64, len(g))
		one[i] = 1
		all = append(all, direction{fmt.Sprint("at element ", coordinates(i, s.x.Shape)), one, size.largest})
	}
	return append(all, direction{"along its signs", signs, total}, direction{"in a random direction", scattered, size.rms * math.Sqrt(float64(len(g)))})
}

// verdict has the text of a difference, or whether any direction could have shown one.
type verdict struct {
	wrong    string
	resolved bool
}

func (s slope) check() (v verdict, err error) {
	if s.x.Count() == 0 {
		return verdict{resolved: true}, nil
	}
	g, tolerance := floats(s.gradient), s.method().tolerance
	for _, dir := range s.directions() {
		claimed := 0.0
		for i, d := range dir.d {
			if d != 0 {
				claimed += d * g[i]
			}
		}
		e, err := s.estimate(dir.d, claimed, tolerance*dir.typical)
		if err != nil {
			return v, err
		}
		if isFinite(e.doubt) && !(math.Abs(claimed-e.slope) <= tolerance*dir.typical+e.doubt) {
			return verdict{wrong: fmt.Sprintf("%s it is %.7g, and they give %.7g ± %.1g", dir.name, claimed, e.slope, e.doubt)}, nil
		}
		v.resolved = v.resolved || e.doubt <= dir.typical/10
	}
	return v, nil
}

type estimate struct{ slope, doubt float64 }

// difference is what one length of step gives. At a kink the slopes on the two sides stay apart, however short that is.
type difference struct{ central, apart, rounding float64 }

// estimate shortens the step until the slope is the one that is claimed. Failing that, it returns the least doubtful.
func (s slope) estimate(d []float64, claimed, allowed float64) (estimate, error) {
	const steps, shorter = 5, 4
	best, h := estimate{doubt: math.Inf(1)}, s.method().step
	var longer difference
	for i := range steps {
		now, err := s.difference(d, h)
		if err != nil || math.Abs(now.central-claimed) <= allowed {
			return estimate{slope: now.central}, err
		}
		switch doubt := 4*math.Abs(now.central-longer.central) + math.Abs(now.apart) + 8*now.rounding; {
		case i == 0:
		case doubt < best.doubt:
			best = estimate{now.central, doubt}
		case math.Abs(now.central-claimed) <= doubt: // the longer step may have smoothed over kinks
			best.doubt = max(best.doubt, math.Abs(best.slope-claimed))
		}
		longer, h = now, h/shorter
	}
	return best, nil
}

func (s slope) difference(d []float64, h float64) (difference, error) {
	var f [3]float64
	rounding := 0.0
	for side := range f {
		x := floats(s.x)
		for i := range x {
			x[i] += float64(side-1) * h * d[i]
		}
		y, uncertainty, err := s.f(rounded(x, s.x.Spec))
		if err != nil {
			return difference{}, err
		}
		f[side], rounding = y, max(rounding, uncertainty)
	}
	return difference{(f[2] - f[0]) / (2 * h), (f[2] - 2*f[1] + f[0]) / h, rounding / h}, nil
}
