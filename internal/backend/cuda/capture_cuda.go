//go:build cuda

package cuda

import "C"

// Gorgonia's machines share our context, and wait for all of it when they close. The headers of gocuda call these two
// around each such wait.

//export gorgemsHoldCaptures
func gorgemsHoldCaptures() { captures.RLock() }

//export gorgemsAllowCaptures
func gorgemsAllowCaptures() { captures.RUnlock() }
