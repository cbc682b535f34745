// Package cudaops opens NVIDIA GPUs for ops.On, and keeps tensors on them.
//
// It needs no build tag, no cgo and no toolkit at build time. It loads the driver, NVRTC and cuBLAS when they are first
// needed, so importing it costs nothing on a machine without them. The GPU needs Linux, and CUDA 12 or 13.
//
// The functions that name no Device use GPU 0.
package cudaops
