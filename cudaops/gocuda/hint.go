package main

import (
	"bytes"
	"io"
)

// A graph with none of our nodes runs no code of ours, so only its output can show that it needs them.
const (
	missingKernel = "does not have the function"
	fuseAdvice    = "\ngocuda: Gorgonia ships no CUDA kernels for its own ops. Call ops.Fuse(g) before G.NewTapeMachine.\n"
)

// adviser passes output on, and adds the advice after the first sign of a missing kernel. It does not wait for the end,
// since such a machine may hang in Close.
type adviser struct {
	to      io.Writer
	tail    []byte
	advised bool
}

func (a *adviser) Write(p []byte) (int, error) {
	n, err := a.to.Write(p)
	a.tail = append(a.tail, p...)
	if err == nil && bytes.Contains(a.tail, []byte(missingKernel)) && !a.advised {
		a.advised = true
		_, err = io.WriteString(a.to, fuseAdvice)
	}
	a.tail = a.tail[max(len(a.tail)-len(missingKernel), 0):]
	return n, err
}
