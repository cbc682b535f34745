package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/scalar"
)

// philox is the generator Philox-4x32-10 of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
// The counter is low, then high.
func philox(key, low, high uint64) (a, b, c, d uint32) {
	a, b, c, d = uint32(low), uint32(low>>32), uint32(high), uint32(high>>32)
	k0, k1 := uint32(key), uint32(key>>32)
	for range 10 {
		p, q := uint64(a)*0xd2511f53, uint64(c)*0xcd9e8d57
		a, b, c, d = uint32(q>>32)^b^k0, uint32(q), uint32(p>>32)^d^k1, uint32(p)
		k0, k1 = k0+0x9e3779b9, k1+0xbb67ae85
	}
	return a, b, c, d
}

type uniforms[T scalar.Float] struct{ arrays }

func (u *uniforms[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	u.arrays = arrays{out, in}
	return th.parallel(u, ceilDiv(out[0].Count(), blockSize), 16*out[0].Count())
}

func (u *uniforms[T]) do(_ *worker, block int) error {
	seed, all, each := array.Elements[uint64](&u.in[0]), array.Elements[T](&u.out[0]), 16/int(unsafe.Sizeof(T(0)))
	for at := block * blockSize; at < min((block+1)*blockSize, len(all)); at += each {
		var values [4]T
		if a, b, c, d := philox(seed[0], uint64(at/each), seed[1]); each == 4 {
			values = [4]T{T(int32(a>>8)) * 0x1p-24, T(int32(b>>8)) * 0x1p-24, T(int32(c>>8)) * 0x1p-24, T(int32(d>>8)) * 0x1p-24}
		} else {
			values = [4]T{T(int64(a)<<21|int64(b>>11)) * 0x1p-53, T(int64(c)<<21|int64(d>>11)) * 0x1p-53}
		}
		for i := range min(each, len(all)-at) {
			all[at+i] = values[i]
		}
	}
	return nil
}
