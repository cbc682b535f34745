package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/scalar"
)

// attentionGradient gives each block a key head, whose gradients it sums over the strips in their order.
type attentionGradient[T scalar.Float] struct{ attention[T] }

func (a *attentionGradient[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	a.bind(out, in)
	return th.parallel(a, a.batch*a.heads/a.group, 3*a.cost())
}

func (a *attentionGradient[T]) do(w *worker, block int) error {
	entry, first := block*a.group/a.heads, block*a.group%a.heads
	for i := 1; i <= 2; i++ {
		a.clear(a.ofKeys(&a.out[i], strip{entry: entry, head: first}), a.keys)
	}
	for head := first; head < first+a.group; head++ {
		for index := range a.strips() {
			if s := a.strip(entry, head, index); s.seen > 0 {
				a.add(w, s)
			} else {
				a.clear(a.ofQueries(&a.out[0], s), s.rows)
			}
		}
	}
	return nil
}

func (a *attentionGradient[T]) clear(g grid, rows int) {
	for row := range rows {
		clear(rowOf[T](g, row, a.size))
	}
}

// add computes a strip's probabilities again. The gradient of a score is its probability, times the gradient of that less
// the row's mean of those, which is also the result times its gradient.
func (a *attentionGradient[T]) add(w *worker, s strip) {
	saved := a.in[len(a.in)-3:]
	result, statistics, g := a.ofQueries(&saved[0], s), a.ofQueries(&saved[1], s), a.ofQueries(&saved[2], s)
	probabilities, queries := a.scores(w, s)
	w.apply(a.programs.probabilities, s.rows, s.seen, probabilities, probabilities,
		grid{statistics.ptr, statistics.row, 0}, grid{statistics.at(0, 1, a.bytes), statistics.row, 0})
	slopes, perRow := a.scoresRoom(&w.products, s), room[T](&w.block, s.rows*(a.size+1))
	means, terms := column(perRow), grid{column(perRow[s.rows:]).ptr, a.size, 1}
	w.apply(a.programs.scaled, s.rows, a.size, terms, result, g)
	sumRuns[T](w, means, terms, s.rows, a.size)
	w.multiply(slopes, g, a.ofKeys(&a.in[2], s).transposed(), matrixSizes{s.rows, s.seen, a.size, a.bytes}, false)
	a.drop(s, slopes)
	w.apply(a.programs.slopes, s.rows, s.seen, slopes, slopes, means, probabilities)
	a.factor(w, s, slopes)
	a.drop(s, probabilities)
	ofKeys, ofQueries := matrixSizes{s.seen, a.size, s.rows, a.bytes}, a.ofQueries(&a.out[0], s)
	w.multiply(a.ofKeys(&a.out[2], s), probabilities.transposed(), g, ofKeys, true)
	w.multiply(a.ofKeys(&a.out[1], s), slopes.transposed(), queries, ofKeys, true)
	w.multiply(ofQueries, slopes, a.ofKeys(&a.in[1], s), matrixSizes{s.rows, a.size, s.seen, a.bytes}, false)
	w.apply(a.programs.scaled, s.rows, a.size, ofQueries, ofQueries, grid{ptr: unsafe.Pointer(&a.scale)})
}
