package cpu

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

// attention takes a strip of one head's queries at a time, whose scores for all the keys that it sees stay in the cache.
type attention[T scalar.Float] struct {
	prim.Attention // of this run
	routine        prim.Attention
	arrays
	extras                               prim.Extras[array.Array]
	batch, heads, group                  int // the last is how many heads share a key head
	queries, keys, size, bytes, stripped int // the last two are the size of an element, and the queries in a strip
	scale                                T
	programs                             *attentionPrograms
}

// attentionPrograms work on scores, with a value for each query.
type attentionPrograms struct{ scaled, factored, masked, powers, quotients, probabilities, slopes, widened *Map }

func newAttention[T scalar.Float](r prim.Attention, c *prim.Call) *attention[T] {
	const fewestQueries, mostQueries, scoreBytes = 12, 96, 384 << 10
	q, k, t := c.In[0].Shape, c.In[1].Shape, c.In[0].Type
	a := &attention[T]{routine: r, scale: T(r.Scale), batch: q[0], heads: q[1], group: q[1] / k[1], queries: q[2], keys: k[2], size: q[3], bytes: t.Size()}
	longest := min(max(scoreBytes/a.bytes/a.keys, fewestQueries), mostQueries)
	a.stripped = min(roundUp(ceilDiv(a.queries, ceilDiv(a.queries, longest)), 4), a.queries)
	program := func(operands int, f func(x []expr.Value) expr.Value) *Map {
		p, _ := expr.Formula(t, operands, func(x []expr.Value) []expr.Value { return []expr.Value{f(x)} })
		return Compile(p)
	}
	a.programs = &attentionPrograms{
		widened:       Compile(expr.Convert(c.In[1].Type, t)),
		scaled:        program(2, func(x []expr.Value) expr.Value { return x[0].Mul(x[1]) }),
		factored:      program(2, func(x []expr.Value) expr.Value { return x[0].Mul(x[1]).ZeroIf(x[1].Equals(x[1].Num(0))) }),
		masked:        program(2, func(x []expr.Value) expr.Value { return x[0].Add(x[1]) }),
		powers:        program(2, func(x []expr.Value) expr.Value { return x[0].Sub(x[1]).Do("exp") }),
		quotients:     program(2, func(x []expr.Value) expr.Value { return x[0].Div(x[1]) }),
		probabilities: program(3, func(x []expr.Value) expr.Value { return x[0].Sub(x[1]).Sub(x[2]).Do("exp") }),
		slopes:        program(3, func(x []expr.Value) expr.Value { return x[0].Sub(x[1]).Mul(x[2]) }),
	}
	return a
}

func (a *attention[T]) strips() int { return ceilDiv(a.queries, a.stripped) }

func (a *attention[T]) cost() int { return a.batch * a.heads * a.queries * a.keys * (a.size/2 + 8) }

func (a *attention[T]) bind(out, in []array.Array) {
	a.arrays, a.Attention = arrays{out, in}, a.routine
	if a.extras, _ = prim.ExtrasOf(a.routine, in); a.MayBeCausal && array.Elements[T](a.extras.IsCausal)[0] != 0 {
		a.Attention = a.AsCausal()
	}
}

func (a *attention[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	cost := a.cost()
	if a.bind(out, in); a.Limited {
		cost = 0
		for _, length := range array.Elements[int](a.extras.Lengths) {
			if length < 0 || length > a.keys {
				return errs.New(errs.ErrRange, "a length of %d is not from 0 to the %d keys", length, a.keys)
			}
			cost += a.heads * length * (a.queries*(a.size/2+8) + 2*a.size) // the last is for reading them
		}
	}
	return th.parallel(a, a.batch*a.heads*a.strips(), cost)
}

// strip is some queries of one head, and how many keys the last of them sees.
type strip struct{ entry, head, first, rows, seen int }

func (a *attention[T]) strip(entry, head, index int) strip {
	s := strip{entry, head, index * a.stripped, min(a.stripped, a.queries-index*a.stripped), a.keys}
	if a.Causal { // whole vectors are faster, though the mask hides a few more keys
		s.seen = min(s.seen, roundUp(s.first+s.rows, cacheLine/a.bytes))
	}
	if a.Limited {
		s.seen = min(s.seen, array.Elements[int](a.extras.Lengths)[entry])
	}
	return s
}

// ofQueries returns a strip's rows of an array that has one for each query.
func (a *attention[T]) ofQueries(all *array.Array, s strip) grid {
	t := &all.Strides
	return grid{unsafe.Add(all.Ptr(), (s.entry*t[0]+s.head*t[1]+s.first*t[2])*all.Type.Size()), t[2], t[3]}
}

// ofKeys returns the rows of its key head.
func (a *attention[T]) ofKeys(all *array.Array, s strip) grid {
	return a.ofQueries(all, strip{entry: s.entry, head: s.head / a.group})
}

// seenOf is ofKeys in the working type, for the keys that the strip sees. The next call may overwrite them.
func (a *attention[T]) seenOf(w *worker, all *array.Array, s strip) grid {
	if !all.Type.IsHalf() {
		return a.ofKeys(all, s)
	}
	wide := grid{w.packedA.reserve(s.seen * a.size * a.bytes), a.size, 1}
	w.apply(a.programs.widened, s.seen, a.size, wide, a.ofKeys(all, s))
	return wide
}

func rowOf[T any](g grid, row, length int) []T {
	return unsafe.Slice((*T)(g.at(row, 0, int(unsafe.Sizeof(*new(T))))), length)
}

// column returns some numbers as an operand that has one for each row.
func column[T any](values []T) grid { return grid{unsafe.Pointer(&values[0]), 1, 0} }

// apply runs a program that cannot fail, on a result and its operands.
func (w *worker) apply(program *Map, rows, cols int, grids ...grid) {
	w.fit(program)
	copy(w.grids, grids)
	_ = runBlock(w, rows, cols, distance{})
}

// scoresRoom returns room for a strip's scores. Its pitch keeps the rows from sharing cache sets.
func (a *attention[T]) scoresRoom(memory *scratch, s strip) grid {
	pitch := roundUp(s.seen, 2*cacheLine/a.bytes) + cacheLine/a.bytes
	return grid{memory.reserve(s.rows * pitch * a.bytes), pitch, 1}
}

// scores returns a strip's, and its queries times the scale.
func (a *attention[T]) scores(w *worker, s strip) (scores, queries grid) {
	queries, scores = grid{w.transformed.reserve(s.rows * a.size * a.bytes), a.size, 1}, a.scoresRoom(&w.patches, s)
	w.apply(a.programs.scaled, s.rows, a.size, queries, a.ofQueries(&a.in[0], s), grid{ptr: unsafe.Pointer(&a.scale)})
	w.multiply(scores, queries, a.seenOf(w, &a.in[1], s).transposed(), matrixSizes{s.rows, s.seen, a.size, a.bytes}, false)
	if a.factor(w, s, scores); a.Masked {
		w.apply(a.programs.masked, s.rows, s.seen, scores, scores, a.ofQueries(a.extras.Mask, s))
	}
	for row := 0; a.Causal && row < s.rows; row++ {
		hidden := rowOf[T](scores, row, s.seen)[min(s.first+row+1, s.seen):]
		for i := range hidden {
			hidden[i] = T(math.Inf(-1))
		}
	}
	return scores, queries
}

func (a *attention[T]) factor(w *worker, s strip, matrix grid) {
	if a.Factored {
		w.apply(a.programs.factored, s.rows, s.seen, matrix, matrix, a.ofQueries(a.extras.Factors, s))
	}
}

func (a *attention[T]) do(w *worker, block int) error {
	s := a.strip(block/a.strips()/a.heads, block/a.strips()%a.heads, block%a.strips())
	result := a.ofQueries(&a.out[0], s)
	perRow := room[T](&w.block, 2*s.rows)
	largest, totals := perRow[:s.rows], perRow[s.rows:]
	if clear(perRow); s.seen > 0 {
		scores, _ := a.scores(w, s)
		extreme[T](false).ofRuns(w, column(largest), scores, s.rows, s.seen)
		for row, score := range largest {
			if math.IsInf(float64(score), -1) {
				largest[row] = 0
			}
		}
		w.apply(a.programs.powers, s.rows, s.seen, scores, scores, column(largest))
		sumRuns[T](w, column(totals), scores, s.rows, s.seen)
		a.drop(s, scores)
		w.multiply(result, scores, a.seenOf(w, &a.in[2], s), matrixSizes{s.rows, a.size, s.seen, a.bytes}, false)
		w.apply(a.programs.quotients, s.rows, a.size, result, result, column(totals))
	}
	for row, total := range totals {
		logarithm := math.Log(float64(total))
		if total == 0 && !a.KeepsNaN {
			logarithm = math.Inf(1)
			clear(rowOf[T](result, row, a.size))
		}
		if !a.Decodes {
			copy(rowOf[T](a.ofQueries(&a.out[1], s), row, 2), []T{largest[row], T(logarithm)})
		}
	}
	return nil
}

// drop clears some elements of a strip's matrix, and scales the others.
func (a *attention[T]) drop(s strip, matrix grid) {
	if a.Dropout == 0 {
		return
	}
	seed, kept := array.Elements[uint64](a.extras.Draws), 1-a.Dropout
	for row := range s.rows {
		query := s.first + row
		tiles := ((s.entry*a.heads+s.head)*ceilDiv(a.queries, 16) + query/16) * ceilDiv(a.keys, 16)
		for first := 0; first < s.seen; first += 1 + first%16/7*8 { // a draw is also for the key that comes 8 later
			var words [4]uint32
			words[0], words[1], words[2], words[3] = philox(seed[0], uint64((tiles+first/16)*64+query%8*8+first%8), seed[1])
			for key := first; key < min(first+16, s.seen); key += 8 {
				if p := (*T)(matrix.at(row, key, a.bytes)); float32(words[query/8%2*2+key/8%2]>>8)*0x1p-24 < float32(kept) {
					*p /= T(kept)
				} else {
					*p = 0
				}
			}
		}
	}
}
