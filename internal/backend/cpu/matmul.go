package cpu

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/structure"
	kernels "github.com/gorgems/gorgems/kernels/cpu"
)

type matMul struct {
	fused
	inOrder  bool
	streams  bool // see prim.MatMul.Streams
	panelsOf func(f *Frame, b *array.Array) (*kernels.Panels, error)
}

func (k *matMul) Run(f *Frame) (err error) {
	m, then := k.bind(f)
	extras := kernels.Extras{Then: then, InOrder: k.inOrder}
	if k.panelsOf != nil {
		if extras.Panels, err = k.panelsOf(f, &m[2]); err != nil {
			return err
		}
	}
	return kernels.MatMul(&f.Threads, &m[0], &m[1], &m[2], extras)
}

func (k *matMul) pack(c *Constant, b prim.View) (bool, error) {
	if len(b.Shape) != 2 || b.Shape[1] == 1 || k.streams {
		return false, nil
	}
	panels, err := formOf(c, b, "panels", func(a *array.Array) (*kernels.Panels, error) {
		p := new(kernels.Panels)
		if a.Type.IsHalf() {
			wide, err := kernels.Convert(a, a.Type.Work())
			if a = &wide; err != nil {
				return nil, err
			}
		}
		return p, p.Fill(kernels.All, a)
	})
	k.panelsOf = func(*Frame, *array.Array) (*kernels.Panels, error) { return panels, nil }
	return true, err
}

// shareFactors finds the products that have the same second factor, as the steps of a recurrent model do.
func shareFactors(steps []prim.Step, all []Kernel) {
	const fewestUses, mostRows = 3, 256 // below and above which packing once does not pay for its memory
	sharing, groups := map[string][]*matMul{}, 0
	for i, step := range steps {
		m, ok := step.Op.(*prim.MatMul)
		if ok && all[i].(*matMul).panelsOf == nil && len(m.Out.Shape) == 2 && min(m.Out.Shape[0], m.Out.Shape[1]) > 1 && m.Out.Shape[0] <= mostRows {
			key := string(structure.Append(nil, &m.B))
			sharing[key] = append(sharing[key], all[i].(*matMul))
		}
	}
	for _, products := range sharing {
		if len(products) >= fewestUses {
			sharePanels(products, groups)
			groups++
		}
	}
}

// sharePanels has the first of some products pack the second factor that they all have.
func sharePanels(products []*matMul, group int) {
	products[0].panelsOf = func(f *Frame, b *array.Array) (*kernels.Panels, error) {
		for len(f.panels) <= group {
			f.panels = append(f.panels, new(kernels.Panels))
		}
		return f.panels[group], f.panels[group].Fill(&f.Threads, b)
	}
	for _, k := range products[1:] {
		k.panelsOf = func(f *Frame, _ *array.Array) (*kernels.Panels, error) { return f.panels[group], nil }
	}
}
