package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// language spells a kernel as scalar source. In its templates $0, $1 and $2 are the arguments, $# the immediate,
// $W the width, $F the float type of the lanes and $E that of the elements, $A the arguments, and
// $N and $I the kernel's name with and without the width.
type language struct {
	float         [2]string
	unary, binary string // the function's first line
	exact         string // the same for a fallback, if that differs
	assign        string
	end           string
	// These stand for the load and the end in a kernel whose lanes are wider than its elements.
	widens, narrows string
	steps           map[opcode]string
}

// Every Go product and sum is converted explicitly, which forbids the compiler to fuse them.
var goLanguage = language{
	float:   [2]string{"float32", "float64"},
	unary:   "// $N is the scalar form of the vector kernels of that name.\nfunc $N(a0 $E) $E {",
	binary:  "// $N is the scalar form of the vector kernels of that name.\nfunc $N(a0, a1 $E) $E {",
	assign:  "v%d := %s",
	end:     "return v%d\n}\n",
	narrows: "return float32(v%d)\n}\n", widens: "float64(a$#)",
	steps: map[opcode]string{
		opLoad: "a$#", opConst: "math.Float$Wfrombits($#)",
		opAdd: "$F($0 + $1)", opSub: "$F($0 - $1)", opMul: "$F($0 * $1)", opDiv: "$F($0 / $1)",
		opMulAdd: "math.FMA($1, $2, $0)", opRound: "Round($0)", opLessEq: "$0 <= $1",
		opSqrt: "Sqrt($0)", opResidual: "residual($0, $1, $2)", opFloor: "Floor($0)", opAbs: "Abs($0)", opNeg: "-$0",
		opAnd:        "math.Float$Wfrombits(math.Float$Wbits($0) & math.Float$Wbits($1))",
		opOr:         "math.Float$Wfrombits(math.Float$Wbits($0) | math.Float$Wbits($1))",
		opXor:        "math.Float$Wfrombits(math.Float$Wbits($0) ^ math.Float$Wbits($1))",
		opIntAdd:     "math.Float$Wfrombits(math.Float$Wbits($0) + math.Float$Wbits($1))",
		opShiftLeft:  "math.Float$Wfrombits(math.Float$Wbits($0) << $#)",
		opShiftRight: "math.Float$Wfrombits(math.Float$Wbits($0) >> $#)",
		opLess:       "$0 < $1", opEqual: "$0 == $1", opPick: "pick($0, $1, $2)", opBoth: "$0 && $1",
		opZeroOrAbove: "$0 == 0 || $0 > $1", opOrdinarySqrt: "Sqrt($0)",
		opRequire: "if !$0 {\nreturn Exact$N($A)\n}",
	},
}

var cudaLanguage = language{
	float:  [2]string{"float", "double"},
	unary:  "template <class Math> DEVICE $F $I(Math &m, $F a0) {",
	binary: "template <class Math> DEVICE $F $I(Math &m, $F a0, $F a1) {",
	exact:  "FALLBACK $F $I($F a0, $F a1) {\n  Plain m;",
	assign: "  const auto v%d = %s;",
	end:    "  return v%d;\n}\n",
	steps: map[opcode]string{
		opLoad: "a$#", opConst: "from_bits(u$W($#))",
		opAdd: "$0 + $1", opSub: "$0 - $1", opMul: "$0 * $1", opDiv: "m.divide($0, $1)",
		opSqrt: "m.root($0)", opResidual: "fma(-$1, $2, $0)", opFloor: "floor($0)", opAbs: "fabs($0)", opNeg: "-$0",
		opAnd: "from_bits(bits($0) & bits($1))", opOr: "from_bits(bits($0) | bits($1))",
		opXor: "from_bits(bits($0) ^ bits($1))", opIntAdd: "from_bits(bits($0) + bits($1))",
		opShiftLeft: "from_bits(bits($0) << $#)", opShiftRight: "from_bits(bits($0) >> $#)",
		opLess: "$0 < $1", opEqual: "$0 == $1", opPick: "$0 ? $1 : $2", opBoth: "$0 & $1",
		opZeroOrAbove: "zero_or_above($0, $1)", opOrdinarySqrt: "m.ordinary_root($0)",
		opRequire: "  if (m.refuses($0)) return Exact$I(a0, a1);",
	},
}

func (l *language) source(kernels []*kernel) string {
	var b strings.Builder
	for _, k := range kernels {
		if !slices.Contains(k.twins, l) {
			continue
		}
		width := fmt.Sprint(k.bits)
		names := []string{"$W", width, "$F", l.float[k.bits/64], "$N", k.ident, "$I", strings.TrimSuffix(k.ident, width),
			"$E", l.float[k.in.bytes(k.bits)/8], "$A", []string{"a0", "a0, a1"}[k.arity-1]}
		head, steps, end := l.unary, maps.Clone(l.steps), l.end
		if k.in == single {
			steps[opLoad], end = l.widens, l.narrows
		}
		if strings.HasPrefix(k.ident, "Exact") && l.exact != "" {
			head = l.exact
		} else if k.arity == 2 {
			head = l.binary
		}
		fmt.Fprintln(&b, strings.NewReplacer(names...).Replace(head))
		for i, s := range k.steps {
			imm := fmt.Sprint(s.imm)
			if s.op == opConst {
				imm = fmt.Sprintf("%#x", s.imm)
			}
			pairs := append([]string{"$#", imm}, names...)
			for j, a := range s.args {
				pairs = append(pairs, fmt.Sprint("$", j), fmt.Sprint("v", a))
			}
			line := strings.NewReplacer(pairs...).Replace(steps[s.op])
			if s.op != opRequire {
				line = fmt.Sprintf(l.assign, i, line)
			}
			fmt.Fprintln(&b, line)
		}
		fmt.Fprintf(&b, end+"\n", len(k.steps)-1)
	}
	return strings.TrimSuffix(b.String(), "\n")
}
