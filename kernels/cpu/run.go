package cpu

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/loops"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Work is cut into blocks of whole or part rows. Threads take blocks, and a block goes through the program in tiles.
const (
	blockSize    = 8192 // elements
	longBlock    = 4 * blockSize
	manyBlocks   = 64   // that share out evenly among any threads
	tileBytes    = 4096 // for one intermediate value, so that a region's values stay in L1
	shortRow     = 128  // shorter rows are gathered into one run, which costs less than a call for each
	shortBlock   = 2048
	tinyBlock    = 512 // a smaller one costs more to find than to compute
	crossRows    = 64  // the block of a transposed operand reads whole cache lines both ways
	crossCols    = 128
	farSide      = 512      // of such a block where it comes from memory, which needs long runs both ways
	streamBlock  = 1 << 17  // the processor fetches ahead best on long runs
	coldElements = 1 << 18  // a job this large does not find its operands in the core's own cache
	farBytes     = 8 << 20  // nor does one this large find them in the shared cache, if it reads across their rows
	streamBytes  = 60 << 20 // in all arrays of a job: see outgrowsCache
)

// Run computes a program's one result from the operands. Each operand has dst's shape, with strides of 0 where it is
// broadcast. dst must not overlap an operand unless it is the same view. After an error its elements are unspecified.
func (k *Map) Run(dst *array.Array, operands []array.Array) error {
	return k.RunAll(All, unsafe.Slice(dst, 1), operands)
}

// RunAll is Run for any number of results. A result that the program computes may be the same view as an operand
// only if no later instruction reads that operand.
func (k *Map) RunAll(th *Threads, results, operands []array.Array) error {
	if err := cmp.Or(simd.Misnamed, results[0].Writable()); err != nil || results[0].Count() == 0 {
		return err
	}
	j := jobs.Get().(*job)
	j.prepare(k, results, operands)
	if k.program.IsCopy() && j.interleaves() {
		defer j.release()
		return j.copyByTable(th)
	}
	j.cut(results[0].Count()*slices.Max(k.sizes) >= farBytes, outgrowsCache(results[0].Bytes(), bytesIn(results)+bytesIn(operands)))
	if th.worth(j.cost) > 1 { // its operands then come from other cores' caches, which costs more than the arithmetic
		j.cost *= 4
		j.shareAmong(th.worth(j.cost))
	}
	err := th.parallel(j, j.blocks, j.cost)
	j.release()
	return err
}

// outgrowsCache reports whether a result would only push its operands out of the cache, given the bytes of all together.
func outgrowsCache(result, all int) bool { return result >= farBytes && all >= streamBytes }

func bytesIn(arrays []array.Array) (bytes int) {
	for i := range arrays {
		bytes += min(len(arrays[i].Data), arrays[i].Bytes())
	}
	return bytes
}

// IsShort reports whether RunShort can do so many elements: the program is one binary op that cannot fail, and they
// are not worth a second thread.
func (k *Map) IsShort(count int) bool {
	return simd.Misnamed == nil && len(k.program.Code) == 3 && len(k.inputs) == 2 && !k.fallible && count*k.cost < 2*threadCost
}

// RunShort is Run for packed memory.
func (k *Map) RunShort(dst, a, b []byte, count int) {
	w, s, operands := workers.Get().(*worker), &k.steps[0], [2]operand{{unsafe.Pointer(&a[0]), 1}, {unsafe.Pointer(&b[0]), 1}}
	c := &w.call
	c.dst, c.n, c.src[0], c.src[1] = unsafe.Pointer(&dst[0]), count, operands[s.args[0]], operands[s.args[1]]
	_ = s.run(c, false)
	*c = call{}
	workers.Put(w)
}

// Type returns that of the first result.
func (k *Map) Type() dtype.Type { return k.program.Type() }

// job is one RunAll. The results come before the operands in bases, as in the nest's strides and a worker's grids.
type job struct {
	pass
	nest       loops.Nest
	bases      []unsafe.Pointer
	rows, cols int // the last two loops
	blockRows  int
	blockCols  int
	across     int // blocks along a row
	down       int
	blocks     int
	cost       int
	// These have a bit for each result: that is in no operand's place, and that may bypass the cache.
	apart, streams uint
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (j *job) prepare(k *Map, results, operands []array.Array) {
	dst, strides := &results[0], j.nest.Strides[:0]
	j.k, j.bases, j.inPlace, j.apart, j.cost = k, j.bases[:0], false, 0, dst.Count()*k.cost
	for i := range results {
		strides, j.bases = append(strides, results[i].Strides), append(j.bases, results[i].Ptr())
	}
	for i := range operands {
		o := &operands[i]
		strides, j.bases = append(strides, o.Strides), append(j.bases, o.Ptr())
	}
	for i := range results {
		if slices.Contains(j.bases[len(results):], j.bases[i]) {
			j.inPlace = true
		} else {
			j.apart |= 1 << i
		}
	}
	j.nest = loops.Make(dst.Shape, strides)
}

// release returns j to the pool, without the pointers that would keep operands alive.
func (j *job) release() {
	clear(j.bases)
	jobs.Put(j)
}

// cut chooses the blocks. A large job does not fit the cache.
func (j *job) cut(large, mayStream bool) {
	p, k := &j.nest, j.k
	crossed := p.Tile()
	if !crossed && array.Count(p.Dims[max(p.Rank-2, 0):p.Rank]) < tinyBlock {
		p.Lengthen()
	}
	j.rows, j.cols = 1, p.Dims[p.Rank-1]
	if p.Rank > 1 {
		j.rows = p.Dims[p.Rank-2]
	}
	j.flat = j.rows > 1 && j.cols < shortRow
	if j.streams = 0; mayStream && !crossed && !j.flat {
		j.streams = j.apart
	}
	j.stream = j.streams == 1 && len(k.program.Results) == 1 && j.cols*k.sizes[0] >= tileBytes
	j.far = crossed && large
	switch {
	case j.flat:
		j.blockRows, j.blockCols = shortBlock/j.cols, j.cols
	case j.far:
		j.blockRows, j.blockCols = farSide/ceilDiv(k.widest, 4), farSide/ceilDiv(k.widest, 4)
	case crossed:
		j.blockRows, j.blockCols = crossRows, crossCols
	case j.stream:
		j.blockRows, j.blockCols = max(streamBlock/j.cols, 1), min(j.cols, streamBlock)
	case array.Count(p.Dims[:p.Rank]) >= manyBlocks*longBlock:
		j.blockRows, j.blockCols = max(longBlock/j.cols, 1), min(j.cols, longBlock)
	default:
		j.blockRows, j.blockCols = max(blockSize/j.cols, 1), min(j.cols, blockSize)
	}
	j.count()
}

// shareAmong cuts few blocks into one for each thread.
func (j *job) shareAmong(threads int) {
	if j.blocks >= threads {
		return
	}
	if others := j.blocks / j.down; j.blockRows > 1 && j.rows > 1 {
		j.blockRows = ceilDiv(j.rows, ceilDiv(threads, others))
	} else {
		j.blockCols = roundUp(ceilDiv(j.cols, ceilDiv(threads*j.across, j.blocks)), cacheLine)
	}
	j.count()
}

// shorten makes the blocks of long rows no larger than size.
func (j *job) shorten(size int) {
	if j.blockRows == 1 {
		j.blockCols = min(j.blockCols, size)
		j.count()
	}
}

func (j *job) count() {
	p := &j.nest
	j.across, j.down = ceilDiv(j.cols, j.blockCols), ceilDiv(j.rows, j.blockRows)
	j.blocks = j.across * j.down * array.Count(p.Dims[:max(p.Rank-2, 0)])
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// locate sets each operand's grid to the given block, and returns the block's size.
func (j *job) locate(block int, grids []grid) (rows, cols int) {
	p := &j.nest
	var index array.Strides
	inner := p.Rank - 1
	index[inner], block = block%j.across*j.blockCols, block/j.across
	rows, cols = 1, min(j.blockCols, j.cols-index[inner])
	if inner > 0 {
		index[inner-1], block = block%j.down*j.blockRows, block/j.down
		rows = min(j.blockRows, j.rows-index[inner-1])
	}
	for axis := inner - 2; axis >= 0; axis-- {
		index[axis], block = block%p.Dims[axis], block/p.Dims[axis]
	}
	for i := range grids {
		s, offset := &p.Strides[i], 0
		for axis := range p.Rank {
			offset += index[axis] * s[axis]
		}
		grids[i] = grid{unsafe.Add(j.bases[i], offset*j.k.sizes[i]), s[max(inner-1, 0)], s[inner]}
	}
	return rows, cols
}

func (j *job) do(w *worker, block int) error {
	w.fit(j.k)
	rows, cols := j.locate(block, w.grids)
	if j.streams != 0 {
		defer simd.Fence()
	}
	if !j.far && (!j.stream || j.k.folds(w, rows, cols)) {
		if done, err := runWhereItLies(w, rows, cols, distance{j.blocks*rows*cols >= coldElements, j.streams}); done {
			return err
		}
	}
	return j.run(w, rows, cols)
}
