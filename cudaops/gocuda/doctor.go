package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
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
	if report("driver", path, err); err == nil {
		found, err := h.gpu(toolkit)
		report("GPU", found, err)
	}
	if !healthy {
		return errors.New("programs built with -tags cuda will not run here")
	}
	return nil
}

func (h host) gpu(toolkit library) (string, error) {
	const consequence = "gorgonia.org/cu then prints \"Error in initialization\" and exits before main"
	smi, err := h.lookPath("nvidia-smi")
	if err != nil {
		return "not checked, because nvidia-smi is not on the PATH", nil //nolint:nilerr // the tool is optional
	}
	text, err := exec.Command(smi, "--query-gpu=driver_version,name,memory.total", "--format=csv,noheader").Output()
	first, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	if err != nil || first == "" {
		return "", fmt.Errorf("the driver sees no GPU (%s).\nCheck that its kernel module is loaded;\n%s", first, consequence)
	}
	version, card, _ := strings.Cut(first, ", ")
	major, _ := strconv.Atoi(strings.Split(version, ".")[0])
	if need := map[int]int{12: 525, 13: 580}[toolkit.major]; major < need {
		return "", fmt.Errorf("driver %s is too old for CUDA %s.\nInstall version %d or later", version, toolkit.version, need)
	}
	if h.getenv("CUDA_VISIBLE_DEVICES") == "-1" {
		return "", errors.New("CUDA_VISIBLE_DEVICES hides every GPU;\n" + consequence)
	}
	return card + ", driver " + version, nil
}
