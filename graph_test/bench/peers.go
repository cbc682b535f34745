package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"

	"gorgonia.org/tensor"
)

//go:embed peers.py
var peersScript string

// peers is a Python process that times one case for each line that it is sent.
type peers struct {
	// about waits until the libraries are loaded, and names them.
	about   func() string
	cmd     *exec.Cmd
	cases   io.WriteCloser
	answers *json.Decoder
}

func startPeers(python string, gpu bool) *peers {
	p := &peers{cmd: exec.Command(python, "-c", peersScript, map[bool]string{false: "cpu", true: "cuda"}[gpu])}
	p.cmd.Stderr = os.Stderr
	p.cases, p.answers = get(p.cmd.StdinPipe()), json.NewDecoder(get(p.cmd.StdoutPipe()))
	refuse := func() {
		log.Fatalf("%s cannot run NumPy and PyTorch: install both, or name another Python with -python", python)
	}
	if p.cmd.Start() != nil {
		refuse()
	}
	p.about = sync.OnceValue(func() (text string) {
		if p.answers.Decode(&text) != nil {
			refuse()
		}
		return text
	})
	return p
}

// peer returns the contestant that runs an op on square matrices in a library.
func (p *peers) peer(library, op string, dt tensor.Dtype, side int) func() float64 {
	p.about()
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
