package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// tiler covers parts of a product with the tiles of one float type.
type tiler struct {
	*simd.Product
	size int // of an element
}

func newTiler(set *simd.Set, size int) tiler { return tiler{&set.Products[size], size} }

// narrowest returns the fewest columns that a tile has.
func (t *tiler) narrowest() int { return t.Tiles[len(t.Tiles)-1].Cols }

// panels is an operand as tiles read it: in panels, which are step elements apart and each a grid like the first.
type panels struct {
	grid
	step int
}

func (p panels) panel(i, size int) grid { return grid{unsafe.Add(p.ptr, i*p.step*size), p.row, p.col} }

// multiplyRows multiplies rows of A, where they are, by every panel of B.
func (t *tiler) multiplyRows(w *worker, to, left grid, right panels, rows, cols, depth int, add bool) {
	for row, height := 0, 0; row < rows; row += height {
		height = t.height(rows - row)
		t.multiplyPanels(w, to.from(row, 0, t.size), left.from(row, 0, t.size), right, height, cols, depth, add)
	}
}

// multiplyPanels multiplies at most one tile's rows of A by every panel of B.
func (t *tiler) multiplyPanels(w *worker, to, left grid, right panels, rows, cols, depth int, add bool) {
	width, size := t.Tiles[1].Cols, t.size
	run, whole := t.tile(rows, width).Run, 0
	for ; (whole+1)*width <= cols; whole++ {
		run((*byte)(to.at(0, whole*width, size)), (*byte)(left.ptr), (*byte)(right.panel(whole, size).ptr), depth,
			to.row*size, left.row*size, left.col*size, right.row*size, add)
	}
	if rest := cols - whole*width; rest > 0 {
		t.multiplyEdge(w, to.from(0, whole*width, size), left, right.panel(whole, size), rows, rest, depth, add)
	}
}

// multiplyEdge does a panel that is not full, by way of scratch space unless a narrower tile fits it.
func (t *tiler) multiplyEdge(w *worker, to, left, right grid, rows, cols, depth int, add bool) {
	width := t.narrowest()
	if cols == width {
		t.multiplyTile(to, left, right, rows, width, depth, add)
		return
	} else if cols > width {
		width = t.Tiles[1].Cols
	}
	edge := grid{w.edge.reserve(rows * width * t.size), width, 1}
	if add {
		movers[t.size].copy(edge, to, rows, cols)
	}
	t.multiplyTile(edge, left, right, rows, width, depth, add)
	movers[t.size].copy(to, edge, rows, cols)
}

// tile returns the one of a size.
func (t *tiler) tile(rows, cols int) *simd.Tile {
	switch main := &t.Tiles[1]; {
	case cols == main.Cols:
		return &t.Tiles[1+main.Rows-rows]
	case cols < main.Cols:
		return &t.Tiles[len(t.Tiles)-rows]
	}
	return &t.Tiles[0]
}

func (t *tiler) multiplyTile(to, left, right grid, rows, cols, depth int, add bool) {
	size := t.size
	t.tile(rows, cols).Run((*byte)(to.ptr), (*byte)(left.ptr), (*byte)(right.ptr), depth, to.row*size, left.row*size, left.col*size, right.row*size, add)
}

// height returns how many of some rows the next tile takes. It leaves the last one enough sums to keep the processor busy.
func (t *tiler) height(rows int) int {
	const busy = 4
	most := t.Tiles[1].Rows
	if rows <= most {
		return rows
	}
	return min(most, max(rows-busy, ceilDiv(rows, 2)))
}
