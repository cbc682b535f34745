package importer

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"

	G "gorgonia.org/gorgonia"
)

// commit writes the model back. It cannot fail.
func (m *model) commit() vm.Account {
	drafts, overwritten := make([]vm.Draft, len(m.items)), m.overwritten()
	for i, it := range m.items {
		if drafts[i] = it.draft(); it.shapeless {
			private.SetShape(it.node, it.spec.Shape)
		}
		drafts[i].Held = drafts[i].Held || overwritten[it] && (it.kept || it.held || !m.Fuse)
		if it.newGradient != nil {
			private.SetDeriv(it.node, it.newGradient.node)
		}
	}
	earlier := vm.SettingsOf(m.graph)
	if m.HasPrecision {
		earlier.Precision = m.Precision
	}
	account := vm.Install(m.graph, drafts, vm.Settings{
		Device: cmp.Or(m.Device, earlier.Device), Fuse: m.Fuse || earlier.Fuse, Reuse: m.Reuse || earlier.Reuse, Precision: earlier.Precision,
		World: cmp.Or(m.World, earlier.World),
	})
	for _, d := range m.retiring {
		vm.Retire(*d)
	}
	if m.AsBuilt {
		private.MarkAsBuilt(m.graph)
	}
	return account
}

// overwritten returns the items whose memory the machine may give to a reader that is not ours.
func (m *model) overwritten() map[*item]bool {
	marks := map[*item]bool{}
	for _, it := range m.items {
		if _, ours := it.op.(*vm.Op); !ours && len(it.operands) > 0 && !private.IsStatement(it.node) {
			if i := it.op.OverwritesInput(); i >= 0 && i < len(it.operands) {
				marks[it.operands[i]] = !it.operands[i].node.IsVar()
			}
		}
	}
	return marks
}

func (it *item) draft() vm.Draft {
	d := vm.Draft{Node: it.node, Op: it.op, Operands: make(G.Nodes, 0, len(it.operands)), Held: it.asked && !it.node.IsVar()}
	if op, ok := it.op.(*vm.Op); ok && (it.asked || op.Kept) {
		op = op.Copy()
		op.Kept, d.Op, d.Held = true, op, true
	} else if ok && it.predicts {
		op = op.Copy()
		op.Predicts, d.Op = true, op
	}
	for _, o := range it.operands {
		d.Operands = append(d.Operands, o.node)
	}
	_, hidden := it.op.(private.Hidden)
	d.Orphan = it.readers == 0 && len(it.operands) > 0 && !hidden && len(private.Readers(it.node)) > 0
	return d
}
