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

// rowsKernel writes the kernel of a Rows. See cuda/rows.cu.
type rowsKernel struct {
	*prim.Rows
	Launch
	team, each, pack       int
	functions, body, loads strings.Builder
	// A value has a name if it is in a register: a result by its buffer, and an operand by its view.
	results  map[prim.Buffer]string
	operands []prim.View
	views    int
}

// RowWise plans a Rows whose views have a stride of 0 or 1 along a row.
func RowWise(r *prim.Rows) *Launch {
	k := &rowsKernel{Rows: r, pack: 1, results: map[prim.Buffer]string{}}
	if r.Length%4 == 0 {
		k.pack = 4
	}
	// Four elements for each thread while a warp is enough, and from there on eight.
	k.team = 1 << bits.Len(uint(min(ceilDiv(r.Length, 4), max(32, ceilDiv(r.Length, 8)))-1))
	k.each = max(roundUp(ceilDiv(r.Length, k.team), k.pack), 2)
	k.Threads = max(k.team, rowThreads)
	k.Blocks, k.Args = ceilDiv(r.Count, k.Threads/k.team), []uint64{uint64(r.Count), uint64(r.Length)}
	for i, part := range r.Parts {
		k.writePart(i, part)
	}
	text := k.finish()
	k.Key, k.Source = text, func() string { return prelude + twins + pow + reductions + strings.Replace(text, "@", rowsTemplate, 1) }
	return &k.Launch
}

func (k *rowsKernel) finish() string {
	return fmt.Sprintf("\nconstexpr int VIEWS = %d, LEADS = %d, THREADS = %d, TEAM = %d, EACH = %d, PACK = %d;\n\n@%s\n"+
		"extern \"C\" __global__ __launch_bounds__(THREADS) void run(const Args args) {\n"+
		"  await_predecessor();\n  const Member me(args);\n  RowMath m;\n  u32 fault = 0;\n%s%s}\n",
		k.views, prim.MostLeads, k.Threads, k.team, k.each, k.pack, &k.functions, &k.loads, &k.body)
}

func (k *rowsKernel) writePart(i int, part prim.Op) {
	var operands []string
	for _, v := range part.Reads() {
		operands = append(operands, k.read(v))
	}
	names := make([]string, len(part.Writes()))
	for j := range names {
		names[j] = fmt.Sprintf("y%d_%d", i, j)
	}
	if r, reduces := part.(*prim.Reduce); reduces {
		fmt.Fprintf(&k.body, "  const auto %s = me.reduce<%s_reduction<%v_t>>(%s);\n", names[0], r.Reduction, r.In.Type, operands[0])
	} else {
		k.writeMap(i, part.(*prim.Map), operands, names)
	}
	for j, v := range part.Writes() {
		if k.results[v.Buffer] = names[j]; !slices.Contains(k.Local, v.Buffer) {
			fmt.Fprintf(&k.body, "  me.store%s(%d, %s);\n", k.access(v), k.addView(v), names[j])
		}
	}
}

func (k *rowsKernel) writeMap(i int, m *prim.Map, operands, names []string) {
	fmt.Fprintf(&k.functions, "\nnamespace part%d {", i)
	writeCompute(&k.functions, m.Program)
	k.functions.WriteString("}\n")
	count := k.each
	if m.Out[0].Count() == k.Count {
		count = 1
	}
	for j, name := range names {
		fmt.Fprintf(&k.body, "  Values<%v_t, %d> %s;\n", m.Out[j].Type, count, name)
	}
	fmt.Fprintf(&k.body, "#pragma unroll\n  for (int e = 0; e < %d; e++) {\n    const auto r = part%d::compute(m, ", count, i)
	for _, name := range operands {
		k.body.WriteString(name + "[e], ")
	}
	k.body.WriteString("fault);\n")
	for j, name := range names {
		fmt.Fprintf(&k.body, "    %s.at[e] = r.r%d;\n", name, j)
	}
	k.body.WriteString("  }\n")
}

// read returns the name of an operand. All loads come first, so that none waits for a reduction or a store.
func (k *rowsKernel) read(v prim.View) string {
	if name, inside := k.results[v.Buffer]; inside {
		return name
	}
	at := slices.IndexFunc(k.operands, v.Equal)
	if at < 0 {
		call := "load" + k.access(v)
		if at, k.operands = len(k.operands), append(k.operands, v); v.Immediate {
			call = fmt.Sprintf("immediate<%v_t>", v.Type)
		}
		fmt.Fprintf(&k.loads, "  const auto x%d = me.%s(%d);\n", at, call, k.addView(v))
	}
	return fmt.Sprint("x", at)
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
