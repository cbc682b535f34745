package cpu

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

// Routine is a prim.Routine made ready for the CPU. It is not safe for concurrent use.
type Routine func(th *Threads, space *Workspace, out, in []array.Array) error

// Workspace is memory that routines use in turn. The zero value is empty, and grows to what they need.
type Workspace struct{ scratch }

// Bytes returns its size.
func (w *Workspace) Bytes() int { return 8 * len(w.scratch) }

// ForCall prepares a routine for the shapes and types of a call.
func ForCall(c *prim.Call) Routine {
	if r, isGather := c.Routine.(prim.Gather); isGather {
		return (&gather{Extents: r.Extents}).run
	}
	if c.Out[0].Type == dtype.Float64 {
		return floatRoutine[float64](c)
	}
	return floatRoutine[float32](c)
}

func floatRoutine[T scalar.Float](c *prim.Call) Routine {
	switch r := c.Routine.(type) {
	case prim.Conv:
		return tiledOr(newConv[T](r, c).run, r, c.In[0], c.Out[0], false)
	case prim.ConvImages:
		return tiledOr(newConvImages[T](prim.Conv(r), c).run, prim.Conv(r), c.In[0], c.Out[0], true)
	case prim.ConvFilters:
		return tiledFiltersOr(newConvFilters[T](prim.Conv(r), c).run, prim.Conv(r), c.In[0], c.In[1])
	case prim.MaxPool:
		return byPlanes(r.Window, maxPool[T])
	case prim.MaxUnpool:
		return byPlanes(r.Window, maxUnpool[T])
	case prim.Overlay:
		return byPlanes(r.Window, overlay[T])
	case prim.Scatter:
		return (&scatter[T]{Extents: r.Extents}).run
	case prim.Attention:
		return newAttention[T](r, c).run
	case prim.AttentionGradient:
		return (&attentionGradient[T]{*newAttention[T](prim.Attention(r), c)}).run
	case prim.Positions:
		return positions[T]
	case prim.Uniform:
		return new(uniforms[T]).run
	}
	panic(fmt.Sprintf("%T is not a routine", c.Routine))
}

// arrays is what a routine works on, during a run.
type arrays struct{ out, in []array.Array }
