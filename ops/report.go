package ops

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/memo"
)

// Report says what [Replace] or [Fuse] did. A node that was swapped and then fused into another is also in Dropped.
type Report struct {
	// Swapped lists the built-in nodes that now have an op of ours.
	Swapped []Entry
	// Fused lists the nodes that end a region of pointwise nodes which has become one program. The schedule goes on to
	// join regions to each other, to products and to sums, which [Profile] shows.
	Fused []Entry
	// Dropped lists the nodes that have no value: they are no longer in the graph, or stay inside the schedule.
	Dropped []Entry
	// Left lists the nodes whose op is still not ours.
	Left []Entry

	warnings []Entry
	traffic  vm.Traffic
}

// Warnings lists the signs that Gorgonia may have gone wrong while the graph was built, which a sound graph can show too.
// Each Reason says what to write instead. [Replace] and [Fuse] also log each kind once, through log/slog.
func (r Report) Warnings() []Entry { return r.warnings }

// Entry is one node in a [Report].
type Entry struct {
	Node *G.Node
	// Op names the op that the node had, or in Report.Fused the one that it has now.
	Op     string
	Reason string
}

func entries(changes []importer.Change) (list []Entry) {
	list = slices.Grow(list, len(changes))
	for _, c := range changes {
		list = append(list, Entry(c))
	}
	return list
}

// String gives the totals, then a line for each op and reason with its number of nodes. For a graph on a device it ends
// with what each run transfers.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d nodes swapped, %d regions fused, %d nodes dropped, %d left\n",
		len(r.Swapped), len(r.Fused), len(r.Dropped), len(r.Left))
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for i, list := range [][]Entry{r.Swapped, r.Fused, r.Dropped, r.Left, r.warnings} {
		counts := map[Entry]int{}
		for _, e := range list {
			counts[Entry{Op: e.Op, Reason: e.Reason}]++
		}
		for _, e := range slices.SortedFunc(maps.Keys(counts), func(x, y Entry) int {
			return cmp.Or(counts[y]-counts[x], cmp.Compare(x.Op, y.Op), cmp.Compare(x.Reason, y.Reason))
		}) {
			fmt.Fprintf(w, "%s\t%d\t%s: %s\n", []string{"swapped", "fused", "dropped", "left", "warning"}[i], counts[e], e.Op, e.Reason)
		}
	}
	_ = w.Flush() // into a strings.Builder
	if t := r.traffic; t.Up+t.Down > 0 {
		fmt.Fprintf(&b, "each run uploads %s and downloads %s", size(t.Up), size(t.Down))
		if t.OfWeights > 0 {
			fmt.Fprintf(&b, "; gpu.Move(weights...) would spare %s of that", size(t.OfWeights))
		}
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprint(bytes, " bytes")
}

// logged holds the latest warnings that were logged, since a model may build the same graph for each batch.
var logged = memo.New[string, struct{}](256)

// logWarnings logs the first node of each kind.
func logWarnings(name string, warnings []importer.Change) {
	seen := map[string]bool{}
	for _, w := range warnings {
		if seen[w.Reason] {
			continue
		}
		n := private.NameOf(w.Node)
		if known, _ := logged.ContainsOrAdd(n+w.Reason, struct{}{}); !known {
			slog.Warn(name+": "+w.Reason, "op", w.Op, "node", n)
		}
		seen[w.Reason] = true
	}
}
