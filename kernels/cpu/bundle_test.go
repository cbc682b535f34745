package cpu

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

func TestABundleGivesWhatItsMapsGiveInTurn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const room, rooms = 300 * 300 * 4, 24
	r, start := rand.New(rand.NewPCG(3, 3)), make([]byte, room*rooms)
	_, _ = rand.NewChaCha8([32]byte{}).Read(start)
	p, _ := applied(expr.Lookup("add"), dtype.Int32)
	var b Bundle
	for round := range 40 {
		got, want, places := slices.Clone(start), slices.Clone(start), r.Perm(rooms)
		for i := 0; i < rooms; i += 2 {
			spec, to, from := array.Spec{Type: dtype.Int32, Shape: []int{r.IntN(301), 1 + r.IntN(300)}}, places[i], places[i+1]
			if round%2 == 1 && i > 0 { // it reads what the last one writes
				from = places[i-2]
			}
			transposed := r.IntN(3) == 0
			in := func(memory []byte) (dst, src array.Array) {
				if dst, src = array.Over(spec, memory[to*room:]), array.Over(spec, memory[from*room:]); transposed {
					src.Strides = array.Strides{1, spec.Shape[0]}
				}
				return dst, src
			}
			var err error
			dst, src := in(got)
			switch wantDst, wantSrc := in(want); r.IntN(3) {
			case 0:
				b.Copy(&dst, &src)
				err = Copy(&wantDst, &wantSrc)
			case 1:
				b.Send(&dst, &src)
				err = Copy(&wantDst, &wantSrc)
			default:
				b.Add(Compile(p), []array.Array{dst}, []array.Array{dst, src})
				err = Compile(p).Run(&wantDst, []array.Array{wantDst, wantSrc})
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if independent := b.independent(); independent != (round%2 == 0) {
			t.Errorf("round %d: independent is %v", round, independent)
		}
		if err := b.Run(All); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("round %d differs (%v)", round, err)
		}
	}
}

func TestPartsOfRowsAreFilledInSlabs(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const height, width = 18, 40
	for planes, wantsSlabs := range map[int]bool{3000: true, 2999: false, 30: false} {
		spec := array.Spec{Type: dtype.Int32, Shape: []int{planes, height, width}}
		source, got, want := make([]byte, spec.Bytes()), make([]byte, spec.Bytes()), make([]byte, spec.Bytes())
		_, _ = rand.NewChaCha8([32]byte{}).Read(source)
		var b Bundle
		for _, part := range [][4]int{{0, 0, 2, width}, {2, 0, 15, 3}, {2, 3, 15, 35}, {2, 38, 15, 1}} { // row, column, and their numbers
			in := func(memory []byte) *array.Array {
				return &array.Array{Spec: array.Spec{Type: spec.Type, Shape: []int{planes, part[2], part[3]}}, Strides: array.RowMajor(spec.Shape),
					Data: memory[4*(part[0]*width+part[1]):]}
			}
			b.Copy(in(got), in(source))
			if err := Copy(in(want), in(source)); err != nil {
				t.Fatal(err)
			}
		}
		if count, _ := b.slabs(); count > 0 != wantsSlabs {
			t.Errorf("%d planes make %d slabs", planes, count)
		}
		if err := b.RunInAnyOrder(All); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d planes differ (%v)", planes, err)
		}
	}
}
