package private

import "log"

// The bits of a tape machine's runFlags.
const (
	watchFlags = 1<<2 | 1<<3 | 1<<6 // WithNaNWatch, WithInfWatch and TraceExec
	dualFlag   = 1 << 7             // BindDualValues
)

// watching reports whether a tape machine looks at the nodes' values.
func watching(machine fields) bool {
	return *field[uint16](machine, "runFlags")&watchFlags != 0 || *field[*log.Logger](machine, "logger") != nil
}
