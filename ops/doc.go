// Package ops is fast, exact tensor ops as nodes of a Gorgonia graph, on the CPU and on NVIDIA GPUs.
//
// Build nodes with [Hypot], [Div], [Lt] and the other constructors, or give an existing model to [Replace] or [Fuse].
// The same program runs on the GPU when it is built with the gocuda command.
//
// Shapes broadcast as in NumPy, up to rank [MaxRank], and dtypes promote as in PyTorch. An input has one answer,
// whatever its length or layout, the thread count, the instruction set or the device.
package ops

import "github.com/gorgems/gorgems/internal/array"

// MaxRank is the most dimensions that an operand can have.
const MaxRank = array.MaxRank
