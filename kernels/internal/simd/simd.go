// Package simd holds the assembly kernels, and picks the best set for the processor at start-up.
package simd

import (
	"os"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Key names a kernel: a row of the op table, or "cast", with its operands' type and its result's.
type Key struct {
	Op       string
	From, To dtype.Type
}

// Kernel computes whole groups of Lanes elements, and returns how many of the n elements it left undone. It stops
// early at a group that its fast path does not cover. The operands of a binary kernel have a step of 1, or 0 for a
// scalar. With stream set, dst must be aligned to StreamAlign, and the stores bypass the cache: they need a Fence
// before another thread reads them.
type Kernel struct {
	Run   func(dst, a, b *byte, n, aStep, bStep int, stream bool) (left int)
	Lanes int
	// Grid, if not nil, is Run for rows of whole vectors. Their pitches are in bytes, and both counts are above zero.
	Grid func(dst, a, b *byte, rows, vectors, dstPitch, aPitch, bPitch, aStep, bStep int)
}

// StreamAlign is the alignment that streaming stores need.
const StreamAlign = 64

// Set is the kernels of one instruction set.
type Set struct {
	Name    string
	Kernels map[Key]Kernel
	// Products is indexed by the size of the float type.
	Products [9]Product
	Movers
	Chains Chains
}

// Supported lists the sets that this processor can run, from the portable one, which has no assembly, to the best.
var Supported = append([]Set{{Name: "portable", Products: portableProducts}}, detect()...)

var (
	requested = os.Getenv("GORGEMS_ISA")
	// Active is the best set, unless GORGEMS_ISA names another supported one.
	Active = choose(requested)
	// Misnamed is the error if that names no set at all.
	Misnamed = checkName(requested)
)

func choose(name string) Set {
	if i := slices.IndexFunc(Supported, func(s Set) bool { return s.Name == name }); i >= 0 {
		return Supported[i]
	}
	return Supported[len(Supported)-1]
}

func checkName(name string) error {
	if names := []string{"portable", "avx2", "avx512", "neon"}; name != "" && !slices.Contains(names, name) {
		return errs.New(errs.ErrArgument, "GORGEMS_ISA is %q, but must be one of %s", name, strings.Join(names, ", "))
	}
	return nil
}
