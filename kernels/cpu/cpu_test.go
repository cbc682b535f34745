package cpu

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"unsafe"

	"github.com/x448/float16"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

var specials = []float64{
	0, math.Copysign(0, -1), 1, -1, 0.1, 0.5, 3, -7, 88.7, -103.9, 709.7, -745, 65504, 65520, 0x1p21, 0x1p50, 0x1p-24,
	math.MaxFloat32, math.SmallestNonzeroFloat32, 0x1p-126, math.MaxFloat64, math.SmallestNonzeroFloat64, 0x1p-1022,
	math.Inf(1), math.Inf(-1), math.NaN(),
}

// fillMixed mostly writes ordinary values, so that fast paths run, and among them special ones and random bits.
func fillMixed(r *rand.Rand, t dtype.Type, data []byte) {
	for i := 0; i < len(data); i += t.Size() {
		f, bits := r.NormFloat64()*20, r.Uint64()
		choice := r.IntN(40)
		if choice == 0 {
			f = specials[r.IntN(len(specials))]
		}
		switch {
		case choice == 1:
		case t == dtype.Float32:
			bits = uint64(math.Float32bits(float32(f)))
		case t == dtype.Float64:
			bits = math.Float64bits(f)
		}
		value := inMemory(bits, t.Size())
		copy(data[i:], unsafe.Slice((*byte)(unsafe.Pointer(&value)), t.Size()))
	}
}

func isNaN(t dtype.Type, p unsafe.Pointer) bool {
	switch t {
	case dtype.Float16:
		return (*float16.Float16)(p).IsNaN()
	case dtype.BFloat16:
		return math.IsNaN(float64((*dtype.BF16)(p).Float32()))
	case dtype.Float32:
		return math.IsNaN(float64(*(*float32)(p)))
	default:
		return t == dtype.Float64 && math.IsNaN(*(*float64)(p))
	}
}

// differ returns the index of the first element whose bits differ, or -1. Any NaN matches any NaN.
func differ(t dtype.Type, got, want []byte) int {
	if bytes.Equal(got, want) {
		return -1
	}
	for i, size := 0, t.Size(); i < len(want); i += size {
		if !bytes.Equal(got[i:i+size], want[i:i+size]) && (!isNaN(t, unsafe.Pointer(&got[i])) || !isNaN(t, unsafe.Pointer(&want[i]))) {
			return i / size
		}
	}
	return -1
}

// twinCheck runs one vector kernel and its portable twin on the same operands.
type twinCheck struct {
	*testing.T
	key   simd.Key
	step  step
	arity int
}

func eachKernel(t *testing.T, test func(twinCheck)) {
	for _, set := range simd.Supported[1:] {
		for key, kernel := range set.Kernels {
			t.Run(fmt.Sprint(set.Name, "/", key.Op, " ", key.From, " ", key.To), func(t *testing.T) {
				in := expr.Instr{Kind: expr.Cast, Type: key.To}
				if key.Op != "cast" {
					in.Kind, in.Op = expr.Call, expr.Lookup(key.Op)
				}
				s := step{args: in.Uses(), size: key.To.Size(), argSize: key.From.Size(), portable: portable(&in, key.From), vector: kernel}
				test(twinCheck{t, key, s, len(s.args)})
			})
		}
	}
	if len(simd.Supported) == 1 {
		t.Skip("skipped: this build or processor has no vector kernels")
	}
}

func (c twinCheck) compare(dst, a, b []byte, aStep, bStep int, stream bool) {
	c.Helper()
	at := func(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }
	n, want := len(dst)/c.step.size, make([]byte, len(dst)+8)[:len(dst)]
	operands := [3]operand{{at(a), aStep}, {at(b), bStep}}
	if n > 0 {
		if err := c.step.portable(&call{at(want), operands, n}); err != nil {
			c.Fatal(err)
		}
		if err := c.step.run(&call{at(dst), operands, n}, stream); err != nil {
			c.Fatal(err)
		}
	} else if left := c.step.vector.Run((*byte)(at(dst)), (*byte)(at(a)), (*byte)(at(b)), 0, aStep, bStep, false); left != 0 {
		c.Fatalf("%d of no elements are left", left)
	}
	if i := differ(c.key.To, dst, want); i >= 0 {
		size := c.step.size
		c.Fatalf("length %d, steps %d and %d: element %d is %x, want %x", n, aStep, bStep, i, dst[i*size:][:size], want[i*size:][:size])
	}
}

func TestVectorKernelsMatchTheirTwinsAtEveryLengthAndAlignment(t *testing.T) {
	const room = 4096
	memory := [3][]byte{guarded(t, room), guarded(t, room), guarded(t, room)}
	sentinel := bytes.Repeat([]byte{0xa5}, len(memory[2]))
	eachKernel(t, func(c twinCheck) {
		r, from, to := rand.New(rand.NewPCG(1, 1)), c.key.From.Size(), c.key.To.Size()
		// A run ends at one guard page, starts at the other, or starts at each offset within a cache line.
		place := func(data []byte, n, size, offset int) []byte {
			if offset < 0 {
				return data[len(data)-max(n, 1)*size:][:n*size]
			}
			return data[offset*size%64:][:n*size]
		}
		for n := range 301 {
			fillMixed(r, c.key.From, memory[0])
			fillMixed(r, c.key.From, memory[1])
			for offset := -1; offset < 64/to; offset++ {
				for _, steps := range [][2]int{{1, 1}, {1, 0}, {0, 1}}[:2*c.arity-1] {
					a := place(memory[0], n*steps[0]+1-steps[0], from, offset*(1+r.IntN(16)))
					b := place(memory[1], n*steps[1]+1-steps[1], from, offset*(1+r.IntN(16)))
					dst := place(memory[2], n, to, offset)
					copy(memory[2], sentinel)
					c.compare(dst, a, b, steps[0], steps[1], r.IntN(2) == 0)
					if copy(dst, sentinel); !bytes.Equal(memory[2], sentinel) {
						c.Fatalf("length %d at offset %d wrote beside the destination", n, offset)
					}
				}
			}
		}
	})
}

func TestVectorKernelsMatchTheirTwinsOnSpecialValues(t *testing.T) {
	eachKernel(t, func(c twinCheck) {
		if c.key.From.IsHalf() { // every value
			all := make([]byte, 2<<16)
			for i := range 1 << 16 {
				all[2*i], all[2*i+1] = byte(i), byte(i>>8)
			}
			c.compare(make([]byte, 4<<16), all, nil, 1, 0, false)
			return
		}
		const n = 32 // each pair fills whole vectors, so that no neighbour sends it to the fallback
		operand := func(f float64) []byte {
			bits := map[int]uint64{4: uint64(math.Float32bits(float32(f))), 8: math.Float64bits(f)}[c.step.argSize]
			value := inMemory(bits, c.step.argSize)
			return bytes.Repeat(unsafe.Slice((*byte)(unsafe.Pointer(&value)), c.step.argSize), n)
		}
		for _, a := range specials {
			for _, b := range specials {
				c.compare(make([]byte, n*c.step.size), operand(a), operand(b), 1, 1, false)
				c.compare(make([]byte, n*c.step.size), operand(-a), operand(b), 1, 1, false)
			}
		}
	})
}

func TestResultsDoNotDependOnThreadsOrStreaming(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r, spec := rand.New(rand.NewPCG(2, 2)), array.Spec{Type: dtype.Float64, Shape: []int{1031, 1033}}
	fresh := func(s array.Spec) array.Array { return array.Over(s, make([]byte, s.Bytes())) }
	a, b, want := fresh(spec), fresh(spec), fresh(spec)
	fillMixed(r, spec.Type, a.Data)
	fillMixed(r, spec.Type, b.Data)
	p, _ := applied(expr.Lookup("hypot"), spec.Type)
	for _, strides := range []array.Strides{{1033, 1}, {0, 1}, {1, 0}, {1, 1031}} {
		b.Strides = strides
		runtime.GOMAXPROCS(1)
		packed, err := Pack(&b)
		if err = cmp.Or(err, compile(p, simd.Supported[0]).Run(&want, []array.Array{a, packed})); err != nil {
			t.Fatal(err)
		}
		for _, threads := range []int{1, 2, 7} {
			runtime.GOMAXPROCS(threads)
			for _, inPlace := range []bool{false, true} {
				got, first := fresh(spec), a
				if inPlace {
					first = got
					copy(got.Data, a.Data)
				}
				if err := Compile(p).Run(&got, []array.Array{first, b}); err != nil || differ(spec.Type, got.Data, want.Data) >= 0 {
					t.Errorf("strides %v on %d threads, in place %v, differ at %d (%v)", strides, threads, inPlace, differ(spec.Type, got.Data, want.Data), err)
				}
			}
		}
	}
}

func TestLargeCopiesAtEveryWidth(t *testing.T) {
	for _, element := range []dtype.Type{dtype.Uint8, dtype.Int16, dtype.Float32, dtype.Float64} {
		size := element.Size()
		rows, cols := 1031, streamBytes/1031/size+2
		spec := array.Spec{Type: element, Shape: []int{rows, cols}}
		src, dst := array.Over(spec, make([]byte, spec.Bytes())), array.Over(spec, make([]byte, spec.Bytes()+size)[size:])
		_, _ = rand.NewChaCha8([32]byte{}).Read(src.Data)
		for _, src.Strides = range []array.Strides{{cols, 1}, {1, rows}} {
			if err := Copy(&dst, &src); err != nil {
				t.Fatal(err)
			}
			for i := 0; i < spec.Count(); i += 1 + i%7 {
				from := i/cols*src.Strides[0] + i%cols*src.Strides[1]
				if !bytes.Equal(dst.Data[i*size:][:size], src.Data[from*size:][:size]) {
					t.Fatalf("%v with strides %v differs at %d", spec, src.Strides[:2], i)
				}
			}
		}
	}
}

func TestPhiloxGivesItsAuthorsKnownAnswers(t *testing.T) {
	const ones = math.MaxUint64
	for in, want := range map[[3]uint64][4]uint32{
		{0, 0, 0}:          {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
		{ones, ones, ones}: {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
	} {
		if a, b, c, d := philox(in[0], in[1], in[2]); [4]uint32{a, b, c, d} != want {
			t.Errorf("%x gives %x %x %x %x, not %x", in, a, b, c, d, want)
		}
	}
}

// FuzzPlanner compares a run over any shapes and layouts with a plain loop over every index.
func FuzzPlanner(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed, uint8(seed), uint16(seed*seed))
	}
	p, _ := applied(expr.Lookup("sub"), dtype.Int32)
	f.Fuzz(func(t *testing.T, seed uint64, rank uint8, long uint16) {
		r, shape := rand.New(rand.NewPCG(seed, 0)), make([]int, rank%(array.MaxRank+1))
		for i := range shape {
			shape[i] = []int{1, 2, 3, 1, 2, 3, 1, 2, 3, 4, 5, 0}[r.IntN(11+int(seed%2))]
		}
		for range 2 * min(len(shape), 1) {
			room := 200000
			for _, d := range shape {
				room /= max(d, 1)
			}
			shape[r.IntN(len(shape))] += int(long) % max(room, 1) / (1 + r.IntN(30))
		}
		views := make([]array.Array, 3) // the destination, then the operands
		for i := range views {
			v, size := &views[i], 1
			v.Spec = array.Spec{Type: dtype.Int32, Shape: shape}
			order := r.Perm(len(shape))
			for j := range order {
				axis := []int{len(shape) - 1 - j, order[j]}[(seed>>(i+1))%2]
				if i == 0 || r.IntN(4) > 0 {
					size *= 1 + r.IntN(8)/7 // now and then a gap
					v.Strides[axis], size = size, size*max(shape[axis], 1)
				}
			}
			v.Data = make([]byte, 4*size)
			fillMixed(r, dtype.Float32, v.Data)
		}
		want := array.Array{Spec: views[0].Spec, Data: bytes.Clone(views[0].Data)}
		for flat := range array.Count(shape) {
			var at [3]int
			for axis, d := range shape {
				for i := range at {
					at[i] += flat % d * views[i].Strides[axis]
				}
				flat /= d
			}
			array.Elements[int32](&want)[at[0]] = array.Elements[int32](&views[1])[at[1]] - array.Elements[int32](&views[2])[at[2]]
		}
		if err := Compile(p).Run(&views[0], views[1:]); err != nil || !bytes.Equal(views[0].Data, want.Data) {
			t.Errorf("shape %v with strides %v, %v and %v differs (%v)", shape, views[0].Strides, views[1].Strides, views[2].Strides, err)
		}
	})
}
