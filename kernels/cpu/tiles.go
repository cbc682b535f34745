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

// panels is an operand as tiles read it: in panels, which are step elements apart and each a grid like the first.
type panels struct {
	grid
	step int
}

func (p panels) panel(i, size int) grid { return grid{unsafe.Add(p.ptr, i*p.step*size), p.row, p.col} }

// multiplyPanels multiplies at most one tile's rows of A by every panel of B.
func (t *tiler) multiplyPanels(w *worker, to, left grid, right panels, rows, cols, depth int, add bool) {
	main, size := &t.Tiles[1], t.size
	for panel := right.grid; cols > 0; cols -= main.Cols {
		switch {
		case cols < main.Cols:
			t.multiplyEdge(w, to, left, panel, rows, cols, depth, add)
		case rows < main.Rows:
			t.multiplyTiles(to, left, panel, rows, main.Cols, depth, add)
		default:
			main.Run((*byte)(to.ptr), (*byte)(left.ptr), (*byte)(panel.ptr), depth, to.row*size, left.row*size, left.col*size, panel.row*size, add)
		}
		if cols > main.Cols {
			to.ptr, panel.ptr = unsafe.Add(to.ptr, main.Cols*size), unsafe.Add(panel.ptr, right.step*size)
		}
	}
}

// multiplyEdge does a panel that is not full, by way of scratch space unless a narrower tile fits it.
func (t *tiler) multiplyEdge(w *worker, to, left, right grid, rows, cols, depth int, add bool) {
	width := t.Tiles[len(t.Tiles)-1].Cols
	if cols == width {
		t.multiplyTiles(to, left, right, rows, width, depth, add)
		return
	} else if cols > width {
		width = t.Tiles[1].Cols
	}
	edge := grid{w.edge.reserve(rows * width * t.size), width, 1}
	if add {
		movers[t.size].copy(edge, to, rows, cols)
	}
	t.multiplyTiles(edge, left, right, rows, width, depth, add)
	movers[t.size].copy(to, edge, rows, cols)
}

// multiplyTiles covers some rows with the tiles of one width, tallest first.
func (t *tiler) multiplyTiles(to, left, right grid, rows, width, depth int, add bool) {
	row, size := 0, t.size
	for i := min(rows-1, 1); row < rows; i++ {
		for tile := &t.Tiles[i]; tile.Cols == width && row+tile.Rows <= rows; row += tile.Rows {
			tile.Run((*byte)(to.at(row, 0, size)), (*byte)(left.at(row, 0, size)), (*byte)(right.ptr), depth,
				to.row*size, left.row*size, left.col*size, right.row*size, add)
		}
	}
}
