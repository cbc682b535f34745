package cuda

import (
	_ "embed"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/prim"
)

//go:embed columns.cu
var columnsTemplate string

// ColumnWise plans the two launches of a Columns. See columns.cu.
func ColumnWise(c *prim.Columns) []*Launch {
	const (
		threads     = 256
		longestTurn = 256 // rows that a thread adds one after the other
		busyBlocks  = 512
	)
	m, sum := c.Map, c.Sums[0].Type
	rows, cols := m.Shape()[0], m.Shape()[1]
	pack := gcd(cols, 2*packBytes/sum.Size())
	lanes := min(32, 1<<bits.Len(uint(cols/pack-1)))
	across, lines := ceilDiv(cols, lanes*pack), threads/lanes
	chunk := lines * min(max(ceilDiv(rows*across, busyBlocks*lines), 4), longestTurn)
	parts := ceilDiv(rows, chunk)
	team := min(threads/4, 1<<bits.Len(uint((parts-1)/8)))
	views := slices.Concat(m.In, c.Stored())
	args := slices.Concat(words(0, rows, cols, parts, chunk, team), make([]uint64, len(c.Sums)))
	head := fmt.Sprintf("\ntypedef %v_t Sum;\nconstexpr int COUNT = %d, THREADS = %d;\n", sum, len(c.Sums), threads)
	finishing := head + "constexpr int VIEWS = 1;\n#define FINISHES 1\n"
	last := &Launch{
		Key: finishing, Source: func() string { return prelude + reductions + finishing + columnsTemplate },
		Blocks: len(c.Sums) * ceilDiv(cols, threads/team), Threads: threads, Args: append(slices.Clone(args), 0, 0),
	}
	last.bind(len(args)-len(c.Sums), c.Sums)
	head += fmt.Sprintf("constexpr int VIEWS = %d, LANES = %d, PACK = %d;\n#define FINISHES 0\n%s", max(len(views), 1), lanes, pack, columnsMacros(c, pack))
	first := &Launch{Key: m.Program.String() + head, Blocks: across * parts, Threads: threads, Args: args}
	first.Source = func() string {
		var compute strings.Builder
		writeCompute(&compute, m.Program)
		return prelude + twins + functions + reductions + compute.String() + head + columnsTemplate
	}
	for _, v := range views {
		first.bind(len(first.Args), []prim.View{v})
		first.Args = append(first.Args, 0, uint64(v.Strides[0]))
	}
	first.Args = append(first.Args, 0, 0) // for a Map without operands
	first.ScratchBytes = len(c.Sums) * parts * cols * sum.Size()
	last.ScratchBytes = first.ScratchBytes
	return []*Launch{first, last}
}

func columnsMacros(c *prim.Columns, pack int) string {
	const bytesInFlight = 128 // of a thread
	width := func(v prim.View) int { return min(gcd(v.Offset|v.Strides[0]|pack, pack), packBytes/v.Type.Size()) }
	var b strings.Builder
	b.WriteString("#define SUMS(X)")
	for i := range c.Sums {
		fmt.Fprintf(&b, " X(%d)", i)
	}
	b.WriteString("\n#define STORED(X)")
	for i, v := range c.Stored() {
		fmt.Fprintf(&b, " X(%d, %v_t, %d, %d)", len(c.Sums)+i, v.Type, len(c.Map.In)+i, width(v))
	}
	b.WriteString("\n#define OPERANDS(X)")
	moving := 1
	for i, v := range c.Map.In {
		how, count := "FIXED", max(v.Strides[1]*pack, 1)
		if v.Immediate {
			how = "IMMEDIATE"
		} else if v.Strides[0] != 0 {
			how, moving = "MOVING", moving+count*v.Type.Size()
		}
		fmt.Fprintf(&b, " X(%d, %v_t, %s, %t, %d)", i, v.Type, how, v.Strides[1] != 0, min(count, width(v)))
	}
	fmt.Fprintf(&b, "\nconstexpr int UNROLL = %d;\n", min(max(bytesInFlight/max(moving-1, 1), 1), 4))
	return b.String()
}
