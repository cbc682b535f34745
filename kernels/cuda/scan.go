package cuda

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed scan.cu
var scanTemplate string

// scanPass is one launch of scan.cu.
type scanPass struct {
	prim.Extents
	team, chunks, width                            int
	reverse, readsTotals, writesTotals, writesEach bool
}

const warp = 32

func scan(c *prim.Call) []*Launch {
	const shortestChunk, mostChunks, stateBytes = 32, 1024, 16
	state, whole := describeScan(c.Routine)
	if whole.team, whole.chunks = 1, 1; whole.Inner == 1 && whole.Length > warp/2 {
		whole.team = warp
	}
	if whole.width = 1; whole.Inner == 1 && whole.Length >= 4*whole.team {
		whole.width = gcd(whole.Length, 4)
	}
	// Chunks cost a scan a second reading, so it does without them sooner.
	threads, wanted := whole.Outer*whole.Inner*whole.team, busyThreads>>(2*oneIf(whole.writesEach))
	chunks := min(wanted/threads, whole.Length/(shortestChunk*whole.team), mostChunks)
	if chunks < 2 {
		return []*Launch{whole.launch(c, state)}
	}
	whole.chunks = min(chunks<<(2*oneIf(whole.writesEach)), whole.Length/(shortestChunk*whole.team), mostChunks)
	whole.chunks = ceilDiv(whole.Length, whole.chunk())
	totals, across := whole, scanPass{prim.Extents{Outer: whole.Outer, Length: whole.chunks, Inner: whole.Inner}, warp, 1, 1, false, true, whole.writesEach, whole.writesEach}
	if totals.writesTotals, totals.writesEach = true, false; whole.chunks <= warp/2 {
		across.team = 1
	}
	all := []*Launch{totals.launch(c, state), across.launch(c, state), whole.launch(c, state)}[:2+oneIf(whole.writesEach)]
	for _, l := range all {
		l.ScratchBytes, l.ScratchArg = whole.Outer*whole.chunks*whole.Inner*stateBytes, 4
	}
	return all
}

func describeScan(routine prim.Routine) (state string, _ scanPass) {
	switch r := routine.(type) {
	case prim.Product:
		return "Product", scanPass{Extents: r.Extents}
	case prim.ArgMax:
		return fmt.Sprintf("Best<%t>", r.Least), scanPass{Extents: r.Extents}
	}
	r := routine.(prim.Scan)
	state = map[prim.Total]string{
		prim.RunningSum: "Sum", prim.RunningProduct: "Product", prim.RunningMax: "Max", prim.Recurrence: "Recurrence",
		prim.RunningLogSum: "LogSum",
	}[r.Total]
	return state, scanPass{Extents: r.Extents, reverse: r.Reverse, writesEach: true}
}

func (p scanPass) chunk() int { return roundUp(ceilDiv(p.Length, p.chunks), p.width) }

func (p scanPass) launch(c *prim.Call, state string) *Launch {
	const threads = 128
	teams, index := p.Outer*p.chunks*p.Inner, indexFor(c.In...)
	if teams*p.team > mostNarrow {
		index = "u64"
	}
	l := fromTemplate(scanTemplate,
		fmt.Sprintf("typedef %v_t T;\ntypedef %s Index;\nconstexpr int TEAM = %d, WIDTH = %d;\nconstexpr bool READS_TOTALS = %t, WRITES_TOTALS = %t, WRITES_EACH = %t;\n#define STATE %s",
			c.In[0].Type, index, p.team, p.width, p.readsTotals, p.writesTotals, p.writesEach, state),
		threads, ceilDiv(teams*p.team, threads),
		slices.Concat(words(0, 0, 0, 0, 0, teams, p.Length, p.chunk(), oneIf(p.reverse)), divisor(p.Inner), divisor(p.chunks)))
	l.bind(0, c.Out)
	l.bind(2, c.In)
	return l
}
