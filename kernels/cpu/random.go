package cpu

import (
	"math/bits"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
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

type uniforms[T wide] struct {
	arrays
	prim.Uniform
}

func (u *uniforms[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	u.arrays = arrays{out, in}
	return th.parallel(u, ceilDiv(out[0].Count(), drawnBlock), 8*out[0].Count())
}

// philoxGroup is what a simd.Philox gives for one.
type philoxGroup [4][simd.PhiloxBlocks]uint64

// draw fills some groups, from a block on.
func draw(groups []philoxGroup, key, low, high uint64) {
	if vector := simd.Active.Philox; vector != nil {
		var keys [20]uint32
		for round := range uint32(10) {
			keys[2*round], keys[2*round+1] = uint32(key)+round*0x9e3779b9, uint32(key>>32)+round*0xbb67ae85
		}
		vector(&groups[0][0][0], &keys, low, high, len(groups))
		return
	}
	for block := range len(groups) * simd.PhiloxBlocks {
		g, i := &groups[block/simd.PhiloxBlocks], block%simd.PhiloxBlocks
		a, b, c, d := philox(key, low+uint64(block), high)
		g[0][i], g[1][i], g[2][i], g[3][i] = uint64(a), uint64(b), uint64(c), uint64(d)
	}
}

func (u *uniforms[T]) do(w *worker, block int) error {
	seed, each := array.Elements[uint64](&u.in[0]), 16/int(unsafe.Sizeof(T(0)))
	all := array.Elements[T](&u.out[0])[block*drawnBlock:]
	all = all[:min(len(all), drawnBlock)]
	groups := room[philoxGroup](&w.block, ceilDiv(len(all), each*simd.PhiloxBlocks))
	draw(groups, seed[0], uint64(block*drawnBlock/each), seed[1])
	values := all
	if whole := len(groups) * each * simd.PhiloxBlocks; whole > len(all) {
		values = room[T](&w.edge, whole)
		defer copy(all, values)
	}
	for g := range groups {
		u.fromWords(values[g*each*simd.PhiloxBlocks:], &groups[g])
	}
	return nil
}

// drawnBlock is a multiple of a group's floats.
const drawnBlock = 64 * 4 * simd.PhiloxBlocks

func (u *uniforms[T]) fromWords(values []T, g *philoxGroup) {
	for i := range simd.PhiloxBlocks {
		switch a, b, c, d := uint32(g[0][i]), uint32(g[1][i]), uint32(g[2][i]), uint32(g[3][i]); {
		case unsafe.Sizeof(T(0)) == 4:
			*(*[4]float32)(unsafe.Pointer(&values[4*i])) = [4]float32{single(a), single(b), single(c), single(d)}
		case T(1)/2 == 0:
			*(*[2]T)(values[2*i:]) = [2]T{T(u.whole(a, b)), T(u.whole(c, d))}
		default:
			*(*[2]T)(values[2*i:]) = [2]T{T(double(a, b)), T(double(c, d))}
		}
	}
}

func single(word uint32) float32 { return float32(int32(word>>8)) * 0x1p-24 }

func double(high, low uint32) float64 { return float64(int64(high)<<21|int64(low>>11)) * 0x1p-53 }

func (u *uniforms[T]) whole(high, low uint32) int64 {
	offset, _ := bits.Mul64(uint64(high)<<32|uint64(low), u.Span)
	return u.Low + int64(offset)
}
