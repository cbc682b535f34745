package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Map is a program made ready for the CPU. It is safe for concurrent use.
type Map struct {
	program  *expr.Program
	steps    []step
	inputs   []int     // the instruction that reads each operand
	sizes    []int     // of an element of each result, and then of each operand
	consts   []literal // stay in place for every run
	slots    int       // scratch tiles
	widest   int       // bytes in the widest element
	cost     int       // of one element, where a vector addition is 1
	fallible bool
	// gridLanes is what the rows of runGrids must be a multiple of, or 0 if some step has no vector kernel.
	gridLanes int
	// chainers are nil if it has no chain.
	chainers []simd.Chain
}

type literal struct {
	index int
	value uint64 // holds the element at its lowest address
}

// step is an instruction that computes something.
type step struct {
	index    int
	args     []int
	slot     int
	result   int // that the step writes, or -1
	size     int
	argSize  int
	portable loop
	vector   simd.Kernel // has no Run if the instruction set lacks one
	// chain has links if the step starts one.
	chain chain
}

var longKernels = []string{
	"exp", "log", "tanh", "sigmoid", "erf", "pow", "expm1", "log1p", "log2", "log10", "exp2", "elu", "softplus", "logit", "sin", "cos", "tan",
	"asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma", "digamma",
}

const mostPrograms = 4096

var compiled = memo.New[string, *Map](mostPrograms)

// Compile prepares a program. Equal programs share the result.
func Compile(p *expr.Program) *Map {
	return compiled.Get(p.String(), func() *Map { return compile(p.Expanded(), simd.Active) })
}

func compile(p *expr.Program, set simd.Set) *Map {
	k := &Map{program: p, inputs: make([]int, len(p.Inputs)), fallible: p.Fallible(), cost: 1}
	for i := range p.Code {
		in := &p.Code[i]
		k.widest = max(k.widest, in.Type.Size())
		switch in.Kind {
		case expr.Input:
			k.inputs[in.Bits] = i
		case expr.Const:
			k.consts = append(k.consts, literal{i, inMemory(in.Bits, in.Type.Size())})
		default:
			from := p.Code[in.Args[0]].Type
			s := step{index: i, result: slices.Index(p.Results, i), args: in.Uses(), size: in.Type.Size(), argSize: from.Size(), portable: portable(in, from)}
			switch in.Kind {
			case expr.Call:
				s.vector = set.Kernels[simd.Key{Op: in.Op.Name, From: from, To: in.Type}]
			case expr.Cast, expr.Narrow:
				s.vector = set.Kernels[simd.Key{Op: "cast", From: from, To: in.Type}]
			default:
			}
			if k.cost++; s.vector.Run == nil {
				k.cost += 4
			} else if in.Kind == expr.Call && slices.Contains(longKernels, in.Op.Name) {
				k.cost += 3
			}
			k.steps = append(k.steps, s)
		}
	}
	k.listSizes()
	k.chooseGridLanes()
	k.assignSlots()
	k.findChains(set.Chains)
	return k
}

func (k *Map) chooseGridLanes() {
	for _, s := range k.steps {
		if k.gridLanes = max(k.gridLanes, s.vector.Lanes); s.vector.Run == nil {
			k.gridLanes = 0
			return
		}
	}
}

func (k *Map) listSizes() {
	p := k.program
	for i := range p.Results {
		k.sizes = append(k.sizes, p.ResultType(i).Size())
	}
	for _, t := range p.Inputs {
		k.sizes = append(k.sizes, t.Size())
	}
}

// assignSlots gives each step a scratch tile that no live value is in. The fewer there are, the more stays in L1.
func (k *Map) assignSlots() {
	lastUse, slotOf := map[int]int{}, map[int]int{}
	for i, s := range k.steps {
		for _, a := range s.args {
			lastUse[a] = i
		}
	}
	var free []int
	for i := range k.steps {
		s := &k.steps[i]
		if n := len(free); n > 0 {
			s.slot, free = free[n-1], free[:n-1]
		} else {
			s.slot = k.slots
			k.slots++
		}
		slotOf[s.index] = s.slot
		for _, a := range s.args {
			if slot, ok := slotOf[a]; ok && lastUse[a] == i && !slices.Contains(k.program.Results, a) {
				free = append(free, slot)
				delete(slotOf, a)
			}
		}
	}
}

func inMemory(bits uint64, size int) (value uint64) {
	switch p := unsafe.Pointer(&value); size {
	case 1:
		*(*uint8)(p) = uint8(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	case 4:
		*(*uint32)(p) = uint32(bits)
	default:
		value = bits
	}
	return value
}

// run does the call with the vector kernel as far as it goes, and the rest with the portable twin.
func (s *step) run(c *call, stream bool) error {
	if s.vector.Run == nil {
		return s.portable(c)
	}
	whole := c.n
	for left := whole; ; {
		if lanes := s.vector.Lanes; left < lanes && whole >= lanes && !stream && s.redoTail(c, left) {
			return nil
		}
		// The twin takes the tail, a group that the fast path refused, or the elements before an aligned address.
		var slow int
		if off := int(uintptr(c.dst) % simd.StreamAlign); stream && off != 0 {
			slow = max((simd.StreamAlign-off)/s.size, 1)
		} else if slow = s.vector.Lanes; left >= slow {
			a, b := &c.src[0], &c.src[1]
			rest := s.vector.Run((*byte)(c.dst), (*byte)(a.ptr), (*byte)(b.ptr), left, a.step, b.step, stream)
			if rest == 0 {
				return nil
			}
			s.advance(c, left-rest)
			if left = rest; left < slow {
				continue
			}
		}
		c.n = min(slow, left)
		if err := s.portable(c); err != nil || c.n == left {
			return err
		}
		left -= c.n
		s.advance(c, c.n)
	}
}

// redoTail computes the last whole group again in place of a shorter tail, and reports whether it could.
func (s *step) redoTail(c *call, left int) bool {
	a, b, back := &c.src[0], &c.src[1], left-s.vector.Lanes
	if c.dst == a.ptr || c.dst == b.ptr {
		return false
	}
	second := (*byte)(nil)
	if len(s.args) > 1 {
		second = (*byte)(unsafe.Add(b.ptr, back*b.step*s.argSize))
	}
	return s.vector.Run((*byte)(unsafe.Add(c.dst, back*s.size)), (*byte)(unsafe.Add(a.ptr, back*a.step*s.argSize)), second,
		s.vector.Lanes, a.step, b.step, false) == 0
}

func (s *step) advance(c *call, n int) {
	c.dst = unsafe.Add(c.dst, n*s.size)
	for i := range s.args {
		c.src[i].ptr = unsafe.Add(c.src[i].ptr, n*c.src[i].step*s.argSize)
	}
}
