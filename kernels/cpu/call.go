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
	switch r := c.Routine.(type) {
	case prim.Gather:
		return (&gather{Extents: r.Extents}).run
	case prim.Update:
		return update(r).run
	case prim.Take:
		return [...]Routine{1: take[uint8](r).run, 2: take[uint16](r).run, 4: take[uint32](r).run, 8: take[uint64](r).run}[c.Out[0].Type.Size()]
	case prim.Put:
		return putRoutine(r, c.Out[0].Type)
	case prim.Uniform:
		return byWideType(c.Out[0].Type, new(uniforms[float32]).run, new(uniforms[float64]).run, (&uniforms[int64]{Uniform: r}).run)
	case prim.Positions:
		return byWideType(c.Out[0].Type, positions[float32], positions[float64], positions[int64])
	case prim.Scan, prim.Product, prim.ArgMax, prim.Sort, prim.Search:
		return byWideType(c.In[0].Type, ordered[float32, float64, uint32](r), ordered[float64, float64, uint64](r), ordered[int64, int64, uint64](r))
	}
	if c.Out[0].Type == dtype.Float64 {
		return floatRoutine[float64](c)
	}
	return floatRoutine[float32](c)
}

// wide is a type that the routines on any numbers take.
type wide interface{ float32 | float64 | int64 }

func byWideType(t dtype.Type, ofFloat32, ofFloat64, ofInt64 Routine) Routine {
	return [dtype.Count]Routine{dtype.Float32: ofFloat32, dtype.Float64: ofFloat64, dtype.Int64: ofInt64}[t]
}

// ordered returns a routine of prim/order.go on elements of type T, whose totals are of type A and whose keys of type K.
func ordered[T, A wide, K key](routine prim.Routine) Routine {
	switch r := routine.(type) {
	case prim.Scan:
		return scan[T, A](r).run
	case prim.Product:
		return productAlong[T](r).run
	case prim.ArgMax:
		return argMax[T](r).run
	case prim.Sort:
		return sorting[T, K](r).run
	}
	return search[T](routine.(prim.Search)).run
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
	case prim.ScatterOnto:
		return (&scatter[T]{Extents: r.Extents}).run
	case prim.Attention:
		return newAttention[T](r, c).run
	case prim.AttentionGradient:
		return (&attentionGradient[T]{*newAttention[T](prim.Attention(r), c)}).run
	case prim.Bags:
		return bags[T](r).run
	}
	panic(fmt.Sprintf("%T is not a routine", c.Routine))
}

// arrays is what a routine works on, during a run.
type arrays struct{ out, in []array.Array }
