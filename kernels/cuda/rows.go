package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed rows.cu
var rowsTemplate string

// rowsKernel writes the kernel of a Rows. See rows.cu.
type rowsKernel struct {
	*prim.Rows
	Launch
	team, each, pack int
	functions        strings.Builder
	// A value has a name if it is in a register: a result by its buffer, and an operand by its view.
	results  map[prim.Buffer]value
	operands []prim.View
	loaded   []value
	views    int
	// rounds has the code that needs so many reductions in turn. A short row has all in the first, in the order of the parts.
	rounds []round
	stores string // of the elements of a long row
}

// value is ready after so many rounds.
type value struct {
	name  string
	round int
}

// round is code for the row as a whole, and then a loop over its pieces.
type round struct{ before, each, reductions, after string }

// RowWise plans a Rows whose views have a stride of 0 or 1 along a row.
func RowWise(r *prim.Rows) *Launch {
	k := &rowsKernel{Rows: r, results: map[prim.Buffer]value{}, rounds: make([]round, len(r.Parts)+1)}
	k.shareOut()
	k.Threads = max(k.team, rowThreads)
	k.Blocks, k.Args = ceilDiv(r.Count, k.Threads/k.team), []uint64{uint64(r.Count), uint64(r.Length)}
	for _, v := range r.Reads() { // all loads come first, so that none waits for a reduction or a store
		k.load(v)
	}
	for i, part := range r.Parts {
		k.writePart(i, part)
	}
	text := k.finish()
	k.Key, k.Source = text, func() string {
		return prelude + twins + functions + reductions + strings.Replace(text, "@", rowsTemplate, 1)
	}
	return &k.Launch
}

func (k *rowsKernel) isLong() bool { return k.Length > prim.ShortRow }

// shareOut gives each thread four elements while a warp is enough, then up to sixteen, and eight of a row for which the
// registers would run out. The threads of a long row are so many that the rows which are under way stay in the cache.
func (k *rowsKernel) shareOut() {
	if k.isLong() {
		k.pack, k.each = gcd(k.Length, 8), 16
		k.team = min(512, 1<<bits.Len(uint(k.Length/k.each/4)))
		return
	}
	if k.pack = 1; k.Length%4 == 0 {
		k.pack = 4
	}
	each := 8
	if k.Length <= 1024 {
		each = 16
	}
	k.team = 1 << bits.Len(uint(min(ceilDiv(k.Length, 4), max(32, ceilDiv(k.Length, each)))-1))
	k.each = max(roundUp(ceilDiv(k.Length, k.team), k.pack), 2)
}

// finish repeats in each loop the code for elements that has come before. The compiler drops what a loop does not need.
func (k *rowsKernel) finish() string {
	var body strings.Builder
	elements := ""
	loop := func(last string) {
		if last != "" {
			fmt.Fprintf(&body, "  for (me.first = 0; me.first < u32(args.length); me.first += TEAM * EACH) {\n%s%s  }\n", elements, last)
		}
	}
	for _, r := range k.rounds {
		body.WriteString(r.before)
		elements += r.each
		loop(r.reductions)
		body.WriteString(r.after)
	}
	loop(k.stores)
	return fmt.Sprintf("\nconstexpr int VIEWS = %d, LEADS = %d, THREADS = %d, TEAM = %d, EACH = %d, PACK = %d;\n\n@%s\n"+
		"extern \"C\" __global__ __launch_bounds__(THREADS) void run(const Args args) {\n"+
		"  await_predecessor();\n  Member me(args);\n  RowMath m;\n  u32 fault = 0;\n%s}\n",
		k.views, prim.MostLeads, k.Threads, k.team, k.each, k.pack, &k.functions, &body)
}

// add places code that computes a value for each element, or else for the row.
func (k *rowsKernel) add(round int, eachElement bool, code string) {
	if eachElement && k.isLong() {
		k.rounds[round].each += code
	} else {
		k.rounds[round].before += code
	}
}

func (k *rowsKernel) writePart(i int, part prim.Op) {
	var operands []string
	round := 0
	for _, v := range part.Reads() {
		operand, inside := k.results[v.Buffer]
		if !inside {
			operand = k.loaded[slices.IndexFunc(k.operands, v.Equal)]
		}
		operands, round = append(operands, operand.name), max(round, operand.round)
	}
	names, eachElement := make([]string, len(part.Writes())), part.Writes()[0].Count() != k.Count
	for j := range names {
		names[j] = fmt.Sprintf("y%d_%d", i, j)
	}
	if r, reduces := part.(*prim.Reduce); reduces {
		round = k.writeReduce(r, round, operands[0], names[0])
	} else {
		k.add(round, eachElement, k.writeMap(i, part.(*prim.Map), operands, names))
	}
	for j, v := range part.Writes() {
		if k.results[v.Buffer] = (value{names[j], round}); slices.Contains(k.Local, v.Buffer) {
			continue
		}
		if store := fmt.Sprintf("  me.store%s(%d, %s);\n", k.access(v), k.addView(v), names[j]); eachElement && k.isLong() {
			k.stores += store
		} else {
			k.add(round, false, store)
		}
	}
}

// writeReduce returns the round that has the result.
func (k *rowsKernel) writeReduce(r *prim.Reduce, round int, operand, name string) int {
	reduction, code := fmt.Sprintf("%s_reduction<%v_t>", r.Reduction, r.In.Type), &k.rounds[round]
	if !k.isLong() {
		code.before += fmt.Sprintf("  const auto %s = me.together<%s>(me.own<%[2]s>(%s));\n", name, reduction, operand)
		return round
	}
	code.before += fmt.Sprintf("  Running<%s> own_%s = {%[1]s::start(-infinity<%[3]v_t>())};\n", reduction, name, r.In.Type)
	code.reductions += fmt.Sprintf("  own_%s.add(me.own<%s>(%s));\n", name, reduction, operand)
	code.after += fmt.Sprintf("  const auto %s = me.together<%s>(own_%[1]s.result());\n", name, reduction)
	return round + 1
}

func (k *rowsKernel) writeMap(i int, m *prim.Map, operands, names []string) string {
	fmt.Fprintf(&k.functions, "\nnamespace part%d {", i)
	writeCompute(&k.functions, m.Program)
	k.functions.WriteString("}\n")
	var code strings.Builder
	count := k.each
	if m.Out[0].Count() == k.Count {
		count = 1
	}
	for j, name := range names {
		fmt.Fprintf(&code, "  Values<%v_t, %d> %s;\n", m.Out[j].Type, count, name)
	}
	fmt.Fprintf(&code, "#pragma unroll\n  for (int e = 0; e < %d; e++) {\n    const auto r = part%d::compute(m, ", count, i)
	for _, name := range operands {
		code.WriteString(name + "[e], ")
	}
	code.WriteString("fault);\n")
	for j, name := range names {
		fmt.Fprintf(&code, "    %s.at[e] = r.r%d;\n", name, j)
	}
	return code.String() + "  }\n"
}

func (k *rowsKernel) load(v prim.View) {
	rows, _ := k.ByRows(v)
	name, call := fmt.Sprint("x", len(k.operands)), ""
	switch {
	case v.Counts && rows.Step == 1 && v.Offset == 0 && len(rows.Leads) == 1 && rows.Leads[0].Stride == 0:
		call = fmt.Sprintf("positions<%v_t>()", v.Type)
	case v.Immediate:
		call = fmt.Sprintf("immediate<%v_t>(%d)", v.Type, k.addView(v))
	default:
		call = fmt.Sprintf("load%s(%d)", k.access(v), k.addView(v))
	}
	k.operands, k.loaded = append(k.operands, v), append(k.loaded, value{name: name})
	k.add(0, rows.Step != 0, fmt.Sprintf("  const auto %s = me.%s;\n", name, call))
}

// access returns the template arguments of a load or a store.
func (k *rowsKernel) access(v prim.View) string {
	rows, _ := k.ByRows(v)
	count, width, multiple := 1, 1, v.Offset
	for _, lead := range rows.Leads {
		multiple |= lead.Stride
	}
	if rows.Step != 0 {
		if count = k.each; multiple%k.pack == 0 {
			width = min(k.pack, packBytes/v.Type.Size())
		}
	}
	return fmt.Sprintf("<%v_t, %d, %d, %d>", v.Type, count, len(rows.Leads), width)
}

func (k *rowsKernel) addView(v prim.View) int {
	rows, _ := k.ByRows(v)
	k.bind(len(k.Args), []prim.View{v})
	k.Args = append(k.Args, 0)
	for _, lead := range append(rows.Leads, make([]prim.Run, prim.MostLeads-len(rows.Leads))...) {
		k.Args = append(k.Args, uint64(lead.Size), uint64(lead.Stride))
	}
	k.views++
	return k.views - 1
}
