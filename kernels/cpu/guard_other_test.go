//go:build !unix

package cpu

import "testing"

// guarded has no guard pages on this system, so only the sentinels catch a stray write.
func guarded(_ *testing.T, n int) []byte { return make([]byte, n) }
