//go:build purego || !(amd64 || arm64)

package simd

func detect() []Set { return nil }

// Pause does nothing without assembly.
func Pause() {}
