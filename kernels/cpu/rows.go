package cpu

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// rowsBlock is about how many elements go through all parts of a Rows at once.
const rowsBlock = 4096

// Rows is a prim.Rows made ready for the CPU. It is safe for concurrent use.
type Rows struct {
	count, length int
	parts         []rowsPart
	views         []rowsView // each part's results, and then its operands
	// Within a period of rows every view has one stride from row to row. No block crosses its end.
	period, blockRows int
	localBytes, cost  int
	streams           bool // whether any part does
}

type rowsPart struct {
	program    *Map       // of a Map
	reduction  rowReducer // of a Reduce
	endOfViews int
	perRow     bool
	streams    uint // as a distance has them
}

type rowsView struct {
	// first is where the first row starts in the buffer, or for a local one where its block is in the scratch space.
	first, pitch, step int
	// walk is nil if all rows are one pitch apart.
	walk   *prim.RowWalk
	buffer int32
	size   uint8 // of an element
	local  bool
}

// NewRows prepares a primitive.
func NewRows(op *prim.Rows) *Rows {
	r, locals := &Rows{count: op.Count, length: op.Length, period: op.Count, blockRows: max(blockOf(op)/op.Length, 1)}, map[prim.Buffer]int{}
	if r.blockRows > simd.ChainRows {
		r.blockRows -= r.blockRows % simd.ChainRows
	}
	for i, each := range op.Parts {
		var part rowsPart
		if m, isMap := each.(*prim.Map); isMap {
			part.program, part.perRow = Compile(m.Program), m.Out[0].Count() == r.count
			r.cost += part.program.cost * m.Out[0].Count()
			part.streams = streamed(op, i)
			r.streams = r.streams || part.streams != 0
		} else {
			part.reduction = rowReducers[each.(*prim.Reduce).Reduction][each.Reads()[0].Type]
			r.cost += 2 * r.count * r.length
		}
		for _, v := range slices.Concat(each.Writes(), each.Reads()) {
			r.views = append(r.views, r.place(op, v, locals))
		}
		part.endOfViews = len(r.views)
		r.parts = append(r.parts, part)
	}
	r.parts, r.views = slices.Clone(r.parts), slices.Clone(r.views) // without spare room
	return r
}

// blockOf returns how many elements a block has. They need not stay in L1 if only one part sees them.
func blockOf(op *prim.Rows) int {
	passes := 0
	for _, part := range op.Parts {
		passes += int(oneIf(slices.ContainsFunc(slices.Concat(part.Reads(), part.Writes()), func(v prim.View) bool { return v.Count() > op.Count })))
	}
	if passes == 1 && op.Count*op.Length >= manyBlocks*longBlock {
		return longBlock
	}
	return rowsBlock
}

// streamed has a bit for each result of a part that would be lost from the cache before anything reads it.
func streamed(op *prim.Rows, part int) (results uint) {
	all := 0
	for _, v := range slices.Concat(op.Reads(), op.Writes()) {
		all += min(v.Count(), v.End()-v.Offset) * v.Type.Size()
	}
	later := (&prim.Rows{Parts: op.Parts[part+1:]}).Reads()
	for i, v := range op.Parts[part].Writes() {
		isRead := slices.ContainsFunc(later, func(read prim.View) bool { return read.Buffer == v.Buffer })
		if !isRead && !slices.Contains(op.Local, v.Buffer) && outgrowsCache(v.Bytes(), all) {
			results |= 1 << i
		}
	}
	return results
}

func (r *Rows) place(op *prim.Rows, v prim.View, locals map[prim.Buffer]int) rowsView {
	byRows, _ := op.ByRows(v)
	for size := byRows.Leads[0].Size; size > 0; {
		r.period, size = size, r.period%size
	}
	placed := rowsView{byRows.Start(0), byRows.Leads[0].Stride, byRows.Step, nil, int32(v.Buffer), uint8(v.Type.Size()), slices.Contains(op.Local, v.Buffer)}
	if !placed.local {
		if len(byRows.Leads) > 1 {
			placed.walk = new(byRows.RowWalk)
		}
		return placed
	}
	if _, has := locals[v.Buffer]; !has {
		locals[v.Buffer] = r.localBytes
		r.localBytes += roundUp(v.Bytes()/r.count*r.blockRows, cacheLine) + cacheLine
	}
	placed.first = locals[v.Buffer]
	return placed
}

var rowReducers = map[prim.Reduction]map[dtype.Type]rowReducer{
	prim.Sum: {dtype.Float32: sumRuns[float32], dtype.Float64: sumRuns[float64]},
	prim.Max: {dtype.Float32: extreme[float32](false).ofRuns, dtype.Float64: extreme[float64](false).ofRuns},
	prim.Min: {dtype.Float32: extreme[float32](true).ofRuns, dtype.Float64: extreme[float64](true).ofRuns},
}

// rowsJob is one run of a Rows.
type rowsJob struct {
	*Rows
	memory [][]byte
}

var rowsJobs = sync.Pool{New: func() any { return new(rowsJob) }}

// Run takes each buffer's memory.
func (r *Rows) Run(th *Threads, memory [][]byte) error {
	j := rowsJobs.Get().(*rowsJob)
	*j = rowsJob{r, memory}
	err := th.parallel(j, r.count/r.period*ceilDiv(r.period, r.blockRows), r.cost)
	*j = rowsJob{}
	rowsJobs.Put(j)
	return err
}

func (r *rowsJob) do(w *worker, block int) error {
	perPeriod := ceilDiv(r.period, r.blockRows)
	skipped := block % perPeriod * r.blockRows
	first, rows, local := block/perPeriod*r.period+skipped, min(r.blockRows, r.period-skipped), w.block.reserve(r.localBytes)
	if r.streams {
		defer simd.Fence()
	}
	locate := func(v *rowsView) grid {
		if v.local {
			return grid{unsafe.Add(local, v.first), v.pitch, v.step}
		}
		start := v.first + first*v.pitch
		if v.walk != nil {
			start = v.walk.Start(first)
		}
		return grid{unsafe.Pointer(&r.memory[v.buffer][start*int(v.size)]), v.pitch, v.step}
	}
	for i, firstView := 0, 0; i < len(r.parts); i++ {
		part, views := &r.parts[i], r.views[firstView:]
		firstView = part.endOfViews
		if part.reduction != nil {
			part.reduction(w, locate(&views[0]), locate(&views[1]), rows, r.length)
			continue
		}
		w.fit(part.program)
		height, width := rows, r.length
		for j := range w.grids {
			if w.grids[j] = locate(&views[j]); part.perRow {
				w.grids[j], height, width = w.grids[j].transposed(), 1, rows
			}
		}
		if err := runBlock(w, height, width, distance{r.count*r.length >= coldElements, part.streams}); err != nil {
			return err
		}
	}
	return nil
}
