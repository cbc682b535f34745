package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"gorgonia.org/tensor"
)

//go:embed peers.py
var peersScript string

// peers is a Python process that times one case for each line that it is sent.
type peers struct {
	about   string
	cmd     *exec.Cmd
	cases   io.WriteCloser
	answers *json.Decoder
}

func startPeers(python string, gpu bool) *peers {
	p := &peers{cmd: exec.Command(python, "-c", peersScript, map[bool]string{false: "cpu", true: "cuda"}[gpu])}
	p.cmd.Stderr = os.Stderr
	p.cases, p.answers = get(p.cmd.StdinPipe()), json.NewDecoder(get(p.cmd.StdoutPipe()))
	if p.cmd.Start() != nil || p.answers.Decode(&p.about) != nil {
		log.Fatalf("%s cannot run NumPy and PyTorch: install both, or name another Python with -python", python)
	}
	return p
}

// peer returns the contestant that runs an op on square matrices in a library.
func (p *peers) peer(library, op string, dt tensor.Dtype, side int) func() float64 {
	return func() (t float64) {
		get(fmt.Fprintf(p.cases, "%s,%s,%s,%d\n", library, op, name(dt), side))
		check(p.answers.Decode(&t))
		return t
	}
}

func (p *peers) stop() {
	check(p.cases.Close())
	check(p.cmd.Wait())
}
