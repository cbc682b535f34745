package cpu

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// key has the size of an element, and orders as that does.
type key interface{ uint32 | uint64 }

type keyed[K key] struct {
	key   K
	index uint32
}

func keyOf[T wide, K key](v T) K {
	sign := ^(^K(0) >> 1)
	v += 0 // which turns -0 into 0
	bits := *(*K)(unsafe.Pointer(&v))
	switch isFloat := T(1)/2 != 0; {
	case !isFloat:
		return bits ^ sign
	case v != v:
		return ^K(0)
	}
	return bits ^ (-(bits >> (8*unsafe.Sizeof(bits) - 1)) | sign)
}

type sorting[T wide, K key] prim.Sort

func (s sorting[T, K]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	length, keep := in[0].Shape[1], out[0].Shape[1]
	return th.over(in[0].Shape[0], 2*length+16*keep, func(w *worker, row, end int) error {
		for ; row < end; row++ {
			src := array.Elements[T](&in[0])[row*length:][:length]
			values, indices := array.Elements[T](&out[0])[row*keep:][:keep], array.Elements[int64](&out[1])[row*keep:][:keep]
			for i, k := range s.first(w, src, keep) {
				values[i], indices[i] = src[k.index], int64(k.index)
			}
		}
		return nil
	})
}

// first returns so many elements in order. It collects those that may be among them, and whenever its room is full sorts
// them and drops the rest. Few get past the last one that it has kept.
func (s sorting[T, K]) first(w *worker, src []T, keep int) []keyed[K] {
	size, flip := min(2*keep+32, len(src)), K(0)
	if s.Descending {
		flip = ^flip
	}
	both := room[keyed[K]](&w.block, 2*size)
	kept, spare := both[:size:size], both[size:]
	for i, v := range src[:size] {
		kept[i] = keyed[K]{keyOf[T, K](v) ^ flip, uint32(i)}
	}
	for at := size; ; {
		if kept, spare = sortKeys(kept, spare[:len(kept)]); at == len(src) {
			return kept[:keep]
		}
		bound := src[kept[keep-1].index]
		for kept = kept[:keep]; len(kept) < size; at++ {
			if at += skipped(src[at:], bound, s.Descending); at == len(src) {
				break
			}
			kept = append(kept, keyed[K]{keyOf[T, K](src[at]) ^ flip, uint32(at)})
		}
	}
}

// skipped returns how many of the first elements surely come after a bound.
func skipped[T wide](x []T, bound T, descending bool) (count int) {
	if descending {
		for count < len(x) && x[count] <= bound {
			count++
		}
		return count
	}
	for count < len(x) && x[count] >= bound {
		count++
	}
	return count
}

// sortKeys is stable. It sorts by one byte after the other, between two slices, and passes over a byte that all keys share.
func sortKeys[K key](keys, spare []keyed[K]) (sorted, other []keyed[K]) {
	const fewKeys = 48
	if len(keys) < fewKeys {
		insertionSort(keys)
		return keys, spare
	}
	var counts [8][256]uint32
	for _, k := range keys {
		counts[0][byte(k.key)]++
		counts[1][byte(k.key>>8)]++
		counts[2][byte(k.key>>16)]++
		counts[3][byte(k.key>>24)]++
		for digit := 4; digit < int(unsafe.Sizeof(k.key)); digit++ {
			counts[digit][byte(uint64(k.key)>>(8*digit))]++
		}
	}
	for digit := range unsafe.Sizeof(K(0)) {
		if places, shift := &counts[digit], 8*digit; int(places[byte(keys[0].key>>shift)]) < len(keys) {
			distribute(spare, keys, places, shift)
			keys, spare = spare, keys
		}
	}
	return keys, spare
}

func distribute[K key](to, from []keyed[K], places *[256]uint32, shift uintptr) {
	total := uint32(0)
	for i, count := range places {
		places[i], total = total, total+count
	}
	for _, k := range from {
		place := &places[byte(uint64(k.key)>>(shift&63))]
		to[*place] = k
		*place++
	}
}

func insertionSort[K key](keys []keyed[K]) {
	for i, k := range keys {
		for ; i > 0 && keys[i-1].key > k.key; i-- {
			keys[i] = keys[i-1]
		}
		keys[i] = k
	}
}

type search[T wide] prim.Search

func (s search[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	const atOnce = 16
	length, count, dst, values := in[0].Shape[1], in[1].Shape[1], array.Elements[int64](&out[0]), array.Elements[T](&in[1])
	return th.over(len(values), 16, func(_ *worker, at, end int) error {
		for at < end {
			next, sorted := min(at+atOnce, at-at%count+count, end), array.Elements[T](&in[0])[at/count*length:][:length]
			s.find(dst[at:next], values[at:next], sorted)
			for ; at < next; at++ {
				if v := values[at]; v != v && s.Right {
					dst[at] = int64(length)
				} else if v != v {
					search[T]{Right: true}.find(dst[at:at+1], []T{T(math.Inf(1))}, sorted)
				}
			}
		}
		return nil
	})
}

// find halves the ranges of some values in turn, without a branch, so that their loads overlap.
func (s search[T]) find(places []int64, values, sorted []T) {
	clear(places)
	for left := int64(len(sorted)); left > 0; left /= 2 {
		step := left - left/2
		probes := sorted[step-1:]
		if s.Right {
			for i, v := range values[:len(places)] {
				places[i] += oneIf(probes[places[i]] <= v) * step
			}
			continue
		}
		for i, v := range values[:len(places)] {
			places[i] += oneIf(probes[places[i]] < v) * step
		}
	}
}

func oneIf(holds bool) (n int64) {
	if holds {
		n = 1
	}
	return n
}
