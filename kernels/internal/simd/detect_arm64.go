//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func detect() []Set {
	if !cpu.ARM64.HasASIMD {
		return nil
	}
	return []Set{{"neon", neon, neonProducts, movers, Chains{}}}
}
