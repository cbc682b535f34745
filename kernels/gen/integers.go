package main

import "strings"

// integerType is a dtype, and how a lane of at least 32 bits reads it.
type integerType struct {
	name string
	bits int
	wide format
}

var integerTypes = []integerType{
	{"Bool", 8, unsigned8}, {"Uint8", 8, unsigned8}, {"Int8", 8, signed8}, {"Int16", 16, signed16}, {"Int32", 32, native}, {"Int64", 64, native},
}

// integerFunction has the name of its row.
type integerFunction struct {
	op   string
	body body
}

var (
	bitwiseFunctions   = []integerFunction{{"and", binary(opAnd)}, {"or", binary(opOr)}, {"xor", binary(opXor)}}
	integerComparisons = []integerFunction{
		{"lt", binary(opIntLess)}, {"lte", binary(opIntLessEq)}, {"gt", flipped(opIntLess)}, {"gte", flipped(opIntLessEq)},
		{"eq", binary(opIntEqual)}, {"ne", binary(opIntNotEqual)},
	}
	// integerArithmetic is for the types that fill a lane.
	integerArithmetic = []integerFunction{
		{"add", binary(opIntAdd)}, {"sub", binary(opIntSub)},
		{"min", func(k *kernel, a, b value) value { return k.pick(k.do(opIntLess, b, a), b, a) }},
		{"max", func(k *kernel, a, b value) value { return k.pick(k.do(opIntLess, a, b), b, a) }},
		{"shift_left", func(k *kernel, a, b value) value { return shifted(k, opShiftLeftBy, a, b) }},
		{"shift_right", func(k *kernel, a, b value) value {
			sign := k.pick(k.do(opIntLess, a, k.raw(0)), k.raw(k.signBit()|(k.signBit()-1)), k.raw(0))
			return k.do(opXor, shifted(k, opShiftRightBy, k.do(opXor, a, sign), b), sign)
		}},
	}
)

// shifted gives 0 for a count that is negative, or not below the width.
func shifted(k *kernel, shift opcode, a, count value) value {
	return k.pick(k.do(opIntEqual, k.do(opAnd, count, k.raw(uint64(k.bits-1))), count), k.do(shift, a, count), k.raw(0))
}

func integerKernels() (all []*kernel) {
	add := func(base kernel, functions []integerFunction) {
		for _, f := range functions {
			base.op, base.ident, base.arity = f.op, identifier(f.op)+base.from, 2
			all = append(all, base.with(f.body))
		}
	}
	for _, t := range integerTypes {
		add(kernel{bits: t.bits, from: t.name, to: t.name}, bitwiseFunctions)
		if t.name != "Bool" { // which is compared as Uint8
			add(kernel{bits: max(t.bits, 32), from: t.name, to: "Bool", in: t.wide, out: boolean}, integerComparisons)
		}
		if t.wide == native {
			add(kernel{bits: t.bits, from: t.name, to: t.name}, integerArithmetic)
		}
	}
	return all
}

// identifier spells a row's name as part of a Go name.
func identifier(op string) (name string) {
	for word := range strings.SplitSeq(op, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}
