package cuda

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/loops"
	"github.com/gorgems/gorgems/internal/prim"
)

// Launch is a CUDA kernel with everything that it needs for one shape, except the addresses.
type Launch struct {
	// Key is the same for launches of the same Source, and is cheap to make.
	Key    string
	Source func() string
	Blocks int
	// Threads is the number in a block.
	Threads int
	// SharedBytes is the shared memory that a block gets beyond what the source declares.
	SharedBytes int
	// Args is the kernel's one argument. The caller fills in the addresses: of each of Views, and unless Faults is 0 of
	// the prim.Faults at that index.
	Args   []uint64
	Views  []Bound
	Faults int
	// ScratchBytes, unless 0, is the memory that it shares with the other launches of its primitive, whose address goes to
	// the index ScratchArg.
	ScratchBytes, ScratchArg int
}

// Bound is a view, and the index in Args of its first element's address.
type Bound struct {
	prim.View
	Arg int
}

func (l *Launch) bind(firstArg int, views []prim.View) {
	for i, v := range views {
		l.Views = append(l.Views, Bound{v, firstArg + i})
	}
}

func words(numbers ...int) []uint64 {
	args := make([]uint64, len(numbers))
	for i, n := range numbers {
		args[i] = uint64(n)
	}
	return args
}

// divisor returns a size, a magic number and a shift. For x below 2^31, x / size is (x*magic>>32 + x) >> shift.
func divisor(d int) []uint64 {
	size, shift := uint64(d), uint64(bits.Len(uint(d-1)))
	return []uint64{size, (1<<shift-size)<<32/size + 1, shift}
}

// access is how a kernel reads an operand.
type access string

const (
	flat      access = "FLAT"
	uniform   access = "UNIFORM"
	immediate access = "IMMEDIATE"
	run       access = "RUN"
	repeated  access = "REPEATED"
	crossed   access = "CROSSED"
	strided   access = "STRIDED"
)

const (
	packBytes   = 16
	rowThreads  = 128
	tileThreads = 256
	tileSide    = 64
	sharedBytes = 48 << 10
)

// Pointwise plans a Map whose buffers are aligned to 16 bytes.
func Pointwise(m *prim.Map) *Launch {
	l, _ := pointwise(m)
	return l
}

func pointwise(m *prim.Map) (*Launch, *variant) {
	p, views := m.Program, slices.Concat(m.Out, m.In)
	loops := func() loops.Nest {
		strides := make([]array.Strides, len(views))
		for i, v := range views {
			strides[i] = v.Strides
		}
		return loops.Make(m.Shape(), strides)
	}
	pl := loops()
	tiled := pl.Tile() && min(pl.Dims[pl.Rank-1], pl.Dims[pl.Rank-2]) >= tileSide/4
	if !tiled {
		pl = loops()
	}
	v := chooseVariant(m, views, &pl, tiled)

	count, dims := pl.Count(), pl.Dims[:pl.Rank]
	l := &Launch{
		Key: fmt.Sprint(p, *v), Source: func() string { return v.source(p) },
		Threads: v.threads, Blocks: ceilDiv(count, v.threads*v.width*v.unroll),
		Args: append(make([]uint64, len(views)+2), uint64(count)), Faults: len(m.Out),
	}
	l.bind(0, m.Out)
	l.bind(len(m.Out)+1, m.In)
	if tiled {
		outer := pl.Rank - 2
		l.Blocks = array.Count(dims[:outer]) * ceilDiv(dims[outer], tileSide) * ceilDiv(dims[outer+1], tileSide)
	}
	for _, d := range dims {
		l.Args = append(l.Args, divisor(d)...)
	}
	for _, s := range pl.Strides {
		for _, stride := range s[:pl.Rank] {
			l.Args = append(l.Args, uint64(stride))
		}
	}
	return l, v
}

// AtOnce plans Maps that cannot fail. Those that have the same kernel share a launch, as far as its argument holds them.
func AtOnce(maps []*prim.Map) (launches []*Launch) {
	const (
		mostArgs = 4096 / 8
		// Each block of a shared launch first looks for its Map, which a large one would notice more than a launch.
		mostBlocks = 1 << 13
	)
	open, used := map[string]*Launch{}, map[*Launch]int{}
	for _, m := range maps {
		one, v := pointwise(m)
		if v.jobs = mostArgs / (len(one.Args) + 1); v.jobs < 2 || v.tile > 0 || one.Blocks > mostBlocks {
			launches = append(launches, Pointwise(m))
			continue
		}
		l := open[one.Key]
		if l == nil || used[l] == len(l.Args) {
			l = &Launch{Key: fmt.Sprint(one.Key, v.jobs), Source: one.Source, Threads: one.Threads}
			l.Args = slices.Repeat([]uint64{math.MaxUint32}, v.jobs*(len(one.Args)+1))
			open[one.Key], launches = l, append(launches, l)
		}
		at := used[l] + 1
		l.Args[at-1], l.Blocks, used[l] = uint64(l.Blocks), l.Blocks+one.Blocks, at+copy(l.Args[at:], one.Args)
		for _, b := range one.Views {
			l.Views = append(l.Views, Bound{b.View, at + b.Arg})
		}
	}
	return launches
}

func chooseVariant(m *prim.Map, views []prim.View, pl *loops.Nest, tiled bool) *variant {
	first, p := m.Out[0], m.Program
	v := &variant{jobs: 1, rank: pl.Rank, threads: rowThreads, unroll: 2, inOrder: !tiled && first.End()-first.Offset == first.Count()}
	v.wide = slices.ContainsFunc(views, func(v prim.View) bool { return v.End() > math.MaxInt32 })
	switch {
	case len(p.Code) > 24 || p.Fallible(): // the code is long: one pack each compiles faster, and more threads fit
		v.threads, v.unroll = 2*rowThreads, 1
	case !slices.ContainsFunc(m.In, func(v prim.View) bool { return !v.Repeats() }): // stores alone end so soon that starting blocks would be the limit
		v.threads *= 2
	}
	if tiled {
		v.tile, v.threads = tileSide, tileThreads
	}
	shared := sharedBytes
	for i, view := range views {
		a := accessOf(pl, i, view.Immediate)
		if tile := tileSide * (tileSide*view.Type.Size() + 8); a == strided && tiled && i >= len(m.Out) &&
			pl.Strides[i][pl.Rank-2] == 1 && tile < shared {
			a, shared = crossed, shared-tile
		}
		v.access = append(v.access, a)
	}
	v.width = packWidth(views, v.access, pl)
	return v
}

func accessOf(pl *loops.Nest, view int, isImmediate bool) access {
	s, inner := pl.Strides[view][:pl.Rank], pl.Rank-1
	switch {
	case isImmediate:
		return immediate
	case s[inner] == 1 && slices.Equal(s, pl.Strides[0][:pl.Rank]):
		return flat
	case s[inner] == 1:
		return run
	case slices.Max(s) == 0 && pl.Count() > 1:
		return uniform
	case s[inner] == 0 && pl.Count() > 1:
		return repeated
	}
	return strided
}

// packWidth returns the most elements that a thread can move at once. A pack must be aligned, and must not straddle
// the end of a row unless there is only one.
func packWidth(views []prim.View, accesses []access, pl *loops.Nest) int {
	inner, widest, multiple := pl.Rank-1, 1, 0
	if pl.Rank > 1 {
		multiple = pl.Dims[inner]
	}
	for i, a := range accesses {
		along := inner
		switch a {
		case uniform, immediate, repeated:
			continue
		case crossed:
			along, multiple = inner-1, multiple|pl.Dims[inner-1]
		default:
		}
		if !views[i].Repeats() { // a small operand comes from the cache, in as many pieces as it takes
			widest = max(widest, views[i].Type.Size())
		}
		for axis, stride := range pl.Strides[i][:pl.Rank] {
			if a != strided && axis != along {
				multiple |= stride
			}
		}
		multiple |= views[i].Offset
	}
	width := packBytes / widest
	for i, a := range accesses {
		if a == run || a == flat {
			width = min(width, 2*packBytes/views[i].Type.Size())
		}
	}
	for multiple%width != 0 {
		width /= 2
	}
	return width
}
