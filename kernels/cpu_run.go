package kernels

import (
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/plan"
)

// Work is cut into blocks of whole or part rows. Threads take blocks, and a block goes through the program in tiles.
const (
	blockSize   = 8192 // elements
	tileBytes   = 4096 // for one intermediate value, so that a region's values stay in L1
	shortRow    = 128  // shorter rows are gathered into one run, which costs less than a call for each
	shortBlock  = 2048
	crossRows   = 64 // the block of a transposed operand reads whole cache lines both ways
	crossCols   = 128
	streamBlock = 1 << 17 // the processor fetches ahead best on long runs
	streamBytes = 8 << 20 // a result this large would only push its operands out of the cache
)

// Run computes dst from the operands. Each operand has dst's shape, with strides of 0 where it is broadcast.
// dst must not overlap an operand unless it is the same view. After an error its elements are unspecified.
func (k *CPU) Run(dst *array.Array, operands []array.Array) error {
	if dst.Count() == 0 {
		return nil
	}
	j := jobs.Get().(*job)
	j.prepare(k, dst, operands)
	err := parallel(j, j.blocks, dst.Count()*k.cost)
	clear(j.bases)
	jobs.Put(j)
	return err
}

// job is one Run. Entry 0 of bases, sizes and the plan's strides is the destination.
type job struct {
	k          *CPU
	plan       plan.Plan
	bases      []unsafe.Pointer
	sizes      []int
	rows, cols int // the last two loops
	blockRows  int
	blockCols  int
	across     int // blocks along a row
	down       int
	blocks     int
	flat       bool // a block is one run
	stream     bool
	inPlace    bool // so no element may be computed twice
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (j *job) prepare(k *CPU, dst *array.Array, operands []array.Array) {
	strides := j.plan.Strides[:0]
	strides = append(strides, dst.Strides)
	j.k, j.bases, j.sizes = k, append(j.bases[:0], dst.Ptr()), append(j.sizes[:0], dst.Type.Size())
	j.inPlace = false
	for i := range operands {
		o := &operands[i]
		strides, j.bases, j.sizes = append(strides, o.Strides), append(j.bases, o.Ptr()), append(j.sizes, o.Type.Size())
		j.inPlace = j.inPlace || o.Ptr() == dst.Ptr()
	}
	j.plan = plan.Make(dst.Shape, strides)
	p := &j.plan
	crossed := p.Tile()
	j.rows, j.cols = 1, p.Dims[p.Rank-1]
	if p.Rank > 1 {
		j.rows = p.Dims[p.Rank-2]
	}
	j.flat = j.rows > 1 && j.cols < shortRow
	j.stream = dst.Bytes() >= streamBytes && !j.inPlace && !crossed && !j.flat && j.cols*j.sizes[0] >= tileBytes
	switch {
	case j.flat:
		j.blockRows, j.blockCols = shortBlock/j.cols, j.cols
	case crossed:
		j.blockRows, j.blockCols = crossRows, crossCols
	case j.stream:
		j.blockRows, j.blockCols = max(streamBlock/j.cols, 1), min(j.cols, streamBlock)
	default:
		j.blockRows, j.blockCols = max(blockSize/j.cols, 1), min(j.cols, blockSize)
	}
	j.across, j.down = ceilDiv(j.cols, j.blockCols), ceilDiv(j.rows, j.blockRows)
	j.blocks = j.across * j.down * array.Count(p.Dims[:max(p.Rank-2, 0)])
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// locate sets each operand's grid to the given block, and returns the block's size.
func (j *job) locate(block int, grids []grid) (rows, cols int) {
	p := &j.plan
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
		grids[i] = grid{unsafe.Add(j.bases[i], offset*j.sizes[i]), s[max(inner-1, 0)], s[inner]}
	}
	return rows, cols
}

// direct reports whether kernels can work on a grid where it is.
func (j *job) direct(g grid, cols int) bool {
	return g.col <= 1 && (!j.flat || g.row == g.col*cols)
}

func (j *job) do(w *worker, block int) error {
	k := j.k
	w.fit(k)
	grids := w.grids
	rows, cols := j.locate(block, grids)
	dst := grids[0]
	if len(k.steps) == 0 {
		src := grid{ptr: w.values[0].ptr}
		if len(k.inputs) > 0 {
			src = grids[1]
		}
		movers[j.sizes[0]].copy(dst, src, rows, cols)
		return nil
	}
	pitch := cols
	if !j.flat {
		pitch += 16 // keeps the rows of a transposed block from sharing cache sets
	}
	for i, g := range grids {
		if !j.direct(g, cols) {
			grids[i] = grid{w.staging(i, rows*pitch*j.sizes[i]), pitch, 1}
			if i > 0 {
				movers[j.sizes[i]].copy(grids[i], g, rows, cols)
			}
		}
	}
	runs, length, staged := rows, cols, grids[0] != dst
	if j.flat {
		runs, length = 1, rows*cols
	}
	for row := j.single(w, runs, length, j.stream && !staged); row < runs; row++ {
		if err := j.evaluate(w, row, length, j.stream && !staged); err != nil {
			return err
		}
	}
	if staged {
		movers[j.sizes[0]].copy(dst, grids[0], rows, cols)
	}
	return nil
}

// single is evaluate for the commonest case, one binary vector kernel on rows of whole vectors, without its cost for
// each row. It returns how many runs it did.
func (j *job) single(w *worker, runs, length int, stream bool) int {
	k := j.k
	s := &k.steps[0]
	if stream || j.inPlace || len(k.program.Code) != 3 || len(k.inputs) != 2 || s.vector.Run == nil || length%s.vector.Lanes != 0 {
		return 0
	}
	// The two inputs are the first two instructions, in order.
	dst, a, b := w.grids[0], w.grids[1+s.args[0]], w.grids[1+s.args[1]]
	for row := range runs {
		if s.vector.Run((*byte)(dst.at(row, 0, s.size)), (*byte)(a.at(row, 0, s.argSize)), (*byte)(b.at(row, 0, s.argSize)),
			length, a.col, b.col, false) != 0 {
			return row
		}
	}
	return runs
}

// evaluate takes one run of a block through the program.
func (j *job) evaluate(w *worker, row, length int, stream bool) error {
	k, c := j.k, &w.call
	last := len(k.steps) - 1
	for start, n := 0, 0; start < length; start += n {
		n = length - start
		for i, index := range k.inputs {
			g := &w.grids[i+1]
			w.values[index] = lane{g.at(row, start, j.sizes[i+1]), g.col}
		}
		for i := range k.steps {
			s := &k.steps[i]
			out := lane{ptr: unsafe.Pointer(&w.tiles[s.slot])}
			for arg, index := range s.args {
				c.src[arg] = w.values[index]
				out.step |= c.src[arg].step
			}
			// A value that is the same along the run is computed once. Only a run that needs scratch is cut to a tile.
			if out.step != 0 && i < last {
				n = min(n, tileBytes/k.widest)
			} else if out.step != 0 {
				out.ptr = w.grids[0].at(row, start, s.size)
			}
			c.dst, c.n = out.ptr, 1+(n-1)*out.step
			if err := s.run(c, stream && i == last && c.n*s.size >= tileBytes); err != nil {
				return err
			}
			w.values[s.index] = out
		}
		if result := w.values[k.steps[last].index]; result.step == 0 {
			movers[j.sizes[0]].copy(grid{w.grids[0].at(row, start, j.sizes[0]), 0, 1}, grid{ptr: result.ptr}, 1, n)
		}
	}
	return nil
}
