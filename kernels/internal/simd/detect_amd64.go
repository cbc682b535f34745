//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func detect() (sets []Set) {
	// x/sys/cpu has no flag for F16C, which every processor with AVX2 and FMA has.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	sets = append(sets, Set{"avx2", avx2, avx2Products, movers, avx2Chains})
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL {
		sets = append(sets, Set{"avx512", avx512, avx512Products, movers, avx512Chains})
	}
	return sets
}
