package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// stripTiles is how many tiles high a strip is. A strip of A is packed at once, and one of the result goes through
// the epilogue at once.
const stripTiles = 8

// productBlock is one thread's block of a product. Its grids start at the block.
type productBlock struct {
	*product
	worker                *worker
	index, row, col, term int // where the block is
	rows, cols, depth     int
	a, b, c               grid
	adds                  bool // to what c holds
	// passing means that c has room for one strip alone, which then stays in L1 on its way to the epilogue.
	passing bool
}

// matrixSizes are those of a product: the result's rows and columns, the terms in a sum, and the bytes in an element.
type matrixSizes struct{ rows, cols, depth, size int }

// multiply stores a product in c, or adds it, on this thread alone.
func (w *worker) multiply(c, a, b grid, s matrixSizes, add bool) {
	p := &w.serial
	p.tiler, p.spread, p.m, p.a.grid, p.b.grid = newTiler(&simd.Active, s.size), simd.Active.Spread, s.rows, grid{col: a.col}, grid{row: b.row}
	for col, span := 0, mostBlockSpan/s.size; col < s.cols; col += span {
		block := productBlock{
			product: p, worker: w, rows: s.rows, cols: min(span, s.cols-col), depth: s.depth,
			a: a, b: b.from(0, col, s.size), c: c.from(0, col, s.size), adds: add,
		}
		_ = block.compute() // only an epilogue can fail
	}
}

func (b *productBlock) compute() error {
	if b.isByDots() && !b.adds {
		if b.size == 4 {
			multiplyByDots[float32](b)
		} else {
			multiplyByDots[float64](b)
		}
		return b.finish(0, 1)
	}
	for first := 0; first < b.depth; first += depthBlock {
		if err := b.addLayer(first, min(depthBlock, b.depth-first)); err != nil {
			return err
		}
	}
	return nil
}

// addLayer adds the terms from first on to the block. A tile's rows of A stay in L1 while the panels of B go past.
func (b *productBlock) addLayer(first, depth int) error {
	size, add := b.size, b.adds || first > 0
	packed, direct := b.layer(first, depth, add)
	for row, height := 0, b.stripRows(); row < b.rows; row += height {
		rows := min(height, b.rows-row)
		if direct < b.cols {
			b.multiplyStrip(b.result(row).from(0, direct, size), b.a.from(row, first, size), packed, rows, b.cols-direct, depth, add)
		}
		if first+depth == b.depth {
			if err := b.finish(row, rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// stripRows is a whole number of tiles and of an epilogue's groups.
func (b *productBlock) stripRows() int {
	const passingBytes = 12 << 10
	if unit := 2 * b.Tiles[1].Rows; b.passing {
		if b.Tiles[1].Rows%simd.ChainRows == 0 {
			unit /= 2
		}
		return max(passingBytes/(unit*b.cols*b.size), 1) * unit
	}
	return stripTiles * b.Tiles[1].Rows
}

func (b *productBlock) heldRows() int {
	if b.passing {
		return min(b.rows, b.stripRows())
	}
	return b.rows
}

// result returns c from the first row of a strip on.
func (b *productBlock) result(row int) grid {
	if b.passing {
		return b.c
	}
	return b.c.from(row, 0, b.size)
}

// layer returns a layer of B in panels, but for the first columns, which it has multiplied where they are.
func (b *productBlock) layer(first, depth int, add bool) (packed panels, direct int) {
	if b.panels != nil {
		return b.panels.at(b.term+first, b.col), 0
	}
	right := b.b.from(first, 0, b.size)
	switch direct = b.multiplyUnpacked(b.a.from(0, first, b.size), right, depth, add); {
	case b.isPanel(right, b.depth-first-depth):
		packed = panels{grid: right}
	case direct < b.cols:
		packed = b.pack(&b.worker.packedB, right.from(0, direct, b.size), depth, b.cols-direct, b.Tiles[1].Cols)
	}
	return packed, direct
}

// multiplyUnpacked reads B where it is if the block is so low that packing would not pay. It returns how many columns
// it did.
func (b *productBlock) multiplyUnpacked(left, right grid, depth int, add bool) (col int) {
	if b.m == 1 && right.row == 1 && left.col == 1 && right.col != 1 {
		return b.multiplyColumns(left, right, depth, add)
	}
	if b.rows > b.Tiles[1].Rows || right.col != 1 {
		return 0
	}
	narrowest := b.narrowest()
	for _, width := range [...]int{b.Tiles[min(b.rows-1, 1)].Cols, b.Tiles[1].Cols, narrowest} {
		for ; col+width <= b.cols; col += width {
			b.multiplyTile(b.c.from(0, col, b.size), left, right.from(0, col, b.size), b.rows, width, depth, add)
		}
	}
	if col == 0 || col == b.cols {
		return col
	}
	// The last tile overlaps the one before, so it goes by way of scratch space.
	rest, edge := b.cols-col, grid{b.worker.edge.reserve(b.rows * narrowest * b.size), narrowest, 1}
	if add {
		movers[b.size].copy(edge, b.c.from(0, b.cols-narrowest, b.size), b.rows, narrowest)
	}
	b.multiplyTile(edge, left, right.from(0, b.cols-narrowest, b.size), b.rows, narrowest, depth, add)
	movers[b.size].copy(b.c.from(0, col, b.size), edge.from(0, narrowest-rest, b.size), b.rows, rest)
	return b.cols
}

// multiplyColumns is multiplyUnpacked for one row, and a B whose columns are contiguous.
func (b *productBlock) multiplyColumns(left, right grid, depth int, add bool) (col int) {
	if b.Columns.Run == nil || depth*b.size%simd.ChunkBytes != 0 {
		return 0
	}
	for ; col+b.Columns.Cols <= b.cols; col += b.Columns.Cols {
		b.Columns.Run((*byte)(b.c.at(0, col, b.size)), (*byte)(left.ptr), (*byte)(right.at(0, col, b.size)),
			depth*b.size/simd.ChunkBytes, right.col*b.size, add)
	}
	return col
}

// isPanel reports whether a layer of B, which has some more rows after it, is as narrow and dense as a panel would be.
// The narrowest tile then reads on into the next rows, and those results are thrown away.
func (b *productBlock) isPanel(right grid, rowsAfter int) bool {
	narrowest := b.narrowest()
	return right.col == 1 && right.row == b.cols && b.cols <= narrowest && (rowsAfter+1)*b.cols >= narrowest
}

// multiplyStrip packs some rows of A first, unless they are contiguous, or those of a small A that are read once.
func (b *productBlock) multiplyStrip(to, a grid, right panels, rows, cols, depth int, add bool) {
	const small = 64 << 10 // bytes
	if a.col == 1 || b.cols <= b.Tiles[1].Cols && depth*a.col*b.size <= small {
		b.multiplyRows(b.worker, to, a, right, rows, cols, depth, add)
		return
	}
	height := b.Tiles[1].Rows
	packed := b.pack(&b.worker.packedA, a.transposed(), depth, rows, height)
	for i := 0; i*height < rows; i++ {
		b.multiplyPanels(b.worker, to.from(i*height, 0, b.size), packed.panel(i, b.size).transposed(), right, min(height, rows-i*height), cols, depth, add)
	}
}

// pack copies a (depth, cols) grid into panels of the given width, of which the last may end in numbers that mean nothing.
func (b *productBlock) pack(to *scratch, from grid, depth, cols, width int) panels {
	packed := panelLayout(depth, width, b.size)
	packed.ptr = to.reserve(ceilDiv(cols, width) * packed.step * b.size)
	b.fill(packed, from, depth, cols, width)
	return packed
}

func panelLayout(depth, width, size int) panels {
	const spreadUnit = 32 // bytes
	pitch := roundUp(width, spreadUnit/size)
	return panels{grid{row: pitch, col: 1}, depth*pitch + cacheLine/size} // the extra line keeps the panels from sharing cache sets
}

func (p *product) fill(packed panels, from grid, depth, cols, width int) {
	size, count, pitch, step, done := p.size, ceilDiv(cols, width), packed.row, packed.step, 0
	spread := p.spread[pitch*size] // it reads a whole pitch for each panel
	if from.col != 1 {
		spread = nil
	}
	if spread != nil && cols >= pitch {
		done = (cols-pitch)/width + 1
		spread((*byte)(packed.ptr), (*byte)(from.ptr), depth, done, from.row*size, width*size, step*size)
	}
	for i := done; i < count; i++ {
		panel, source, filled, row := packed.panel(i, size), from.from(0, i*width, size), min(width, cols-i*width), 0
		if spread != nil && from.row > 0 { // all but the last rows are followed by more of the operand
			if row = max(depth-ceilDiv(pitch-filled, from.row), 0); row > 0 {
				spread((*byte)(panel.ptr), (*byte)(source.ptr), row, 1, from.row*size, 0, 0)
			}
		}
		if row == depth {
			continue
		}
		if filled < width {
			clear(unsafe.Slice((*byte)(panel.at(row, 0, size)), (depth-row)*pitch*size))
		}
		movers[size].copy(panel.from(row, 0, size), source.from(row, 0, size), depth-row, filled)
	}
}

// finish takes some rows of the block, which are complete, through the epilogue, or past the cache to their place.
func (b *productBlock) finish(row, rows int) error {
	if b.then == nil {
		for i := 0; i < rows && b.streams != 0; i++ {
			streamRow(b.locate(&b.product.c, b.index, b.row+row+i, b.col, b.size).ptr, b.result(row).at(i, 0, b.size), b.cols*b.size)
		}
		return nil
	}
	w := b.worker
	w.fit(b.then)
	for i := range w.grids {
		if i == b.own {
			w.grids[i] = b.result(row)
		} else {
			w.grids[i] = b.locate(&b.sides[i], b.index, b.row+row, b.col, b.then.sizes[i])
		}
	}
	return runBlock(w, rows, b.cols, distance{streams: b.streams})
}
