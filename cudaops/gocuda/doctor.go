package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

func doctor(h host, out io.Writer) error {
	healthy := true
	report := func(what, found string, err error) {
		if err != nil {
			healthy, found = false, "PROBLEM: "+strings.ReplaceAll(err.Error(), "\n", "\n            ")
		}
		fmt.Fprintf(out, "%-11s %s\n", what, found)
	}
	describe := func(l library) string { return l.version + " in " + strings.Join(l.libs, ", ") }

	path, err := h.compiler()
	report("C compiler", path, err)
	toolkit, err := h.toolkit()
	report("CUDA", describe(toolkit), err)
	cudnn, err := h.cuDNN(toolkit)
	report("cuDNN", describe(cudnn), err)
	path, err = h.driver()
	if report("driver", path, err); err == nil && toolkit.major > 0 {
		found, err := h.probe(toolkit.major)
		report("GPU", found, err)
	}
	if !healthy {
		return errors.New("programs built with -tags cuda will not run here")
	}
	return nil
}
