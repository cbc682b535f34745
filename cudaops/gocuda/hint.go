package main

import (
	"bytes"
	"io"
)

// A graph with none of our nodes runs no code of ours, so only its output can show that it needs them.
var hints = []struct{ sign, advice string }{
	{"does not have the function", "Gorgonia ships no CUDA kernels for its own ops. Call ops.Fuse(g) before G.NewTapeMachine."},
	{"unexpected fault address", "a built-in node's value is device memory, which Go cannot read, unless you call ops.Fuse(g) before G.NewTapeMachine."},
}

// longestSign bounds the signs' lengths.
const longestSign = 64

// adviser passes output on, and adds advice after the first sign of such a graph.
type adviser struct {
	to      io.Writer
	tail    []byte
	advised bool
}

func (a *adviser) Write(p []byte) (int, error) {
	n, err := a.to.Write(p)
	a.tail = append(a.tail, p...)
	for _, h := range hints {
		if err == nil && !a.advised && bytes.Contains(a.tail, []byte(h.sign)) {
			a.advised = true
			_, err = io.WriteString(a.to, "\ngocuda: "+h.advice+"\n")
		}
	}
	a.tail = a.tail[max(len(a.tail)-longestSign, 0):]
	return n, err
}
