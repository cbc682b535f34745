// Command gocuda is the go tool with a working CUDA set-up. It builds unmodified Gorgonia on CUDA 13 with cuDNN 9,
// and on CUDA 12 with cuDNN 8 or 9.
//
// Usage:
//
//	gocuda run|test|build|vet|install|list ARGS   the go tool, with -tags cuda and the right cgo flags
//	gocuda env                                    print those flags, for eval in a shell
//	gocuda doctor                                 say what was found and what is missing
//
// It looks for the toolkit and cuDNN in CUDA_HOME, CUDNN_HOME, CONDA_PREFIX and the usual system places.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
)

const usage = `usage: gocuda run|test|build|vet|install|list ARGS   the go tool, set up for CUDA
       gocuda env                                    print the set-up, for eval in a shell
       gocuda doctor                                 say what was found and what is missing`

func main() {
	err := command(os.Args[1:], thisHost(), os.Stdout, os.Stderr)
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		os.Exit(max(exit.ExitCode(), 1))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "gocuda:", err)
		os.Exit(1)
	}
}

func command(args []string, h host, stdout, stderr io.Writer) error {
	if len(args) == 0 || !slices.Contains(strings.Fields("run test build vet install list env doctor"), args[0]) {
		return errors.New(usage)
	}
	if args[0] == "doctor" {
		return doctor(h, stdout)
	}
	env, err := cgoEnv(h)
	if err != nil {
		return err
	}
	if args[0] == "env" {
		for _, setting := range env {
			name, value, _ := strings.Cut(setting, "=")
			fmt.Fprintf(stdout, "export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
		}
		return nil
	}
	switch _, noDriver := h.driver(); {
	case args[0] == "run" && noDriver != nil:
		return noDriver
	case args[0] == "test" && noDriver != nil && !slices.ContainsFunc(args, compilesOnly):
		fmt.Fprintf(stderr, "gocuda: only tests that do not import Gorgonia can run: %v\n", noDriver)
	}
	cmd := exec.Command("go", withCUDATag(args, h.getenv("GOFLAGS"))...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, stdout, stderr
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the go tool gets it too, and ends first
	return cmd.Run()
}

func compilesOnly(arg string) bool {
	return slices.Contains([]string{"-c", "--c", "-c=true", "--c=true"}, arg)
}

// goValueFlags are the go tool's flags that take their value from the next argument.
var goValueFlags = strings.Fields(`C p o exec asmflags buildmode compiler covermode coverpkg gccgoflags gcflags
	installsuffix ldflags mod modfile overlay pgo pkgdir toolexec`)

// withCUDATag adds the cuda tag to the user's own, because a second -tags would replace the first.
func withCUDATag(args []string, goflags string) []string {
	tags := ""
	for _, flag := range strings.Fields(goflags) {
		if value, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			tags = value
		}
	}
	verb, rest := args[0], slices.Clone(args[1:])
	first := 0 // -C must stay the first flag
	for i := 0; i < len(rest); i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(rest[i], "-"), "=")
		isFlag := strings.HasPrefix(rest[i], "-")
		if isFlag && name == "args" || !isFlag && verb == "run" {
			break // the rest is the program's
		}
		end := i + 1
		if isFlag && !hasValue && end < len(rest) && (name == "tags" || slices.Contains(goValueFlags, name)) {
			value, end = rest[end], end+1
		}
		if isFlag && name == "C" {
			first = end
		}
		if isFlag && name == "tags" {
			tags, rest, end = value, slices.Delete(rest, i, end), i
		}
		i = end - 1
	}
	all := append(strings.FieldsFunc(tags, func(r rune) bool { return r == ',' || r == ' ' }), "cuda")
	return slices.Concat([]string{verb}, rest[:first], []string{"-tags=" + strings.Join(all, ",")}, rest[first:])
}
