package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// A block of short rows goes through a program several rows at a time, where its operands lie. One that is broadcast
// along either axis then needs no copy.

// fitsGrids reports whether runGrids can do the block in a worker's grids.
func (k *Map) fitsGrids(w *worker, rows, cols int) bool {
	if k.gridLanes == 0 || rows < 2 || cols%k.gridLanes != 0 || cols*k.widest > tileBytes/2 {
		return false
	}
	for i, g := range w.grids {
		if g.col > 1 || g.col == 0 && i < len(w.homes) {
			return false
		}
	}
	return true
}

func (k *Map) runGrids(w *worker, rows, cols int) error {
	width, chains := cols, k.chained && rows >= simd.ChainRows && cols%k.chainer.Cols == 0
	if chains {
		width = min(cols, tileBytes/(simd.ChainRows*k.widest))
	}
	height := tileBytes / (width * k.widest)
	if chains {
		height -= height % simd.ChainRows
	}
	for row, n := 0, 0; row < rows; row += n {
		if n = min(height, rows-row); chains && n > simd.ChainRows {
			n -= n % simd.ChainRows
		}
		for col := 0; col < cols; col += width {
			if err := k.runTile(w, row, col, n, min(width, cols-col), chains && n >= simd.ChainRows); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Map) runTile(w *worker, row, col, rows, cols int, chains bool) error {
	results := len(w.homes)
	for i, index := range k.inputs {
		w.blocks[index] = w.grids[results+i].from(row, col, k.sizes[results+i])
	}
	place := func(s *step) grid {
		if s.result >= 0 {
			return w.grids[s.result].from(row, col, s.size)
		}
		return grid{unsafe.Pointer(&w.tiles[s.slot]), cols, 1}
	}
	for i := 0; i < len(k.steps); i++ {
		s := &k.steps[i]
		if chains && s.chain.steps > 0 {
			k.runChain(w, &s.chain, rows, cols, place)
			i += s.chain.steps - 1
			continue
		}
		out := place(s)
		if err := s.runGrid(w, out, rows, cols); err != nil {
			return err
		}
		w.blocks[s.index] = out
	}
	for i, r := range k.program.Results { // those that no step has written
		if to := w.grids[i].from(row, col, k.sizes[i]); to != w.blocks[r] {
			movers[k.sizes[i]].copy(to, w.blocks[r], rows, cols)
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
