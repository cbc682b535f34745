//go:build cuda

package private

import "C"

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"time"

	G "gorgonia.org/gorgonia"
)

// An engine sets up cuBLAS on a goroutine of its own, and a Close meanwhile copies a locked mutex and hangs. So every new
// machine waits for that, even one whose graph has no node of ours. The only call that it makes for all graphs is to load
// the modules of its standard library, and gocuda's cuda.h turns the load of this empty one into gorgemsAwaitEngine.
func init() {
	G.AddToStdLib("gorgems", "// gorgems: await the engine\n.version 6.0\n.target sm_50\n", nil)
}

// gorgemsAwaitEngine returns once the engines that this goroutine has made are idle. It cannot reach them, so their
// goroutines' stacks are the only sign of that.
//
//export gorgemsAwaitEngine
func gorgemsAwaitEngine() {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(500 * time.Microsecond) {
		stacks := allStacks()
		origin := fmt.Appendf(nil, "created by gorgonia.org/gorgonia/cuda.(*Engine).doInit in goroutine %s\n", bytes.Fields(stacks[0])[1])
		if !slices.ContainsFunc(stacks, func(s []byte) bool { return bytes.Contains(s, origin) && !bytes.Contains(s, []byte("[select")) }) {
			return
		}
	}
}

// allStacks starts with the caller's, and each with "goroutine" and its number.
func allStacks() [][]byte {
	for size := 64 << 10; ; size *= 4 {
		text := make([]byte, size)
		if n := runtime.Stack(text, true); n < size {
			return bytes.Split(text[:n], []byte("\n\n"))
		}
	}
}
