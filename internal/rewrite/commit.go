package rewrite

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"

	G "gorgonia.org/gorgonia"
)

// commit writes the model back. It cannot fail.
func (m *model) commit() node.Account {
	drafts, overwritten := make([]node.Draft, len(m.items)), m.overwritten()
	for i, it := range m.items {
		if drafts[i] = it.draft(); it.shapeless {
			upstream.SetShape(it.node, it.spec.Shape)
		}
		drafts[i].Held = drafts[i].Held || overwritten[it] && (it.kept || it.held || !m.Fuse)
		if it.newGradient != nil {
			upstream.SetDeriv(it.node, it.newGradient.node)
		}
	}
	earlier := node.SettingsOf(m.graph)
	if m.HasPrecision {
		earlier.Precision = m.Precision
	}
	account := node.Install(m.graph, drafts, node.Settings{
		Device: cmp.Or(m.Device, earlier.Device), Fuse: m.Fuse || earlier.Fuse, Reuse: m.Reuse || earlier.Reuse, Precision: earlier.Precision,
	})
	for _, d := range m.retiring {
		node.Retire(*d)
	}
	if m.AsBuilt {
		upstream.MarkAsBuilt(m.graph)
	}
	return account
}

// overwritten returns the items whose memory the machine may give to a reader that is not ours.
func (m *model) overwritten() map[*item]bool {
	marks := map[*item]bool{}
	for _, it := range m.items {
		if _, ours := it.op.(*node.Op); !ours && len(it.operands) > 0 && !upstream.IsStatement(it.node) {
			if i := it.op.OverwritesInput(); i >= 0 && i < len(it.operands) {
				marks[it.operands[i]] = !it.operands[i].node.IsVar()
			}
		}
	}
	return marks
}

func (it *item) draft() node.Draft {
	d := node.Draft{Node: it.node, Op: it.op, Operands: make(G.Nodes, 0, len(it.operands)), Held: it.asked && !it.node.IsVar()}
	if op, ok := it.op.(*node.Op); ok && (it.asked || op.Kept) {
		d.Op, d.Held = op.Delivering(node.Delivery{Kept: true, Pinned: op.Pinned, Into: op.Into}), true
	}
	for _, o := range it.operands {
		d.Operands = append(d.Operands, o.node)
	}
	_, hidden := it.op.(upstream.Hidden)
	d.Orphan = it.readers == 0 && len(it.operands) > 0 && !hidden && len(upstream.Readers(it.node)) > 0
	return d
}
