//go:build !cuda

package gpu

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
)

// Anchor adds no node.
func Anchor(*G.ExprGraph) *G.Node { return nil }

// Stage returns the children of a node of ours that has the given operands.
func Stage(operands G.Nodes) G.Nodes { return operands }

// Unstage returns the operand that a child stands for.
func Unstage(child *G.Node) *G.Node { return child }

// IsPlumbing reports whether Stage made the node.
func IsPlumbing(*G.Node) bool { return false }

// AllocPinned returns ordinary memory, since there is no device to transfer to.
func AllocPinned(n int) ([]byte, error) { return array.Alloc(n) }
