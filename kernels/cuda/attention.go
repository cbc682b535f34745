package cuda

import (
	_ "embed"
	"fmt"
	"math"
	"math/bits"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

var (
	//go:embed tiles.cuh
	tilesTemplate string
	//go:embed attention.cu
	attentionTemplate string
)

// attention plans the passes of attention.cu.
type attention struct {
	prim.Attention // that the kernels are written for
	routine        prim.Attention
	call           *prim.Call
	q, k           prim.View
	size           int // of a tile's rows
	shared         int // bytes that a block can have
	backward       bool
}

// pass is how one of them is cut into blocks, of which so many should fit on a multiprocessor.
type pass struct {
	name                string
	owned               int // tiles
	warps, step, blocks int
	ofKeys, ofValues    bool
}

// Attention plans that or its gradient for a card whose blocks can have so much shared memory. It returns nil if the heads
// are too large for either.
func Attention(c *prim.Call, sharedBytes int) []*Launch {
	a := &attention{call: c, q: c.In[0], k: c.In[1], shared: sharedBytes}
	if r, backward := c.Routine.(prim.AttentionGradient); backward {
		a.routine, a.backward = prim.Attention(r), true
	} else {
		a.routine = c.Routine.(prim.Attention)
	}
	if a.size = max(1<<bits.Len(uint(a.q.Shape[3]-1)), 16); a.q.Type.IsHalf() {
		a.size = max(a.size, 64)
	}
	if a.Attention = a.routine; a.Decodes {
		return a.decode()
	}
	launches := a.launches()
	if a.MayBeCausal && launches != nil {
		a.Attention = a.AsCausal()
		launches = append(launches, a.launches()...)
	}
	return launches
}

func (a *attention) launches() []*Launch {
	forward, queries, keys, fits := a.passes()
	if !fits || a.size > prim.WidestHead || max(a.q.Count(), a.k.Count())/a.q.Shape[3] > mostNarrow {
		return nil
	}
	padded := roundUp(a.q.Shape[2], 16*queries.warps)
	switch {
	case !a.backward:
		return []*Launch{a.launch(forward, padded)}
	case a.size*a.q.Type.Work().Size() <= 512:
		return []*Launch{a.launch(queries, padded), a.launch(keys, padded)}
	}
	values := keys // the sums of both would not fit
	keys.ofValues, values.ofKeys = false, false
	return []*Launch{a.launch(queries, padded), a.launch(keys, padded), a.launch(values, padded)}
}

func (a *attention) passes() (forward, queries, keys pass, fits bool) {
	forward, queries = pass{name: "forward", owned: 1, warps: 4, step: 32, blocks: 1}, pass{name: "of_queries", owned: 2, warps: 4, step: 32, blocks: 1}
	keys = pass{name: "of_keys", owned: 2, warps: 4, step: 32, blocks: 1, ofKeys: true, ofValues: true}
	if a.q.Type.IsHalf() {
		forward.step, queries.step, keys.step = 64, 64, 64
		switch needsRegisters := a.Masked || a.Factored || a.Dropout > 0; {
		case a.size == 64 && needsRegisters:
			forward.blocks, queries.blocks, keys.blocks = 3, 3, 2
		case a.size == 64:
			forward.blocks, queries.blocks, keys.blocks = 5, 4, 2
		case a.size == 128 && needsRegisters:
			forward.warps = 8
		case a.size == 128:
			forward.warps, forward.blocks = 8, 2
		}
	} else if a.q.Type == dtype.Float32 && a.isPlain() && a.size <= 64 {
		forward.step, queries.step, keys.step = 64, 64, 64
	}
	fits = a.shrink(&forward) && a.shrink(&queries) && a.shrink(&keys)
	keys.step = min(keys.step, 16*queries.warps) // so that it reads no more rows than that one has saved
	return forward, queries, keys, fits
}

// shrink makes a pass fit the shared memory, and reports whether it could.
func (a *attention) shrink(p *pass) bool {
	for a.sharedBytes(*p) > a.shared {
		switch {
		case p.step > 16 && p.step >= 8*p.warps:
			p.step /= 2
		case p.warps > 1:
			p.warps /= 2
		default:
			return false
		}
	}
	return true
}

// isPlain reports whether the products do without tensor cores.
func (a *attention) isPlain() bool {
	return a.q.Type == dtype.Float64 || a.q.Type == dtype.Float32 && a.Precision == prim.Exact
}

// handed returns how many columns of weights the threads of a row hand round at once.
func (a *attention) handed(p pass) int {
	if !a.isPlain() {
		return 0
	}
	return min(p.step, 32)
}

// sharedBytes counts the block's own tiles and the weights that its threads hand round, and two stages of two other
// tiles and of what is saved for each query.
func (a *attention) sharedBytes(p pass) int {
	pitch, rows := a.size, 16*p.warps
	if !a.q.Type.IsHalf() {
		pitch += 4
	}
	return ((rows*p.owned+4*p.step)*pitch+rows*a.handed(p))*a.q.Type.Size() + 2*savedFields*p.step*a.q.Type.Work().Size()
}

const savedFields = 3

func (a *attention) head(p pass) string {
	t, form := a.q.Type, "PLAIN"
	if t.IsHalf() {
		form = "HALVES"
	} else if !a.isPlain() {
		form = "TF32"
	}
	return fmt.Sprintf("\ntypedef %v_t T;\ntypedef %v_t Real;\n#define HALF %q\n#define FORM %s\n#define WARPS %d\n#define STEP %d\n#define PASS %s\n"+
		"constexpr int SIZE = %d, BLOCKS = %d, HANDED = %d;\nconstexpr bool OF_KEYS = %t, OF_VALUES = %t;\n"+
		"constexpr bool CAUSAL = %t, MASKED = %t, FACTORED = %t, LIMITED = %t, MAY_BE_CAUSAL = %t, KEEPS_NAN = %t, DROPS = %t, FOLDED = %t;\n\n",
		t, t.Work(), map[dtype.Type]string{dtype.Float16: "f16", dtype.BFloat16: "bf16"}[t], form, p.warps, p.step, p.name,
		a.size, p.blocks, a.handed(p), p.ofKeys, p.ofValues,
		a.Causal, a.Masked, a.Factored, a.Limited, a.MayBeCausal, a.KeepsNaN, a.Dropout > 0, form != "PLAIN" && !a.Masked && !a.Factored && a.Scale >= 0x1p-60)
}

func (a *attention) launch(p pass, padded int) *Launch {
	owner, other, head := a.q.Shape, a.k.Shape, a.head(p)
	if p.ofKeys || p.ofValues {
		owner, other = other, owner
	}
	l := &Launch{
		Key: head, Source: func() string { return prelude + head + tilesTemplate + attentionTemplate },
		Blocks: owner[0] * owner[1] * ceilDiv(owner[2], 16*p.warps), Threads: 32 * p.warps, SharedBytes: a.sharedBytes(p),
	}
	a.bind(l)
	if a.backward {
		l.ScratchBytes = a.q.Shape[0] * a.q.Shape[1] * savedFields * padded * a.q.Type.Work().Size()
	}
	l.Args = append(l.Args, words(a.q.Shape[0], a.q.Shape[1], a.q.Shape[1]/a.k.Shape[1], a.q.Shape[2], a.k.Shape[2], a.q.Shape[3], padded, a.together(l.Blocks, owner, other))...)
	l.Args = append(l.Args, a.number(a.Scale), uint64(math.Float32bits(float32(1-a.Dropout))), a.number(1/(1-a.Dropout)))
	return l
}

// together returns how many of the owner's heads start at once: those whose operands fit the cache, but with blocks
// enough to fill the card, or else a few multiprocessors would get the longest of every group.
func (a *attention) together(blocks int, owner, other []int) int {
	const cachedBytes, fewestBlocks = 16 << 20, 512
	heads := owner[0] * owner[1]
	cached := cachedBytes * owner[1] / (2 * other[1] * other[2] * other[3] * a.q.Type.Size())
	return ceilDiv(heads, ceilDiv(heads, max(cached, ceilDiv(fewestBlocks*heads, blocks))))
}

func (a *attention) number(f float64) uint64 {
	if a.q.Type == dtype.Float64 {
		return math.Float64bits(f)
	}
	return uint64(math.Float32bits(float32(f)))
}

// bind adds the arguments up to the faults.
func (a *attention) bind(l *Launch) {
	add := func(v *prim.View, strides int) {
		if l.Args = append(l.Args, make([]uint64, 1+strides)...); v != nil {
			l.bind(len(l.Args)-1-strides, []prim.View{*v})
			copy(l.Args[len(l.Args)-strides:], words(v.Strides[:strides]...))
		}
	}
	in, out := a.call.In, a.call.Out
	extras, saved := prim.ExtrasOf(a.routine, in)
	heads, statistics := []*prim.View{&in[0], &in[1], &in[2], &out[0], 7: nil}, &out[1]
	if a.backward {
		heads, statistics = append(heads[:3], &saved[0], &saved[2], &out[0], &out[1], &out[2]), &saved[1]
	}
	for _, v := range heads {
		add(v, 3)
	}
	add(statistics, 0)
	l.ScratchArg = len(l.Args)
	add(nil, 0)
	add(extras.Mask, 4)
	add(extras.Factors, 4)
	add(extras.Lengths, 0)
	add(extras.Draws, 0)
	add(extras.IsCausal, 0)
	l.Faults = len(l.Args)
	add(nil, 0)
}
