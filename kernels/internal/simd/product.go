package simd

import (
	"math"
	"unsafe"
)

// All pitches and steps in this file are in bytes, and all counts must be above zero.

const (
	// DotRows is how many rows Product.Dots takes.
	DotRows = 4
	// TapVectors is how many Product.Taps takes at a time.
	TapVectors = 4
	// ChunkBytes is how much of each row a Transpose takes at a time.
	ChunkBytes = 16
	// FillBytes is how much a Fill or a Copy stores at a time.
	FillBytes = 32
)

// Product is the kernels of the matrix product for one float type.
type Product struct {
	// Tiles are sorted widest first, and then tallest first. The first is one row high, for vectors. The second is the
	// main one. Each other width comes in every height up to that one's.
	Tiles []Tile
	// Dots multiplies DotRows rows of a by x, and stores Lanes partial sums for each row.
	// For BFloat16Dots, which float64 lacks, a has those.
	Dots, BFloat16Dots func(sums, a, x *byte, vectors, aPitch int)
	Lanes              int
	// Taps weighs shifted copies of src, and TapDots adds to Lanes sums for the gradient of each weight. Their offsets count
	// elements, and a group is TapVectors. Only x86 has them.
	Taps, TapDots func(dst, src, factors *byte, offsets *int, taps, groups int)
	// MaskedTaps and MaskedTapDots read zeros for the elements that are outside. For each group, masks has the elements
	// that are inside for each tap, and then those that the group has. Only AVX-512 has them, for float32.
	MaskedTaps, MaskedTapDots func(dst, src, factors *byte, offsets *int, masks *uint64, taps, groups int)
	// CopyByMasks copies rows of some whole vectors, which may be none, and a last one with masks of its own. Only AVX-512 has it, for float32.
	CopyByMasks func(dst, src, maskedCopy *byte, rows, whole, dstPitch, srcPitch, lastDstMask, lastSrcMask int)
	// The portable set has none of these, and float64 no transforms.
	Columns                               Columns
	SpreadTiles, GatherTiles, UnfoldTiles Transform
}

// MaskLanes is how many elements a vector of a MaskedCopy spans.
const MaskLanes = 16

// MaskedCopy says which lane of the source each lane gets, which ones are written and read, and how far the next vector is.
type MaskedCopy struct {
	Lanes                                [MaskLanes]int32
	DstMask, SrcMask, DstBytes, SrcBytes int
}

// Columns is a Tile of one row, with its bits, for a b whose columns are contiguous and have some chunks.
type Columns struct {
	Run  func(c, a, b *byte, chunks, bPitch int, add bool)
	Cols int
}

// Transform is one of Winograd's F(2×2, 3×3), on tiles of 4×4 elements that each have some vectors of channels. The
// images' transform spreads a tile over 4×4 elements, and the result's gathers it in 2×2. Unfolding is the transpose of
// that, but for the signs of the last row and column.
type Transform func(dst, src *byte, tiles, vectors, dstRow, dstCol, dstTile, srcRow, srcCol, srcTile int)

// Tile stores, or adds to c, the product of a (Rows, k) matrix a and a (k, Cols) matrix b. The elements in a row of b
// or c are contiguous. Each sum runs in the order of k, so all of a set's tiles give the same bits.
type Tile struct {
	Run        func(c, a, b *byte, k, cPitch, aRow, aCol, bPitch int, add bool)
	Rows, Cols int
}

// Movers are the kernels that all sets of an architecture share. The portable set has none.
type Movers struct {
	// Spread is indexed by the width of a panel in bytes.
	Spread map[int]Spread
	Copy   Copy
	// These are indexed by the size of an element.
	Transpose [9]Transpose
	Fill      [9]Fill
	Sums      [9]Sums
	// RowProducts multiply in the order in which Sums add.
	RowProducts [9]Sums
	Choose      [9]Choose
	// Pool is indexed by the stride.
	Pool           map[int]Pool
	Blend          Blend
	Maxima, Minima Extremes
	Philox         Philox
	// Permute picks elements of four bytes from each row, by some Windows. Only x86 has it.
	Permute func(dst, src, windows *byte, count, rows, dstPitch, srcPitch int)
}

// WindowLanes is how many neighbouring elements a Window reads, and how many it writes.
const WindowLanes = 8

// Window is where those start, and which of the first each of the others is.
type Window struct {
	To, From int
	Lanes    [WindowLanes]int32
}

// Extremes finds the largest or the least float32 in each row of at least FillBytes, or a NaN if there is one. A zero may have either sign.
type Extremes func(dst, src *byte, rows, bytes, dstPitch, srcPitch int)

// Philox gives the four words of some groups of PhiloxBlocks blocks, each in the low half of a uint64: first the first words of a
// group, then its second, and so on. keys has the two of each of the ten rounds.
type Philox func(dst *uint64, keys *[20]uint32, low, high uint64, groups int)

// PhiloxBlocks is the size of such a group.
const PhiloxBlocks = 12

// Choose selects some groups of Lanes elements by as many bools. An operand's step is 1, or 0 for a scalar.
type Choose struct {
	Run   func(dst, cond, a, b *byte, groups, aStep, bStep int)
	Lanes int
}

// Blend gives weighted sums of rows of float32, in chunks of Lanes, as a prim.Bags does. The rows of both matrices are pitch
// bytes apart, and both counts are above zero. On x86 it starts to fetch the row of the term so many ahead, whose index must exist.
type Blend struct {
	Run   func(dst, src *byte, starts, indices *int64, weights *byte, sums, chunks, pitch, ahead int)
	Lanes int
}

// Pool finds the largest float32 in each of some groups of Lanes windows, and the first of the count taps that has it,
// as an int32. A tap's offset is in elements, and the first is 0. The results hold only if it reports that it saw no NaN.
type Pool struct {
	Run   func(largest, taps, src *byte, offsets *int, count, groups int) (clean bool)
	Lanes int
}

// Fill repeats an element of src along each row of dst, which has at least FillBytes.
type Fill func(dst, src *byte, rows, bytes, dstPitch, srcPitch int)

// Copy copies rows of at least FillBytes.
type Copy func(dst, src *byte, rows, bytes, dstPitch, srcPitch int)

// Sums gives the sum of each row of floats. It adds up whole groups of SumLanes lane by lane, and then the second half of the lanes
// to the first until one is left. To that it adds the sum of the other elements, in order.
type Sums func(dst, src *byte, rows, length, dstPitch, srcPitch int)

// SumLanes is the size of such a group.
const SumLanes = 16

// Spread cuts rows into panels, each of which becomes contiguous.
type Spread func(dst, src *byte, rows, panels, srcPitch, srcStep, panelPitch int)

// Transpose turns Rows rows of src, each some chunks long, into columns of dst.
type Transpose struct {
	Run  func(dst, src *byte, chunks, dstPitch, srcPitch int)
	Rows int
}

var portableProducts = [9]Product{4: portableProduct[float32](), 8: portableProduct[float64]()}

type float interface{ float32 | float64 }

func portableProduct[T float]() Product {
	row := Tile{portableRow[T], 1, 4}
	return Product{Tiles: []Tile{row, {portableTwoRows[T], 2, 4}, row}, Dots: portableDots[T], BFloat16Dots: portableBFloat16Dots, Lanes: 1}
}

func at[T any](p *byte, offset int) *T { return (*T)(unsafe.Add(unsafe.Pointer(p), offset)) }

func put[T float](c *[4]T, add bool, s0, s1, s2, s3 T) {
	if add {
		s0, s1, s2, s3 = s0+c[0], s1+c[1], s2+c[2], s3+c[3]
	}
	c[0], c[1], c[2], c[3] = s0, s1, s2, s3
}

// The conversions below forbid the compiler to fuse a product with its sum in one loop and not in another.

func portableRow[T float](c, a, b *byte, k, _, _, aCol, bPitch int, add bool) {
	var s0, s1, s2, s3 T
	for p := range k {
		x, y := *at[T](a, p*aCol), at[[4]T](b, p*bPitch)
		s0, s1, s2, s3 = s0+T(x*y[0]), s1+T(x*y[1]), s2+T(x*y[2]), s3+T(x*y[3])
	}
	put(at[[4]T](c, 0), add, s0, s1, s2, s3)
}

func portableTwoRows[T float](c, a, b *byte, k, cPitch, aRow, aCol, bPitch int, add bool) {
	var s0, s1, s2, s3, t0, t1, t2, t3 T
	for p := range k {
		x, z, y := *at[T](a, p*aCol), *at[T](a, aRow+p*aCol), at[[4]T](b, p*bPitch)
		s0, s1, s2, s3 = s0+T(x*y[0]), s1+T(x*y[1]), s2+T(x*y[2]), s3+T(x*y[3])
		t0, t1, t2, t3 = t0+T(z*y[0]), t1+T(z*y[1]), t2+T(z*y[2]), t3+T(z*y[3])
	}
	put(at[[4]T](c, 0), add, s0, s1, s2, s3)
	put(at[[4]T](c, cPitch), add, t0, t1, t2, t3)
}

func portableDots[T float](sums, a, x *byte, n, aPitch int) {
	for i := range DotRows {
		var sum T
		row := unsafe.Slice(at[T](a, i*aPitch), n)
		for j, v := range unsafe.Slice(at[T](x, 0), n) {
			sum += T(row[j] * v)
		}
		at[[DotRows]T](sums, 0)[i] = sum
	}
}

func portableBFloat16Dots(sums, a, x *byte, n, aPitch int) {
	for i := range DotRows {
		var sum float32
		row := unsafe.Slice(at[uint16](a, i*aPitch), n)
		for j, v := range unsafe.Slice(at[float32](x, 0), n) {
			sum += float32(math.Float32frombits(uint32(row[j])<<16) * v)
		}
		at[[DotRows]float32](sums, 0)[i] = sum
	}
}
