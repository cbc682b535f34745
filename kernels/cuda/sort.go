package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed sort.cu
var sortTemplate string

// sortPlan collects the launches of sort.cu.
type sortPlan struct {
	*prim.Call
	prim.Sort
	rows, length, keep int
	// items is how many a row has left, in the half of the scratch memory that starts at from.
	items, from, to int
	all             []*Launch
}

const (
	sortEach    = 8
	sortThreads = 256
)

func sort(c *prim.Call, r prim.Sort) []*Launch {
	p := &sortPlan{Call: c, Sort: r, rows: c.In[0].Shape[0], length: c.In[0].Shape[1], keep: c.Out[0].Shape[1], items: c.In[0].Shape[1]}
	itemBytes := 2 * c.In[0].Type.Size()
	longest := (32 << 10) / itemBytes
	switch {
	case p.length <= longest:
	case 4*p.keep <= longest:
		p.from = p.rows * ceilDiv(p.length, longest) * p.keep * itemBytes
		for p.items > longest {
			p.tiles(longest, p.keep, ceilDiv(p.items, longest)*p.keep, false)
		}
	default:
		p.from = p.rows * p.length * itemBytes
		p.tiles(longest, longest, p.length, false)
		for run := longest; run < p.length; run *= 2 {
			p.merge(run)
		}
		return p.finish()
	}
	p.tiles(max(1<<bits.Len(uint(p.items-1)), sortEach), p.keep, p.keep, true)
	return p.finish()
}

func (p *sortPlan) finish() []*Launch {
	for _, l := range p.all {
		l.ScratchBytes, l.ScratchArg = 2*(p.from+p.to), 3
	}
	return p.all
}

// tiles sorts pieces, and writes so many items of each and of a row.
func (p *sortPlan) tiles(piece, ofPiece, ofRow int, last bool) {
	threads, pieces := max(piece/sortEach, sortThreads), ceilDiv(p.items, piece)
	selects := piece >= warp*sortEach && 4*ofPiece <= piece/sortEach
	if selects {
		threads = piece / sortEach
	}
	p.add("sort_tiles", threads, ceilDiv(p.rows*pieces*piece, threads*sortEach), piece, selects, last, words(ofPiece, ofRow), pieces)
	p.items = ofRow
}

func (p *sortPlan) merge(run int) {
	last, written := 2*run >= p.length, p.length
	if last {
		written = p.keep
	}
	pieces := ceilDiv(written, sortThreads*sortEach)
	p.add("merge_runs", sortThreads, p.rows*pieces, sortEach, false, last, words(written, run), pieces)
}

func (p *sortPlan) add(phase string, threads, blocks, piece int, selects, last bool, keepAndRun []uint64, pieces int) {
	l := fromTemplate(sortTemplate,
		fmt.Sprintf("typedef %v_t T;\nconstexpr int PIECE = %d;\nconstexpr bool FIRST = %t, LAST = %t, SELECTS = %t;\n#define PHASE %s",
			p.In[0].Type, piece, len(p.all) == 0, last, selects, phase),
		threads, blocks, slices.Concat(words(0, 0, 0, 0, p.from, p.to, p.rows, p.length, p.items), keepAndRun, words(oneIf(p.Descending)), divisor(pieces)))
	l.bind(0, slices.Concat(p.Out, p.In))
	p.all, p.from, p.to = append(p.all, l), p.to, p.from
}
