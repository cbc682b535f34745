package simd

import "unsafe"

// Chains run several steps of arithmetic on float32 with no store between them, and give the bits of their kernels.
// Only amd64 has any.
type Chains struct {
	// Codes has those of the op table's rows. The group is an op's first operand, and the link's rows are any second.
	// A unary op may use them as room for a group.
	Codes map[string]int
	// Widths are sorted widest first.
	Widths []Chain
}

// Chain takes groups of ChainRows by Cols elements through the links, up to one of LinkEnd. Both counts are above zero.
type Chain struct {
	Run  func(links *byte, rowGroups, colGroups int)
	Cols int
}

// ChainRows is the height of a group.
const ChainRows = 4

// Link is one step, with the rows that it reads or writes. Their Pitch is in bytes.
type Link struct {
	Code, Pitch int
	// Moves is a mask for a group's offset in the rows: all ones, or zero where each group takes the last one's place.
	Moves int
	At    unsafe.Pointer
	// Ahead is how many rows further on a LinkFetch looks.
	Ahead int
}

// The codes of the links that do not compute.
const (
	LinkEnd = iota
	// LinkFetch starts to bring a group that is further down into the cache. That may be past the rows' end.
	LinkFetch
	LinkStore
	// LinkStream stores past the cache, in rows that are aligned to StreamAlign. It needs a Fence.
	LinkStream
	LinkLoad
)

// These are added to a code.
const (
	// LinkRepeats reads one element for a whole row, in a load or a binary op.
	LinkRepeats = 1 << iota
	// LinkFlips makes the group a binary op's second operand.
	LinkFlips
)
