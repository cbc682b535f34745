package cpu

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// byColumns shares out work that goes down the middle axis. f gets the index of an array's first element and of a
// reduction's, and how many neighbours those have.
func byColumns(th *Threads, e prim.Extents, cost int, f func(w *worker, start, result, cols int)) error {
	width := columnsEach(th, e, cost*e.Length)
	across := ceilDiv(e.Inner, width)
	return th.over(e.Outer*across, cost*e.Length*width, func(w *worker, unit, end int) error {
		for ; unit < end; unit++ {
			outer, col := unit/across, unit%across*width
			f(w, outer*e.Length*e.Inner+col, outer*e.Inner+col, min(width, e.Inner-col))
		}
		return nil
	})
}

// scan keeps totals of type A, which for floats is float64. One column has its total in a register, and many have theirs in a row.
type scan[T, A wide] prim.Scan

func (s scan[T, A]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	dst, src, last := array.Elements[T](&out[0]), array.Elements[T](&in[0]), len(in)-1
	return byColumns(th, s.Extents, 4, func(w *worker, at, _, cols int) {
		step := s.Inner
		if s.Reverse {
			at, step = at+(s.Length-1)*step, -step
		}
		switch {
		case s.Total == prim.RunningMax:
			s.maxima(dst, src, array.Elements[int64](&out[1]), at, step, cols)
		case s.Total == prim.RunningLogSum:
			for col := range cols {
				s.logSums(dst, src, at+col, step)
			}
		case cols == 1:
			s.column(dst, src, array.Elements[T](&in[last]), at, step)
		default:
			s.columns(dst, src, array.Elements[T](&in[last]), at, step, room[A](&w.edge, cols))
		}
	})

}

func (s scan[T, A]) column(dst, src, factors []T, at, step int) {
	total, end := A(src[at]), at+s.Length*step
	dst[at], at = src[at], at+step
	switch s.Total {
	case prim.RunningSum:
		for ; at != end; at += step {
			total += A(src[at])
			dst[at] = T(total)
		}
	case prim.RunningProduct:
		for ; at != end; at += step {
			total *= A(src[at])
			dst[at] = T(total)
		}
	default:
		for ; at != end; at += step {
			total = A(total*A(factors[at])) + A(src[at])
			dst[at] = T(total)
		}
	}
}

func (s scan[T, A]) columns(dst, src, factors []T, at, step int, totals []A) {
	for i, v := range src[at:][:len(totals)] {
		totals[i], dst[at+i] = A(v), v
	}
	for range s.Length - 1 {
		at += step
		switch to, from := dst[at:][:len(totals)], src[at:][:len(totals)]; s.Total {
		case prim.RunningSum:
			for i, v := range from {
				totals[i] += A(v)
				to[i] = T(totals[i])
			}
		case prim.RunningProduct:
			for i, v := range from {
				totals[i] *= A(v)
				to[i] = T(totals[i])
			}
		default:
			for i, v := range from {
				totals[i] = A(totals[i]*A(factors[at+i])) + A(v)
				to[i] = T(totals[i])
			}
		}
	}
}

// logSums keeps the sum in units of the largest term so far.
func (s scan[T, A]) logSums(dst, src []T, at, step int) {
	largest, sum := math.Inf(-1), 0.0
	for end := at + s.Length*step; at != end; at += step {
		switch v := float64(src[at]); {
		case v == largest:
			sum++
		case v > largest:
			largest, sum = v, sum*math.Exp(largest-v)+1
		default:
			sum += math.Exp(v - largest)
		}
		dst[at] = T(largest + math.Log(sum))
	}
}

// maxima goes forward.
func (s scan[T, A]) maxima(dst, src []T, indices []int64, at, step, cols int) {
	if cols == 1 {
		largest, index := src[at], int64(0)
		for i := range int64(s.Length) {
			if v := src[at]; v >= largest || v != v {
				largest, index = v, i
			}
			dst[at], indices[at], at = largest, index, at+step
		}
		return
	}
	copy(dst[at:][:cols], src[at:])
	clear(indices[at:][:cols])
	for row := 1; row < s.Length; row++ {
		for i := at + row*step; i < at+row*step+cols; i++ {
			if dst[i], indices[i] = dst[i-step], indices[i-step]; src[i] >= dst[i] || src[i] != src[i] {
				dst[i], indices[i] = src[i], int64(row)
			}
		}
	}
}

type argMax[T wide] prim.ArgMax

func (a argMax[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	dst, src := array.Elements[int64](&out[0]), array.Elements[T](&in[0])
	return byColumns(th, a.Extents, 2, func(w *worker, at, result, cols int) {
		if a.Inner == 1 {
			dst[result] = int64(a.ofRun(src[at:][:a.Length]))
			return
		}
		best, indices := room[T](&w.edge, cols), dst[result:][:cols]
		copy(best, src[at:])
		clear(indices)
		for row := 1; row < a.Length; row++ {
			for i, v := range src[at+row*a.Inner:][:len(best)] {
				if beats(v, best[i], a.Least) {
					best[i], indices[i] = v, int64(row)
				}
			}
		}
	})
}

func beats[T wide](v, best T, least bool) bool {
	if least {
		return v < best || v != v && best == best
	}
	return v > best || v != v && best == best
}

// ofRun passes over the pieces of float32 in which the vector kernel finds nothing better.
func (a argMax[T]) ofRun(x []T) (index int) {
	const mostPieces, fewest = 16, 16
	piece := max(ceilDiv(len(x), mostPieces), fewest)
	if vector := extreme[T](a.Least).kernel(piece); vector != nil && len(x) >= 3*piece {
		var extremes [mostPieces + 1]T
		whole := len(x) / piece
		vector(bytesAt(&extremes[0]), bytesAt(&x[0]), whole, 4*piece, 4, 4*piece)
		vector(bytesAt(&extremes[whole]), bytesAt(&x[len(x)-piece]), 1, 4*piece, 0, 0)
		first := min(a.ofFew(extremes[:whole+1])*piece, len(x)-piece)
		return first + a.ofRun(x[first:][:piece])
	}
	return a.ofFew(x)
}

func (a argMax[T]) ofFew(x []T) (index int) {
	best := x[0]
	for i, v := range x {
		if beats(v, best, a.Least) {
			best, index = v, i
		}
	}
	return index
}
