package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"gorgonia.org/tensor"
)

// process is a contestant's own, so that its peak memory is too. It answers each line that it is sent with one of JSON.
type process struct {
	cmd     *exec.Cmd
	turns   io.WriteCloser
	answers *json.Decoder
}

func startProcess(program string, args ...string) *process {
	p := &process{cmd: exec.Command(program, args...)}
	p.cmd.Stderr = os.Stderr
	p.turns, p.answers = get(p.cmd.StdinPipe()), json.NewDecoder(get(p.cmd.StdoutPipe()))
	check(p.cmd.Start())
	return p
}

func (p *process) stop() {
	check(p.turns.Close())
	check(p.cmd.Wait())
}

// peakMiB returns the process's largest resident size so far.
func (p *process) peakMiB() int { return p.statusMiB("VmHWM") }

// statusMiB needs Linux.
func (p *process) statusMiB(field string) int {
	status := get(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))
	return get(strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}

type tensorSpec struct {
	Dtype string
	Shape []int
}

func writeTensor(to io.Writer, t *tensor.Dense) tensorSpec {
	get(to.Write(t.Raw))
	return tensorSpec{name(t.Dtype()), t.Shape()}
}
