// Package ops is fast, exact tensor ops as nodes of a Gorgonia graph, on the CPU and on NVIDIA GPUs.
//
// Give an existing model to [Fuse] and its solver to [FuseSolver], with [On] for a GPU. Or build one from [Linear],
// [Attention], [Conv] and the other constructors. [Compile] and [JIT] make a model a [Function], for a server.
//
// Shapes broadcast as in NumPy, up to rank [MaxRank], and dtypes promote as in PyTorch. An input has one answer,
// whatever its length or layout, the thread count, the instruction set or the device.
package ops

import "github.com/gorgems/gorgems/internal/array"

// MaxRank is the most dimensions that an operand can have.
const MaxRank = array.MaxRank
