//go:build !cuda

package graph

import "testing"

func TestOnTheGPU(t *testing.T) {
	t.Skip("skipped: the GPU tests need an NVIDIA GPU, and run with: go run ./cudaops/gocuda test ./...")
}
