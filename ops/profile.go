package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
)

// Timings says where the time went during a call of [Profile].
type Timings struct {
	// Steps are sorted by time, longest first.
	Steps []Timing
	// Planned is the bytes of memory that the schedules hold for the values inside them.
	Planned int
}

// Timing is the steps that do the same work on the same shapes.
type Timing struct {
	Work string
	// Nodes are those that the steps compute, each as its name, or as its op and its ID.
	Nodes []string
	Runs  int
	Time  time.Duration
}

// Profile calls run, and times every step that graphs and solvers take meanwhile, on the CPU or on a device. Let run take
// a few training steps of a model that has run before. On a device the steps then run one after the other, and each
// one's time includes a microsecond or two of measuring.
func Profile(run func() error) (t Timings, err error) {
	if run == nil {
		return t, errs.New(errs.ErrArgument, "ops.Profile: the function is nil")
	}
	schedules, err := backend.Profile(run)
	rows := map[string]int{}
	for _, s := range schedules {
		t.Planned += s.Planned()
		for i, step := range s.Steps {
			work := step.Work()
			if _, seen := rows[work]; !seen {
				rows[work], t.Steps = len(t.Steps), append(t.Steps, Timing{Work: work})
			}
			row := &t.Steps[rows[work]]
			row.Runs, row.Time = row.Runs+s.Runs[i], row.Time+s.Times[i]
			for _, origin := range step.Origins {
				row.Nodes = append(row.Nodes, s.Origins[origin].String())
			}
		}
	}
	slices.SortStableFunc(t.Steps, func(a, b Timing) int { return cmp.Compare(b.Time, a.Time) })
	return t, errs.In("ops.Profile", err)
}

// String is a table, with the first few nodes of each row.
func (t Timings) String() string {
	const shown = 3
	var total time.Duration
	for _, s := range t.Steps {
		total += s.Time
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%v in all, %.1f MiB planned\n", total.Round(time.Microsecond), float64(t.Planned)/(1<<20))
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "share\truns\tµs each\twork: nodes")
	for _, s := range t.Steps {
		nodes := s.Nodes
		if len(nodes) > shown {
			nodes = append(slices.Clip(nodes[:shown]), fmt.Sprintf("and %d more", len(nodes)-shown))
		}
		fmt.Fprintf(w, "%.1f%%\t%d\t%.1f\t%s: %s\n", 100*s.Time.Seconds()/max(total.Seconds(), 1e-9), s.Runs,
			1e6*s.Time.Seconds()/float64(max(s.Runs, 1)), s.Work, strings.Join(nodes, ", "))
	}
	_ = w.Flush() // into a strings.Builder
	return strings.TrimSuffix(b.String(), "\n")
}
