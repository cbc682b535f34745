package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// Role is an op's part in mixed precision.
type Role uint8

// The roles.
const (
	// Computes is for an op that works in float32 on whatever it is given.
	Computes Role = iota
	// Moves is for one whose result is a view.
	Moves
	// LooksUp is for one that makes activations of a weight.
	LooksUp
	// Normalises is for a layer that reads activations in bfloat16, as a norm or a pool does.
	Normalises
	// Multiplies is for a layer that also gives them so.
	Multiplies
)

// Role returns the op's. A product that gives a vector or a number may well be part of a loss, and so stays in float32.
func (op *Op) Role() Role {
	rule := any(op.Rule)
	if r, isResult := rule.(Result); isResult {
		rule = r.Of
	}
	switch r := rule.(type) {
	case Reshape, Cut, ownCopy, detached:
		return Moves
	case *Pointwise:
		if r.Program.IsCopy() {
			return Moves
		}
	case Gather:
		return LooksUp
	case Norm, NormGradient, BatchNorm, BatchNormGradient, LayerNorm, layerNormGradient, RunningNorm, runningNormGradient, MaxPool, MaxUnpool:
		return Normalises
	case Composite:
		return r.role()
	case Product:
		return r.role()
	case Linear:
		return r.role()
	case *Tensordot, conv, convImages, convFilters, Attention, attentionGradient, Recurrence, recurrenceGradient:
		return Multiplies
	}
	return Computes
}

func (r Product) role() Role {
	if r.Batch == 1 && min(r.M, r.N) == 1 {
		return Normalises
	}
	return Multiplies
}

// InBFloat16 returns the op whose result is rounded to that.
func (op *Op) InBFloat16() *Op {
	return &Op{op.Name, op.Rule, op.In, array.Spec{Type: dtype.BFloat16, Shape: op.Out.Shape}}
}

// factorType returns the type in which a backend's layers multiply floats of type t.
func factorType(b *prim.Builder, t dtype.Type) dtype.Type {
	switch {
	case !b.TensorCores:
		return t.Work()
	case t == dtype.Float32 && b.Precision == prim.MixedBF16:
		return dtype.BFloat16
	}
	return t
}
