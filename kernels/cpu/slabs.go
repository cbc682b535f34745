package cpu

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
)

// Maps that fill parts of one array's rows, as the borders and the inside of a padding do, share cache lines. So they go through the
// array together, a slab of its outermost axis at a time.

// RunInAnyOrder is Run for maps that need nothing of each other.
func (b *Bundle) RunInAnyOrder(th *Threads) error {
	count, depth := b.slabs()
	if count == 0 {
		return b.Run(th)
	}
	defer b.empty()
	slices.SortFunc(b.jobs, func(x, y *job) int { return y.cost - x.cost }) // the processor fetches ahead for long rows
	for _, j := range b.jobs {
		j.cutInSlabs(count, depth)
	}
	return th.parallel((*slabs)(b), count, b.cost)
}

// slabs returns how many there are, or 0 if the jobs would gain nothing, and how many indices of the outermost axis one has.
func (b *Bundle) slabs() (count, depth int) {
	const leastBytes, mostBytes = 16 << 10, 128 << 10
	if b.err != nil || len(b.jobs) < 2 || b.cost < coldElements || !slices.ContainsFunc(b.jobs, func(j *job) bool { return j.flat }) {
		return 0, 0
	}
	length, pitch := b.jobs[0].outermost()
	for _, j := range b.jobs {
		apart := int(uintptr(j.bases[0]) - uintptr(b.jobs[0].bases[0]))
		if l, p := j.outermost(); l != length || p != pitch || max(apart, -apart) >= pitch || j.nest.Rank == 1 || j.nest.Rank == array.MaxRank {
			return 0, 0
		}
	}
	for depth = max(mostBytes/pitch, 1); length%depth != 0; {
		depth--
	}
	if depth*pitch < leastBytes || length/depth < manyBlocks {
		return 0, 0
	}
	return length / depth, depth
}

// outermost returns the length of the loop with the result's longest stride, and that stride in bytes.
func (j *job) outermost() (length, pitch int) {
	axis := j.nest.Outermost()
	return j.nest.Dims[axis], j.nest.Strides[0][axis] * j.k.sizes[0]
}

// cutInSlabs makes the blocks of each slab consecutive.
func (j *job) cutInSlabs(count, depth int) {
	p := &j.nest
	axis, spare := p.Outermost(), p.Rank // whose strides cut leaves alone
	for i := range p.Strides {
		p.Strides[i][spare] = depth * p.Strides[i][axis]
	}
	p.Dims[axis], p.Dims[spare] = depth, count
	j.cut(false, false)
	p.Enclose()
	j.count()
}

type slabs Bundle

func (s *slabs) do(w *worker, slab int) error {
	for _, j := range s.jobs {
		each := j.blocks / j.nest.Dims[0]
		for block := slab * each; block < (slab+1)*each; block++ {
			if err := j.do(w, block); err != nil {
				return err
			}
		}
	}
	return nil
}
