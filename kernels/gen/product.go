package main

import (
	"fmt"
	"strings"
)

// The kernels of the matrix product. Package simd says what each one does.
const (
	tileSignature      = "(c, a, b *byte, k, cPitch, aRow, aCol, bPitch int, add bool)"
	dotsSignature      = "(sums, a, x *byte, vectors, aPitch int)"
	spreadSignature    = "(dst, src *byte, rows, panels, srcPitch, srcStep, panelPitch int)"
	transposeSignature = "(dst, src *byte, chunks, dstPitch, srcPitch int)"

	fillSignature = "(dst, src *byte, rows, bytes, dstPitch, srcPitch int)"
	copySymbol    = "copyRows" // which has that signature too

	dotRows    = 4  // as simd.DotRows
	chunkBytes = 16 // as simd.ChunkBytes
)

var (
	floatWidths = []int{32, 64}
	spreadBytes = []int{32, 64, 128}
)

// tile is a block of the result that stays in registers: some rows of some vectors.
type tile struct{ rows, vectors int }

// tiles lists a set's tiles, widest first and then tallest first.
func (s instructionSet) tiles() []tile {
	all := []tile{{1, 8}}
	for _, vectors := range []int{s.tile.vectors, s.tile.vectors / 2} {
		for rows := s.tile.rows; rows > 0; rows-- {
			all = append(all, tile{rows, vectors})
		}
	}
	return all
}

func (s instructionSet) tileSymbol(bits int, t tile) string {
	return fmt.Sprintf("%sTile%dx%dFloat%d", s.name, t.rows, t.vectors*s.width*8/bits, bits)
}

func (s instructionSet) dotsSymbol(bits int) string { return fmt.Sprint(s.name, "DotsFloat", bits) }
func fillSymbol(bits int) string                    { return fmt.Sprint("fill", bits) }
func spreadSymbol(bytes int) string                 { return fmt.Sprint("spread", bytes) }
func transposeSymbol(bits int) string               { return fmt.Sprint("transpose", bits) }

// productEmitter writes the product's kernels for one architecture.
type productEmitter interface {
	tile(set instructionSet, bits int, t tile)
	// dots takes the bits in an element of a. For 16 it is a bfloat16, and x has float32.
	dots(set instructionSet, bits int)
	transform(set instructionSet, t transform)
	// All sets of an architecture share these.
	total(t total, bits int)
	fill(bits int)
	copyRows()
	spread(bytes int)
	transpose(bits int)
	pool(stride int)
	columns(bits int)
	maxima(e extreme)
	choose(size int)
	blend()
}

// goFile collects the Go side of what an emitter writes.
type goFile struct {
	e             productEmitter
	stubs, tables strings.Builder
}

func (f *goFile) declare(name, signature, loop string, args ...any) string {
	fmt.Fprintf(&f.stubs, "// %s\n//\n//go:noescape\nfunc %s%s\n\n", fmt.Sprintf(loop, args...), name, signature)
	return name
}

// field writes a table's field, whose entries are those of each key.
func (f *goFile) field(head string, keys []int, entry func(key int) string) {
	f.tables.WriteString(head + "{")
	for _, key := range keys {
		f.tables.WriteString(entry(key) + ", ")
	}
	f.tables.WriteString("},\n")
}

// emitProducts returns the Go declarations of what it has e write.
func emitProducts(e productEmitter, sets []instructionSet) string {
	f := &goFile{e: e}
	f.tables.WriteString("var movers = Movers{\n")
	f.copiers(sets[0].width)
	f.reducers(sets[0].width)
	f.tables.WriteString("}\n\n")
	for _, set := range sets {
		fmt.Fprintf(&f.tables, "var %sProducts = [9]Product{\n", set.name)
		for _, bits := range floatWidths {
			f.product(set, bits, sets[0].width)
		}
		f.tables.WriteString("}\n\n")
	}
	return "//go:build !purego\n\npackage simd\n\n" + f.tables.String() + f.stubs.String()
}

func (f *goFile) copiers(width int) {
	f.field("Spread: map[int]Spread", spreadBytes, func(bytes int) string {
		f.e.spread(bytes)
		return fmt.Sprint(bytes, ": ", f.declare(spreadSymbol(bytes), spreadSignature,
			"for r := range rows { for p := range panels { copy(dst[p*panelPitch+r*%d:][:%[1]d], src[r*srcPitch+p*srcStep:]) } }", bytes))
	})
	f.field("Transpose: [9]Transpose", floatWidths, func(bits int) string {
		f.e.transpose(bits)
		return fmt.Sprintf("%d: {%s, %d}", bits/8, f.declare(transposeSymbol(bits), transposeSignature,
			"for i := range %d { for j := range %d * chunks { dst[j][i] = src[i][j] } }", width*8/bits, chunkBytes*8/bits), width*8/bits)
	})
	f.field("Fill: [9]Fill", floatWidths, func(bits int) string {
		f.e.fill(bits)
		return fmt.Sprint(bits/8, ": ", f.declare(fillSymbol(bits), fillSignature,
			"for i := range rows { for j := range bytes / %d { dst[i][j] = src[i] } }", bits/8))
	})
	f.field("Choose: [9]Choose", []int{1, 2, 4, 8}, func(size int) string {
		f.e.choose(size)
		return fmt.Sprintf("%d: {%s, %d}", size, f.declare(chooseSymbol(size), chooseSignature,
			"for i := range %d * groups { dst[i] = b[i*bStep]; if cond[i] { dst[i] = a[i*aStep] } }", width/size), width/size)
	})
	f.e.copyRows()
	fmt.Fprintf(&f.tables, "Copy: %s,\n", f.declare(copySymbol, fillSignature, "for i := range rows { copy(dst[i][:bytes], src[i]) }"))
}

func (f *goFile) reducers(width int) {
	for _, t := range totals {
		f.field(t.field+": [9]Sums", floatWidths, func(bits int) string {
			f.e.total(t, bits)
			return fmt.Sprint(bits/8, ": ", f.declare(t.symbol(bits), totalSignature, "for i := range rows { dst[i] = %s src[i][:length] }", t.sign))
		})
	}
	f.field("Pool: map[int]Pool", poolStrides, func(stride int) string {
		f.e.pool(stride)
		return fmt.Sprintf("%d: {%s, %d}", stride, f.declare(poolSymbol(stride), poolSignature,
			"for i := range %d * groups { largest[i], taps[i] = max and first argmax of src[%d*i+offsets[:count]] }", width/4, stride), width/4)
	})
	f.e.blend()
	fmt.Fprintf(&f.tables, "Blend: Blend{%s, %d},\n", f.declare(blendSymbol, blendSignature,
		"for i := range sums { for j := range %d * chunks { dst[i][j] = Σ weights[k] * src[indices[k]][j], k from starts[i] up to starts[i+1] } }",
		blendVectors*width/4), blendVectors*width/4)
	for _, e := range []extreme{"Max", "Min"} {
		f.e.maxima(e)
		fmt.Fprintf(&f.tables, "%sima: %s,\n", e, f.declare(e.symbol(), maximaSignature, "for i := range rows { dst[i] = slices.%s(src[i][:bytes/4]) }", e))
	}
	if x, isX86 := f.e.(x86Products); isX86 {
		x.permute()
		fmt.Fprintf(&f.tables, "Permute: %s,\n", f.declare(permuteSymbol, permuteSignature,
			"for r := range rows { for _, w := range windows[:count] { for i, lane := range w.Lanes { dst[r][w.To+i] = src[r][w.From+lane] } } }"))
		x.philox()
		fmt.Fprintf(&f.tables, "Philox: %s,\n", f.declare(philoxSymbol, philoxSignature,
			"for g := range groups { for i := range %d { dst[g][0][i], ..., dst[g][3][i] = philox(key, low+%[1]d*g+i, high) } }", 4*philoxVectors))
	}
	for _, bits := range floatWidths {
		f.e.columns(bits)
		f.declare(columnsSymbol(bits), columnsSignature, "for j := range %d { c[j] = dot(a[:%d*chunks], b[j]), plus c[j] if add }",
			columnGroups*width*8/bits, chunkBytes*8/bits)
	}
}

// product takes the width of the vectors that all sets share.
func (f *goFile) product(set instructionSet, bits, shared int) {
	lanes := set.width * 8 / bits
	f.e.dots(set, bits)
	fmt.Fprintf(&f.tables, "%d: {Lanes: %d, Dots: %s,\nColumns: Columns{%s, %d},\n", bits/8, lanes, f.declare(set.dotsSymbol(bits), dotsSignature,
		"for i := range %d { for j := range %d * vectors { sums[i][j%%%[2]d] += a[i][j] * x[j] } }, from sums of zero", dotRows, lanes),
		columnsSymbol(bits), columnGroups*shared*8/bits)
	if x, isX86 := f.e.(x86Products); isX86 {
		if f.taps(x, set, bits); set.width == 64 && bits == 32 {
			f.maskedTaps(x)
			x.maskedCopy()
			fmt.Fprintf(&f.tables, "CopyByMasks: %s,\n", f.declare(maskedCopySymbol, maskedCopySignature,
				"for r := range rows { for v := range whole + 1 { for i := range dstMask { dst[r][v][i] = src[r][v][lanes[i]] } } }"))
		}
	}
	if bits == 32 {
		f.e.dots(set, 16)
		fmt.Fprintf(&f.tables, "BFloat16Dots: %s,\n", f.declare(set.dotsSymbol(16), dotsSignature, "%s, for an a of bfloat16", set.dotsSymbol(32)))
	}
	for i := 0; i < len(transforms) && bits == 32; i++ {
		t := transforms[i]
		f.e.transform(set, t)
		fmt.Fprintf(&f.tables, "%sTiles: %s,\n", t.name, f.declare(set.transformSymbol(t), transformSignature,
			"for t := range tiles { for c := range %d * vectors { dst[t][:%d][:%[2]d][c] = T × src[t][:4][:4][c] × Tᵀ } }", lanes, len(t.rows)))
	}
	f.tables.WriteString("Tiles: []Tile{\n")
	for _, t := range set.tiles() {
		f.e.tile(set, bits, t)
		fmt.Fprintf(&f.tables, "{%s, %d, %d},\n", f.declare(set.tileSymbol(bits, t), tileSignature,
			"for i := range %d { for j := range %d { c[i][j] = dot(a[i][:k], b[:k][j]), plus c[i][j] if add } }", t.rows, t.vectors*lanes), t.rows, t.vectors*lanes)
	}
	f.tables.WriteString("}},\n")
}
