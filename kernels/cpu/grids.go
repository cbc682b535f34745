package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// A block goes through a program several rows at a time, where its operands lie, if the rows are short or the program
// has a chain. An operand that is broadcast along either axis then needs no copy.

// gridCols returns how many columns runGrids can do of the block in a worker's grids: all, none, or whole groups of a chain.
func (k *Map) gridCols(w *worker, rows, cols int) int {
	if k.gridLanes == 0 || rows < 2 {
		return 0
	}
	for i, g := range w.grids {
		if g.col > 1 || g.col == 0 && i < len(w.homes) {
			return 0
		}
	}
	if cols%k.gridLanes == 0 && cols*k.widest <= tileBytes/2 {
		return cols
	}
	for _, c := range k.chainers {
		if group := max(c.Cols, k.gridLanes); rows >= simd.ChainRows && cols >= group {
			return cols - cols%group
		}
	}
	return 0
}

// folds reports whether runFolded can do the block in a worker's grids, and is the best way.
func (k *Map) folds(w *worker, rows, cols int) bool {
	const longRow = 1024
	if len(k.steps) < 2 || k.chainers == nil || k.needsSlots(&k.chainers[0]) || rows >= simd.ChainRows && cols < longRow {
		return false
	}
	for i, g := range w.grids {
		if g.col > 1 || g.col == 0 && i < len(w.homes) {
			return false
		}
	}
	return cols >= simd.ChainRows*k.chainers[0].Cols
}

// runFolded takes each long row through a program that is one chain, as if it were many short ones. So it reads the memory in
// order. The last group may overlap the one before, unless the program works in place.
func (k *Map) runFolded(w *worker, rows, cols int, far distance) error {
	t := tileOfGrids{cols: k.chainers[0].Cols, chainer: &k.chainers[0], streams: far.streams}
	if far.cold {
		t.ahead = tileBytes / (4 * t.cols)
	}
	w.unfolded = append(w.unfolded[:0], w.grids...)
	run := func(row, col, groups int) {
		for i, g := range w.unfolded {
			w.grids[i] = grid{g.at(row, col, k.sizes[i]), g.col * t.cols, g.col}
		}
		t.rows = groups * simd.ChainRows
		_ = k.runTile(w, &t) // a chain cannot fail
	}
	group := simd.ChainRows * t.cols
	tail := cols % group
	overlaps := tail > 0 && w.inPlace() == 0
	for row := range rows {
		if run(row, 0, cols/group); overlaps {
			run(row, cols-group, 1)
		}
	}
	copy(w.grids, w.unfolded)
	if clear(w.unfolded); tail == 0 || overlaps {
		return nil
	}
	return runTail(w, rows, cols, tail, far)
}

// inPlace has a bit for each result that is where an operand is.
func (w *worker) inPlace() (results uint) {
	for i, result := range w.grids[:len(w.homes)] {
		if slices.ContainsFunc(w.grids[len(w.homes):], func(g grid) bool { return g.ptr == result.ptr }) {
			results |= 1 << i
		}
	}
	return results
}

// distance says how far from the core a block's arrays are.
type distance struct {
	// cold means that the block is one of many whose rows follow each other, too many for the core's own cache.
	cold bool
	// streams has a bit for each result that may bypass the cache. The caller of a block then owes a simd.Fence.
	streams uint
}

// runWhereItLies computes the block in a worker's grids with no copy of an operand, and reports whether that is possible.
func runWhereItLies(w *worker, rows, cols int, far distance) (bool, error) {
	if far.streams != 0 {
		far.streams &^= w.inPlace()
	}
	if w.k.folds(w, rows, cols) {
		return true, w.k.runFolded(w, rows, cols, far)
	}
	first := w.k.gridCols(w, rows, cols)
	if first == 0 {
		return false, nil
	}
	return true, runGridsAndTail(w, rows, cols, first, far)
}

func runGridsAndTail(w *worker, rows, cols, first int, far distance) error {
	if err := w.k.runGrids(w, rows, first, far); err != nil || first == cols {
		return err
	}
	return runTail(w, rows, cols, w.widenTail(cols-first, cols), far)
}

// runTail computes the last columns of a block.
func runTail(w *worker, rows, cols, tail int, far distance) error {
	for i, g := range w.grids {
		w.grids[i] = g.from(0, cols-tail, w.k.sizes[i])
	}
	return runBlock(w, rows, tail, distance{cold: far.cold})
}

// widenTail returns how many of a block's last columns to compute, for a tail that fills no group. A whole group costs
// less, and overlaps what is done, so no result may be in an operand's place.
func (w *worker) widenTail(tail, cols int) int {
	if w.inPlace() != 0 {
		return tail
	}
	for _, c := range slices.Backward(w.k.chainers) {
		if group := max(c.Cols, w.k.gridLanes); tail <= group && group <= cols {
			return group
		}
	}
	return tail
}

// tileOfGrids is a part of the block that goes through the whole program at once.
type tileOfGrids struct {
	row, col, rows, cols int
	// chainer is nil if the steps run one by one.
	chainer *simd.Chain
	// ahead, unless 0, is how many rows further on it fetches while it computes a group.
	ahead   int
	streams uint // as a distance has them
}

// place returns where a step's value goes.
func (t *tileOfGrids) place(w *worker, s *step) grid {
	if s.result >= 0 {
		return w.grids[s.result].from(t.row, t.col, s.size)
	}
	return grid{unsafe.Pointer(&w.tiles[s.slot]), t.cols, 1}
}

// runGrids leaves the rows that fill no group of a chain to the steps' own kernels.
func (k *Map) runGrids(w *worker, rows, cols int, far distance) error {
	chainer, grouped := k.chainerFor(rows, cols), rows-rows%simd.ChainRows
	if chainer == nil {
		return k.runTiles(w, tileOfGrids{rows: rows, cols: cols}, cols)
	}
	// The processor follows only so many arrays by itself. The rows after a low block are mostly another thread's.
	const manyArrays, highBlock = 8, 8 * simd.ChainRows
	groups := tileOfGrids{rows: grouped, cols: cols, chainer: chainer, streams: far.streams}
	if far.cold || len(w.grids) >= manyArrays && rows >= highBlock {
		groups.ahead = simd.ChainRows
	}
	err := k.runTiles(w, groups, min(cols, tileBytes/(simd.ChainRows*k.widest)))
	if err != nil || grouped == rows {
		return err
	}
	return k.runTiles(w, tileOfGrids{row: grouped, rows: rows - grouped, cols: cols}, min(cols, tileBytes/k.widest))
}

// runTiles cuts some rows into tiles whose values fit the slots.
func (k *Map) runTiles(w *worker, all tileOfGrids, width int) error {
	if !k.needsSlots(all.chainer) {
		return k.runTile(w, &all)
	}
	t, height := all, tileBytes/(width*k.widest)
	if t.chainer != nil {
		height -= height % simd.ChainRows
	}
	for end := all.row + all.rows; t.row < end; t.row += height {
		for t.col = 0; t.col < all.cols; t.col += width {
			t.rows, t.cols = min(height, end-t.row), min(width, all.cols-t.col)
			if err := k.runTile(w, &t); err != nil {
				return err
			}
		}
	}
	return nil
}

// needsSlots reports whether one kernel hands a value to another.
func (k *Map) needsSlots(chainer *simd.Chain) bool {
	if chainer != nil {
		return k.steps[0].chain.steps < len(k.steps)
	}
	return len(k.steps) > 1 || k.steps[0].result < 0
}

func (k *Map) runTile(w *worker, t *tileOfGrids) error {
	results := len(w.homes)
	for i, index := range k.inputs {
		w.blocks[index] = w.grids[results+i].from(t.row, t.col, k.sizes[results+i])
	}
	for i := 0; i < len(k.steps); i++ {
		s := &k.steps[i]
		if t.chainer != nil && s.chain.steps > 0 {
			k.runChain(w, &s.chain, t)
			i += s.chain.steps - 1
			continue
		}
		out := t.place(w, s)
		if err := s.runGrid(w, out, t.rows, t.cols); err != nil {
			return err
		}
		w.blocks[s.index] = out
	}
	for i, r := range k.program.Results { // those that no step has written
		if to := w.grids[i].from(t.row, t.col, k.sizes[i]); to != w.blocks[r] {
			movers[k.sizes[i]].copy(to, w.blocks[r], t.rows, t.cols)
		}
	}
	return nil
}

// runGrid computes one step, as one run if its operands allow that.
func (s *step) runGrid(w *worker, out grid, rows, cols int) error {
	a, b, c := w.blocks[s.args[0]], w.blocks[s.args[len(s.args)-1]], &w.call
	switch {
	case out.row == cols && a.row == a.col*cols && b.row == b.col*cols:
		rows, cols = 1, rows*cols
	case s.vector.Grid != nil:
		s.vector.Grid((*byte)(out.ptr), (*byte)(a.ptr), (*byte)(b.ptr), rows, cols/s.vector.Lanes,
			out.row*s.size, a.row*s.argSize, b.row*s.argSize, a.col, b.col)
		return nil
	}
	for row := range rows {
		c.dst, c.n = out.at(row, 0, s.size), cols
		c.src[0], c.src[1] = operand{a.at(row, 0, s.argSize), a.col}, operand{b.at(row, 0, s.argSize), b.col}
		repeats := a.col|b.col == 0
		if repeats {
			c.n = 1
		}
		if err := s.run(c, false); err != nil {
			return err
		}
		if to := out.from(row, 0, s.size); repeats {
			movers[s.size].copy(to.from(0, 1, s.size), grid{ptr: to.ptr}, 1, cols-1)
		}
	}
	return nil
}
