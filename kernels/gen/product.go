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

	sumsSignature = "(sums, src *byte, groups, pitch int)"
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
		for _, rows := range []int{12, 8, 6, 4, 2, 1} {
			if rows == s.tile.rows || rows < s.tile.rows && rows != 6 {
				all = append(all, tile{rows, vectors})
			}
		}
	}
	return all
}

func (s instructionSet) tileSymbol(bits int, t tile) string {
	return fmt.Sprintf("%sTile%dx%dFloat%d", s.name, t.rows, t.vectors*s.width*8/bits, bits)
}

func (s instructionSet) dotsSymbol(bits int) string { return fmt.Sprint(s.name, "DotsFloat", bits) }
func sumsSymbol(bits int) string                    { return fmt.Sprint("sums", bits) }
func fillSymbol(bits int) string                    { return fmt.Sprint("fill", bits) }
func spreadSymbol(bytes int) string                 { return fmt.Sprint("spread", bytes) }
func transposeSymbol(bits int) string               { return fmt.Sprint("transpose", bits) }

// productEmitter writes the product's kernels for one architecture.
type productEmitter interface {
	tile(set instructionSet, bits int, t tile)
	dots(set instructionSet, bits int)
	// All sets of an architecture share these.
	sums(bits int)
	fill(bits int)
	copyRows()
	spread(bytes int)
	transpose(bits int)
	pool(stride int)
}

// emitProducts returns the Go declarations of what it has e write.
func emitProducts(e productEmitter, sets []instructionSet) string {
	var stubs, tables strings.Builder
	declare := func(name, signature, loop string) {
		fmt.Fprintf(&stubs, "// %s\n//\n//go:noescape\nfunc %s%s\n\n", loop, name, signature)
	}
	tables.WriteString("var movers = Movers{\nSpread: map[int]Spread{")
	for _, bytes := range spreadBytes {
		e.spread(bytes)
		declare(spreadSymbol(bytes), spreadSignature, fmt.Sprintf(
			"for r := range rows { for p := range panels { copy(dst[p*panelPitch+r*%d:][:%[1]d], src[r*srcPitch+p*srcStep:]) } }", bytes))
		fmt.Fprintf(&tables, "%d: %s, ", bytes, spreadSymbol(bytes))
	}
	tables.WriteString("},\nTranspose: [9]Transpose{")
	for _, bits := range floatWidths {
		e.transpose(bits)
		rows := sets[0].width * 8 / bits
		declare(transposeSymbol(bits), transposeSignature, fmt.Sprintf(
			"for i := range %d { for j := range %d * chunks { dst[j][i] = src[i][j] } }", rows, chunkBytes*8/bits))
		fmt.Fprintf(&tables, "%d: {%s, %d}, ", bits/8, transposeSymbol(bits), rows)
	}
	tables.WriteString("},\nFill: [9]Fill{")
	for _, bits := range floatWidths {
		e.fill(bits)
		declare(fillSymbol(bits), fillSignature, fmt.Sprintf("for i := range rows { for j := range bytes / %d { dst[i][j] = src[i] } }", bits/8))
		fmt.Fprintf(&tables, "%d: %s, ", bits/8, fillSymbol(bits))
	}
	e.copyRows()
	declare(copySymbol, fillSignature, "for i := range rows { copy(dst[i][:bytes], src[i]) }")
	fmt.Fprintf(&tables, "},\nCopy: %s,\nSums: [9]Sums{", copySymbol)
	for _, bits := range floatWidths {
		e.sums(bits)
		declare(sumsSymbol(bits), sumsSignature,
			"for i := range 4 { for g := range groups { for j := range 4 { sums[i][j] += src[i][8*g+j] + src[i][8*g+4+j] } } }, from sums of zero")
		fmt.Fprintf(&tables, "%d: %s, ", bits/8, sumsSymbol(bits))
	}
	tables.WriteString("},\nPool: map[int]Pool{")
	for _, stride := range poolStrides {
		e.pool(stride)
		lanes := sets[0].width / 4
		declare(poolSymbol(stride), poolSignature, fmt.Sprintf(
			"for i := range %d * groups { largest[i], taps[i] = max and first argmax of src[%d*i+offsets[:count]] }", lanes, stride))
		fmt.Fprintf(&tables, "%d: {%s, %d}, ", stride, poolSymbol(stride), lanes)
	}
	tables.WriteString("},\n}\n\n")
	for _, set := range sets {
		fmt.Fprintf(&tables, "var %sProducts = [9]Product{\n", set.name)
		for _, bits := range floatWidths {
			lanes := set.width * 8 / bits
			e.dots(set, bits)
			declare(set.dotsSymbol(bits), dotsSignature, fmt.Sprintf(
				"for i := range %d { for j := range %d * vectors { sums[i][j%%%[2]d] += a[i][j] * x[j] } }, from sums of zero", dotRows, lanes))
			fmt.Fprintf(&tables, "%d: {Lanes: %d, Dots: %s, Tiles: []Tile{\n", bits/8, lanes, set.dotsSymbol(bits))
			for _, t := range set.tiles() {
				e.tile(set, bits, t)
				declare(set.tileSymbol(bits, t), tileSignature, fmt.Sprintf(
					"for i := range %d { for j := range %d { c[i][j] = dot(a[i][:k], b[:k][j]), plus c[i][j] if add } }", t.rows, t.vectors*lanes))
				fmt.Fprintf(&tables, "{%s, %d, %d},\n", set.tileSymbol(bits, t), t.rows, t.vectors*lanes)
			}
			tables.WriteString("}},\n")
		}
		tables.WriteString("}\n\n")
	}
	return "//go:build !purego\n\npackage simd\n\n" + tables.String() + stubs.String()
}
