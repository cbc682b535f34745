//go:build !linux

package array

// hostMemory returns a bound that no machine's memory is likely to pass.
func hostMemory() uint64 { return 1 << 41 }

func adviseHugePages([]byte) {}
