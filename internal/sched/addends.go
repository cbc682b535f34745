package sched

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// addToProducts gives a device's products the one epilogue that they have: adding a row or a whole matrix. A sum that
// can become part of the step that reads it is left for that, where it costs nothing.
func (s *Schedule) addToProducts() {
	readers, writer := s.uses()
	fusesLater := make([]bool, len(s.Buffers))
	for i, step := range slices.Backward(s.Steps) {
		if step.Op == nil {
			continue
		}
		if m, isMap := step.Op.(*prim.Map); isMap && m.Program.IsSum() && !fusesLater[m.Out[0].Buffer] {
			first, second := m.In[0].Buffer, m.In[1].Buffer
			if writer[second] > writer[first] {
				first, second = second, first
			}
			for _, b := range []prim.Buffer{first, second} {
				if writer[b] >= 0 && readers[b] == 1 && !s.isPort[b] && s.moveIntoSum(&s.Steps[writer[b]], &s.Steps[i]) {
					break
				}
			}
		}
		_, fuses := asRows(s.Steps[i].Op)
		for _, v := range s.Steps[i].Reads() {
			fusesLater[v.Buffer] = fuses && v.Count() == s.Buffers[v.Buffer].Count()
		}
	}
	s.compact()
}

// moveIntoSum makes one step of a product and the sum that alone reads it, and reports whether it could.
func (s *Schedule) moveIntoSum(product, sum *prim.Step) bool {
	p, isProduct := product.Op.(*prim.MatMul)
	m := sum.Op.(*prim.Map)
	if !isProduct || product.Stage != sum.Stage || m.Out[0].Count() != p.Out.Count() || !s.Covers(m.Out[0]) {
		return false
	}
	then, ok := reshaped(m, p.Out.Shape)
	if !ok {
		return false
	}
	both := p.With(prim.Epilogue{Then: then, Transient: true}).(*prim.MatMul)
	if _, adds := both.Addend(); !adds {
		return false
	}
	sum.Op, sum.Origins, product.Op = both, union(product.Origins, sum.Origins), nil
	return true
}

// uses returns how many views read each buffer, and the last step that writes it or -1.
func (s *Schedule) uses() (readers, writer []int) {
	readers, writer = make([]int, len(s.Buffers)), slices.Repeat([]int{-1}, len(s.Buffers))
	for i, step := range s.Steps {
		for _, v := range step.Reads() {
			readers[v.Buffer]++
		}
		for _, v := range step.Writes() {
			writer[v.Buffer] = i
		}
	}
	return readers, writer
}
