package kernels

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/plan"
)

// Launch is a CUDA kernel with everything that it needs for one shape, except the addresses.
type Launch struct {
	// Key is the same for launches of the same Source, and is cheap to make.
	Key    string
	Source func() string
	Blocks int
	// Threads is the number in a block.
	Threads int
	// Args is the kernel's one argument. It starts with the addresses, which the caller fills in.
	Args []uint64
}

// Faults is the flags by which a kernel reports bad operands.
type Faults struct{ zeroDivisor, outOfRange uint32 }

// Err returns the error that the flags stand for, or nil.
func (f Faults) Err() error {
	switch {
	case f.outOfRange != 0:
		return errs.ErrRange
	case f.zeroDivisor != 0:
		return errs.ErrZeroDivisor
	}
	return nil
}

// access is how a kernel reads an operand.
type access string

const (
	flat     access = "FLAT"
	uniform  access = "UNIFORM"
	run      access = "RUN"
	repeated access = "REPEATED"
	crossed  access = "CROSSED"
	strided  access = "STRIDED"
)

const (
	packBytes   = 16
	rowThreads  = 128
	tileThreads = 256
	tileSide    = 64
	sharedBytes = 48 << 10
	sumThreads  = 256
)

// Pointwise plans a program over a non-empty shape. The result is packed, and every address is aligned to 16 bytes.
// Args starts with the addresses of the result, of its Faults, and of each operand.
func Pointwise(p *expr.Program, shape []int, operands []array.Strides) *Launch {
	loops := func() plan.Plan { return plan.Make(shape, append([]array.Strides{array.RowMajor(shape)}, operands...)) }
	pl := loops()
	tiled := pl.Tile() && min(pl.Dims[pl.Rank-1], pl.Dims[pl.Rank-2]) >= tileSide/4
	if !tiled {
		pl = loops()
	}
	v := chooseVariant(p, &pl, tiled)

	count, dims := pl.Count(), pl.Dims[:pl.Rank]
	l := &Launch{
		Key: fmt.Sprint(p, *v), Source: func() string { return v.source(p) },
		Threads: v.threads, Blocks: ceilDiv(count, v.threads*v.width*v.unroll),
		Args: append(make([]uint64, 3+len(operands)), uint64(count)),
	}
	if tiled {
		outer := pl.Rank - 2
		l.Blocks = array.Count(dims[:outer]) * ceilDiv(dims[outer], tileSide) * ceilDiv(dims[outer+1], tileSide)
	}
	for _, d := range dims {
		// For x below 2^31, x / d is (x*magic>>32 + x) >> shift.
		size, shift := uint64(d), uint64(bits.Len(uint(d-1)))
		l.Args = append(l.Args, size, (1<<shift-size)<<32/size+1, shift)
	}
	for _, s := range pl.Strides {
		for _, stride := range s[:pl.Rank] {
			l.Args = append(l.Args, uint64(stride))
		}
	}
	return l
}

func chooseVariant(p *expr.Program, pl *plan.Plan, tiled bool) *variant {
	// Operands are packed too, so no offset is beyond the result's count.
	v := &variant{rank: pl.Rank, threads: rowThreads, unroll: 2, wide: pl.Count() > math.MaxInt32}
	switch {
	case len(p.Inputs) == 0: // stores alone end so soon that starting blocks would be the limit
		v.threads *= 2
	case len(p.Code) > 24 || p.Fallible(): // the code is long: one pack each compiles faster, and more threads fit
		v.threads, v.unroll = 2*rowThreads, 1
	}
	if tiled {
		v.tile, v.threads = tileSide, tileThreads
	}
	inner, widest, shared := pl.Rank-1, p.Type().Size(), sharedBytes
	// A pack must not straddle the end of a row, unless there is only one. Every stride of a packed operand is a
	// multiple of the size of its contiguous loop, so that keeps packs aligned as well.
	multiple := 0
	if pl.Rank > 1 {
		multiple = pl.Dims[inner]
	}
	for i, s := range pl.Strides[1:] {
		size, a := p.Inputs[i].Size(), strided
		switch tile := tileSide * (tileSide*size + 8); {
		case slices.Equal(s[:pl.Rank], pl.Strides[0][:pl.Rank]):
			a = flat
		case slices.Max(s[:pl.Rank]) == 0:
			a = uniform
		case s[inner] == 1:
			a = run
		case s[inner] == 0:
			a = repeated
		case tiled && s[inner-1] == 1 && tile < shared:
			a, shared, multiple = crossed, shared-tile, multiple|pl.Dims[inner-1]
		}
		if v.access = append(v.access, a); a != uniform && a != repeated {
			widest = max(widest, size)
		}
	}
	for v.width = packBytes / widest; multiple%v.width != 0; {
		v.width /= 2
	}
	return v
}

// SumLaunches plans a Reduction of a non-empty array as one launch, or as two where the sums are too few to fill the
// device. The first of two writes the given number of partial sums for the second to read.
// Args starts with the addresses of the result and the operand.
func SumLaunches(t dtype.Type, r Reduction) (launches []*Launch, partials int) {
	const busy = 1 << 18 // threads that keep a large device busy
	launch := func(length, parts int) *Launch {
		chunk, most := ceilDiv(length, parts), sumThreads
		if r.Inner > 1 {
			most = sumThreads >> bits.Len(uint(min(r.Inner, 32)-1))
		}
		sums, team := r.Outer*parts*r.Inner, min(most, 1<<bits.Len(uint(chunk/8)))
		head := fmt.Sprintf("\ntypedef %v_t T;\nconstexpr int THREADS = %d;\n\n", t, sumThreads)
		return &Launch{
			Key: head, Source: func() string { return prelude + head + sumTemplate },
			Blocks: ceilDiv(sums*team, sumThreads), Threads: sumThreads,
			Args: []uint64{0, 0, uint64(sums), uint64(length), uint64(r.Inner), uint64(parts), uint64(chunk), uint64(team)},
		}
	}
	whole := launch(r.Length, 1)
	threads := whole.Blocks * sumThreads
	parts := min(busy/threads, r.Outer*r.Length*r.Inner/threads/32)
	if parts < 2 {
		return []*Launch{whole}, 0
	}
	return []*Launch{launch(r.Length, parts), launch(parts, 1)}, r.Outer * parts * r.Inner
}
