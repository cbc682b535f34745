package cpu

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Bundle runs many maps as one task, so that small ones keep all threads busy too, as the weights of a model need.
// The results are those of running them in turn. The zero value is empty.
type Bundle struct {
	jobs    []*job
	ends    []int // of each job's blocks, counted through all jobs
	cost    int
	extents []extent
	err     error
}

// extent is the memory of one result or operand.
type extent struct {
	start, end uintptr
	job        int
	written    bool
}

// Add notes a [Map.RunAll] for the next Run.
func (b *Bundle) Add(k *Map, results, operands []array.Array) {
	b.add(k, results, operands, results[0].Bytes() >= farBytes)
}

// Copy notes a [Copy].
func (b *Bundle) Copy(dst, src *array.Array) {
	b.Add(copiers()[dst.Type], []array.Array{*dst}, []array.Array{*src})
}

// Send is Copy for a result that only a device will read, so it bypasses the cache.
func (b *Bundle) Send(dst, src *array.Array) {
	b.add(copiers()[dst.Type], []array.Array{*dst}, []array.Array{*src}, true)
}

func (b *Bundle) add(k *Map, results, operands []array.Array, stream bool) {
	if b.err = cmp.Or(b.err, simd.Misnamed, results[0].Writable()); b.err != nil || results[0].Count() == 0 {
		return
	}
	b.note(results, true)
	b.note(operands, false)
	j := jobs.Get().(*job)
	j.prepare(k, results, operands)
	j.cut(stream, stream)
	j.shorten(ceilDiv(threadCost, k.cost*shortBlock) * shortBlock) // so that a small model still has a block for each thread
	b.jobs, b.ends, b.cost = append(b.jobs, j), append(b.ends, b.firstBlock(len(b.jobs))+j.blocks), b.cost+j.cost
}

func (b *Bundle) note(arrays []array.Array, written bool) {
	for i := range arrays {
		start := uintptr(arrays[i].Ptr())
		b.extents = append(b.extents, extent{start, start + uintptr(len(arrays[i].Data)), len(b.jobs), written})
	}
}

func (b *Bundle) firstBlock(job int) int {
	if job == 0 {
		return 0
	}
	return b.ends[job-1]
}

// Run does what has been noted, and empties the bundle.
func (b *Bundle) Run(th *Threads) error {
	defer b.empty()
	if b.err != nil {
		return b.err
	}
	if th.worth(b.cost) > 1 && b.independent() {
		return th.parallel(b, b.firstBlock(len(b.jobs)), b.cost)
	}
	for _, j := range b.jobs {
		if err := th.parallel(j, j.blocks, j.cost); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bundle) empty() {
	for _, j := range b.jobs {
		j.release()
	}
	clear(b.jobs)
	*b = Bundle{jobs: b.jobs[:0], ends: b.ends[:0], extents: b.extents[:0]}
}

// independent reports whether no job writes near memory that another uses: in each stretch of extents that overlap,
// either nothing is written, or all belong to one job.
func (b *Bundle) independent() bool {
	slices.SortFunc(b.extents, func(x, y extent) int { return cmp.Compare(x.start, y.start) })
	stretch, shared := extent{}, false
	for _, e := range b.extents {
		if e.start >= stretch.end {
			stretch, shared = e, false
			continue
		}
		stretch.end, stretch.written, shared = max(stretch.end, e.end), stretch.written || e.written, shared || e.job != stretch.job
		if stretch.written && shared {
			return false
		}
	}
	return true
}

func (b *Bundle) do(w *worker, block int) error {
	job, _ := slices.BinarySearch(b.ends, block+1)
	return b.jobs[job].do(w, block-b.firstBlock(job))
}
