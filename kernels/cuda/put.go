package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed put.cu
var putTemplate string

// putPlan is a Put, with the tiles that put.cu cuts it into.
type putPlan struct {
	*prim.Call
	prim.Put
	picked, outers, cols int
	sparse               bool
}

const putThreads = 512

func put(c *prim.Call, r prim.Put) []*Launch {
	const fewestCols, usualTile, manyBlocks, fewValues = 8, 4096, 64, 1 << 14
	p := &putPlan{Call: c, Put: r, picked: c.In[1].Shape[1]}
	room, work := sharedBytes/p.slotBytes(), max(r.Length, p.picked)
	p.cols = min(r.Inner, max(min(room/r.Length, usualTile/work)/fewestCols, 1)*fewestCols)
	p.outers = max(min(room/(r.Length*r.Inner), usualTile/(work*r.Inner)), 1)
	blocks := ceilDiv(r.Outer, p.outers) * ceilDiv(r.Inner, p.cols)
	if slots := p.outers * r.Length * p.cols; slots <= room && !p.isSparse() && (blocks >= manyBlocks || p.outers*p.picked*p.cols <= fewValues) {
		l := p.phase("in_block", blocks)
		l.SharedBytes = sharedBytes // the same for all launches of the kernel
		return []*Launch{l}
	}
	return p.inScratch()
}

// isSparse reports whether it is better to copy a large array, and then to touch the few elements that change.
func (p *putPlan) isSparse() bool {
	const share, large = 8, 1 << 16
	return share*p.picked < p.Length && p.Out[0].Count() >= large
}

func (p *putPlan) inScratch() (all []*Launch) {
	const each = 2
	p.outers, p.cols, p.sparse = p.Outer, p.Inner, p.isSparse()
	values, slots, t := p.In[1].Count(), p.Out[0].Count(), p.Out[0].Type
	if p.sparse {
		slots = values
		all = append(all, Pointwise(&prim.Map{Program: expr.Convert(t, t), In: []prim.View{p.In[0].Broadcast(p.Out[0].Shape)}, Out: p.Out}))
	}
	add := func(phase string, count int) {
		l := p.phase(phase, ceilDiv(count, each*putThreads))
		l.ScratchBytes, l.ScratchArg = p.Out[0].Count()*p.slotBytes(), 4
		all = append(all, l)
	}
	if add("clear", slots); p.Mode == prim.AddUp && t.IsFloat() {
		add("measure", values)
	}
	add("combine", values)
	add("finish", slots)
	return all
}

func (p *putPlan) index() string {
	if p.In[1].Count() > mostNarrow {
		return "u64"
	}
	return indexFor(slices.Concat(p.In, p.Out)...)
}

func (p *putPlan) slotBytes() int {
	switch t := p.Out[0].Type; {
	case p.Mode == prim.KeepLast:
		return map[string]int{"u32": 4, "u64": 8}[p.index()]
	case p.Mode == prim.AddUp && t.IsFloat():
		return 2*t.Size() + 8
	default:
		return t.Size()
	}
}

func (p *putPlan) phase(name string, blocks int) *Launch {
	t, element := p.Out[0].Type, fmt.Sprint(p.Out[0].Type, "_t")
	if p.Mode == prim.KeepLast {
		element = wordOf(t.Size())
	}
	mode := map[prim.PutMode]string{prim.KeepLast: "Last", prim.AddUp: "Sum<T>", prim.KeepLargest: "Largest<T>"}[p.Mode]
	l := fromTemplate(putTemplate,
		fmt.Sprintf("typedef %s T;\ntypedef %s Index;\nconstexpr bool SPARSE = %t;\n#define MODE %s\n#define PHASE %s", element, p.index(), p.sparse, mode, name),
		putThreads, blocks, slices.Concat(
			words(0, 0, 0, 0, 0, 0, oneIf(p.In[0].Count() > 1), p.Outer, p.Inner, p.outers, 62-bits.Len(uint(p.picked))),
			divisor(p.cols), divisor(p.Length), divisor(p.picked), divisor(ceilDiv(p.Inner, p.cols)), words(p.In[1].Strides[:3]...), words(p.In[2].Strides[:3]...)))
	l.bind(0, slices.Concat(p.Out, p.In))
	l.Faults = 5
	return l
}
