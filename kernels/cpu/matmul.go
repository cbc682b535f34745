package cpu

import (
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// A product is cut into blocks of the result, which threads take. No thread waits for another: each packs what its
// block needs. An element is summed in order over each depthBlock terms, and those sums are added in order, so its
// bits depend neither on the blocks nor on the operands' layout.
const (
	depthBlock    = 256
	mostBlockRows = 512
	mostBlockSpan = 1024 // bytes in a row of a block, so that its packed part of B stays in L2

	// A long product with a small result has too few blocks to share out, so it is cut along its depth too.
	splitBelowCount = 1 << 15
	splitDepth      = 8 * depthBlock
	mostSplits      = 64
)

// Epilogue is a program that runs on a product while its blocks are in the cache. Its arrays have the product's shape.
type Epilogue struct {
	Program *Map
	Results []array.Array
	// Operands has a place for the product at index Product.
	Operands []array.Array
	Product  int
}

// MatMul multiplies the float matrices in the last two axes of a and b, which may have any strides. All three arrays
// have the same leading axes, and none is empty. dst is packed. It may lack Data if only the epilogue needs it.
// If a is one row of float32, b may be a matrix of bfloat16 whose columns are contiguous.
func MatMul(th *Threads, dst, a, b *array.Array, with Extras) error {
	p := products.Get().(*product)
	defer p.release()
	p.prepare(&simd.Active, dst, a, b, with.Then)
	p.panels, p.inOrder, p.bfloat16 = with.Panels, with.InOrder, b.Type == dtype.BFloat16 && with.Panels == nil
	p.chooseStreams(dst, a, with.Then)
	return p.run(th, dst, with.Then)
}

// Extras is what a product may have beyond its factors.
type Extras struct {
	Then *Epilogue
	// Panels have been filled from b, which has several columns and then needs no Data.
	Panels *Panels
	// Without InOrder, a result with one row or column is summed in another order if both factors are contiguous along the sum.
	InOrder bool
}

// matrices is a stack of grids.
type matrices struct {
	grid
	leading array.Strides
}

func stacked(a *array.Array) matrices {
	rank := len(a.Shape)
	return matrices{grid{a.Ptr(), a.Strides[rank-2], a.Strides[rank-1]}, a.Strides}
}

// product is one MatMul.
type product struct {
	tiler
	spread  map[int]simd.Spread
	leading []int
	m, n, k int
	a, b, c matrices
	panels  *Panels // of b, or nil
	inOrder bool
	// bfloat16 means that b has those, and is read as it is.
	bfloat16 bool
	// The epilogue, if there is one, its results and then its operands, and the product's index among those.
	then  *Map
	sides []matrices
	own   int
	// streams has a bit for each of its results that bypasses the cache, or without one is 1 if the product does.
	streams uint

	blockRows, blockCols int
	down, across         int
	splits, splitDepth   int
	partials             scratch
}

var products = sync.Pool{New: func() any { return new(product) }}

func (p *product) release() {
	clear(p.sides)
	*p = product{sides: p.sides[:0], partials: p.partials}
	products.Put(p)
}

func (p *product) prepare(set *simd.Set, dst, a, b *array.Array, then *Epilogue) {
	rank := len(dst.Shape)
	p.tiler, p.spread, p.leading = newTiler(set, dst.Type.Size()), set.Spread, dst.Shape[:rank-2]
	p.m, p.n, p.k = dst.Shape[rank-2], dst.Shape[rank-1], a.Shape[rank-1]
	p.a, p.b, p.c = stacked(a), stacked(b), stacked(dst)
	p.splits, p.splitDepth = 1, p.k
	if dst.Count() < splitBelowCount && p.k >= 2*splitDepth {
		p.splitDepth = ceilDiv(p.k, min(p.k/splitDepth, mostSplits)*depthBlock) * depthBlock
		p.splits = ceilDiv(p.k, p.splitDepth)
	} else if then != nil {
		p.attach(then)
	}
	if p.n == 1 {
		p.transpose()
	}
}

// chooseStreams leaves alone a deep product, whose arithmetic hides the reading of what it overwrites.
func (p *product) chooseStreams(dst, a *array.Array, then *Epilogue) {
	if p.k > depthBlock || min(p.m, p.n) == 1 || dst.Bytes() < farBytes {
		return
	}
	if then == nil {
		p.streams = uint(oneIf(outgrowsCache(dst.Bytes(), dst.Bytes()+len(a.Data))))
		return
	}
	for i := range then.Results {
		p.streams |= uint(oneIf(outgrowsCache(then.Results[i].Bytes(), bytesIn(then.Results)+bytesIn(then.Operands)))) << i
	}
}

func (p *product) attach(then *Epilogue) {
	p.then, p.own = then.Program, len(then.Results)+then.Product
	for i := range then.Results {
		p.sides = append(p.sides, stacked(&then.Results[i]))
	}
	for i := range then.Operands {
		p.sides = append(p.sides, stacked(&then.Operands[i]))
	}
}

// transpose turns the product into that of the transposes, the other way round.
func (p *product) transpose() {
	p.m, p.n, p.a, p.b = p.n, p.m, p.b, p.a
	p.a.grid, p.b.grid, p.c.grid = p.a.transposed(), p.b.transposed(), p.c.transposed()
	for i := range p.sides {
		p.sides[i].grid = p.sides[i].transposed()
	}
}

func (p *product) run(th *Threads, dst *array.Array, then *Epilogue) error {
	if p.splits == 1 {
		return p.runBlocks(th)
	}
	bytes := dst.Bytes()
	room := unsafe.Slice((*byte)(p.partials.reserve((p.splits+1)*bytes)), (p.splits+1)*bytes)
	partials, total := array.Array{Spec: dst.Spec, Data: room[bytes:]}, *dst
	if p.c.ptr = partials.Ptr(); total.Data == nil {
		total.Data = room[:bytes]
	}
	if err := p.runBlocks(th); err != nil {
		return err
	}
	if err := Sum(th, &total, &partials, prim.Extents{Outer: 1, Length: p.splits, Inner: dst.Count()}); err != nil || then == nil {
		return err
	}
	then.Operands[then.Product] = total
	return then.Program.RunAll(th, then.Results, then.Operands)
}

func (p *product) runBlocks(th *Threads) error {
	stacks := array.Count(p.leading) * p.splits
	// A multiply-add costs a third of an element-step, and an element of b that is read from memory about one.
	cost := stacks * p.n * p.splitDepth * (p.m/3 + 1)
	if p.then != nil {
		cost += stacks * p.m * p.n * p.then.cost
	}
	// Among many threads one is always late, so a long product is cut into more blocks than there are threads. That pays
	// sooner where blocks pack nothing.
	const manyThreads, blocksEach = 4, 3
	shares, longShare := th.worth(cost), 32*threadCost
	if p.panels != nil {
		longShare = 2 * threadCost
	}
	if shares >= manyThreads && cost >= shares*longShare {
		shares *= blocksEach
	}
	p.chooseBlocks(stacks, shares)
	return th.parallel(p, stacks*p.down*p.across, cost)
}

// chooseBlocks picks the cut that ends soonest. Smaller blocks share out more evenly, but read the operands more often.
func (p *product) chooseBlocks(stacks, threads int) {
	// What it costs, in multiply-adds, to pack an element of b and to fetch one of a.
	packCost, fetchCost := 3*p.Lanes, 2*p.Lanes
	tile, best := p.Tiles[1], 0
	if p.panels != nil {
		packCost, tile.Rows = p.Lanes/2, min(tile.Rows, 4)
	}
	if p.m == 1 {
		tile = p.Tiles[0]
	}
	span := mostBlockSpan
	if p.isByDots() { // which packs nothing
		tile.Cols, span = cacheLine/p.size, 4*span
	}
	var room [2][32]cut
	byCols := cuts(room[0][:0], p.n, tile.Cols, ceilDiv(p.n*p.size, span), threads)
	for _, down := range cuts(room[1][:0], p.m, tile.Rows, ceilDiv(p.m, mostBlockRows), threads) {
		for _, across := range byCols {
			rows, cols := down.size, across.size
			cost := rows*cols + packCost*cols + fetchCost*rows
			if p.panels != nil && threads > 1 && across.count > 1 && down.count < threads { // the next step takes whole rows from other cores' caches
				cost += fetchCost * rows * cols / p.k
			}
			if cost *= ceilDiv(stacks*down.count*across.count, threads); best == 0 || cost < best {
				best, p.blockRows, p.blockCols = cost, rows, cols
			}
		}
	}
	p.down, p.across = ceilDiv(p.m, p.blockRows), ceilDiv(p.n, p.blockCols)
}

// cut is an axis in so many blocks of one size, of which the last may be smaller.
type cut struct{ count, size int }

// cuts appends the distinct ways to cut an axis into whole tiles, for some counts of blocks from the fewest on.
func cuts(to []cut, length, tile, fewest, counts int) []cut {
	tiles := ceilDiv(length, tile)
	for count, last := fewest, 0; count < fewest+counts && count <= tiles; count++ {
		if size := min(ceilDiv(tiles, count)*tile, length); size != last {
			to, last = append(to, cut{ceilDiv(length, size), size}), size
		}
	}
	return to
}

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// locate returns the grid from one element on, in the matrix that comes index-th in the stack.
func (p *product) locate(m *matrices, index, row, col, size int) grid {
	offset := row*m.row + col*m.col
	for axis := len(p.leading) - 1; axis >= 0; axis-- {
		offset, index = offset+index%p.leading[axis]*m.leading[axis], index/p.leading[axis]
	}
	return grid{unsafe.Add(m.ptr, offset*size), m.row, m.col}
}

func (p *product) do(w *worker, block int) error {
	b := productBlock{product: p, worker: w}
	b.col, block = block%p.across*p.blockCols, block/p.across
	b.row, block = block%p.down*p.blockRows, block/p.down
	b.rows, b.cols = min(p.blockRows, p.m-b.row), min(p.blockCols, p.n-b.col)
	stack := array.Count(p.leading)
	split := block / stack
	b.index, b.term = block%stack, split*p.splitDepth
	b.depth = min(p.splitDepth, p.k-b.term)
	if b.a = p.locate(&p.a, b.index, b.row, b.term, p.size); p.panels == nil {
		b.b = p.locate(&p.b, b.index, b.term, b.col, p.sizeInB())
	}
	if p.streams != 0 {
		defer simd.Fence()
	}
	if p.c.ptr == nil || p.streams != 0 && p.then == nil {
		pitch := roundUp(b.cols, cacheLine/p.size)
		b.passing = b.depth <= depthBlock && b.a.col == 1
		b.c = grid{w.block.reserve(b.heldRows() * pitch * p.size), pitch, 1}
	} else {
		b.c = p.locate(&p.c, b.index, b.row, b.col, p.size)
		b.c.ptr = unsafe.Add(b.c.ptr, split*stack*p.m*p.n*p.size)
	}
	return b.compute()
}
