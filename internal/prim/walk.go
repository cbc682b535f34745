package prim

import "slices"

// Run is neighbouring axes that one stride covers.
type Run struct{ Size, Stride int }

// Walk says in which order elements are read, whatever shape they are given. It has the longest runs, innermost first.
type Walk []Run

// WalkOf returns the walk that has some runs.
func WalkOf(runs ...Run) (w Walk) {
	for _, r := range runs {
		w = w.then(r)
	}
	return w
}

func (w Walk) then(r Run) Walk {
	switch last := len(w) - 1; {
	case r.Size == 1:
	case last >= 0 && r.Stride == w[last].Size*w[last].Stride:
		w[last].Size *= r.Size
	default:
		return append(w, r)
	}
	return w
}

// Walk returns the view's, from its first element on.
func (v View) Walk() (w Walk) {
	for i, size := range slices.Backward(v.Shape) {
		w = w.then(Run{size, v.Strides[i]})
	}
	return w
}

// Through returns the walk that reads what outer would read from a copy that w has made, or false if runs cannot express
// that. No two runs of outer may overlap.
func (w Walk) Through(outer Walk) (both Walk, ok bool) {
	for _, rest := range outer {
		unit := 1 // the distance in the copy between neighbours along a run
		for _, r := range w {
			if end := unit * r.Size; rest.Stride >= unit && rest.Stride < end && rest.Size > 1 {
				size := min(rest.Size, end/rest.Stride)
				if rest.Stride%unit != 0 || end%(size*rest.Stride) != 0 || rest.Size%size != 0 {
					return nil, false
				}
				both, rest = both.then(Run{size, rest.Stride / unit * r.Stride}), Run{rest.Size / size, rest.Stride * size}
			}
			unit *= r.Size
		}
		both = both.then(rest)
	}
	return both, true
}
