// Package cudaops keeps tensors on the GPU between runs, and makes pinned host tensors. It needs -tags cuda: build
// with the gocuda command in this folder.
//
// The ops need none of it to run on the GPU. It is for data so large that transfers, which cost far more than the
// kernels, would take most of the time.
package cudaops
