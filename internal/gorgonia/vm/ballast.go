package vm

import (
	"sync"
	"weak"

	"github.com/gorgems/gorgems/internal/array"
)

// Each run gives its predictions new host memory, since the user may hold the last run's. Go paces its collections by the
// live heap, which is small when the weights are on a device. So every 200 short steps would start one, at the cost of
// ten steps. A ballast counts as live heap, and is never touched.
const (
	ballastBytes = 32 << 20
	// leastBallasted is about what Gorgonia's machine allocates in a step anyway.
	leastBallasted = 4 << 10
)

// theBallast is shared by all plans, and goes with the last.
var theBallast struct {
	sync.Mutex
	weak.Pointer[byte]
}

// ballastFor returns what a plan must keep reachable, or nil.
func ballastFor(outputs []output) *byte {
	bytes := 0
	for _, o := range outputs {
		if o.glanceOnHost {
			bytes += o.spec.Bytes()
		}
	}
	if bytes < leastBallasted {
		return nil
	}
	theBallast.Lock()
	defer theBallast.Unlock()
	if held := theBallast.Value(); held != nil {
		return held
	}
	memory, err := array.Alloc(ballastBytes)
	if err != nil {
		return nil
	}
	theBallast.Pointer = weak.Make(&memory[0])
	return &memory[0]
}
