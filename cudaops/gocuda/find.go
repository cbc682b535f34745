package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gorgems/gorgems/internal/backend/cuda"
)

// host is where gocuda looks. Tests give it a folder in place of the root.
type host struct {
	root     string
	getenv   func(string) string
	lookPath func(string) (string, error)
	// linkerCache lists the shared libraries that the loader knows, as ldconfig -p does.
	linkerCache func() string
	// probe opens the GPU as a program would, with a major version of CUDA.
	probe func(major int) (name string, err error)
}

func thisHost() host {
	// The go tool's own settings may also come from go env -w. If it cannot say, running it will report why.
	var settings map[string]string
	text, _ := exec.Command("go", "env", "-json").Output()
	_ = json.Unmarshal(text, &settings)
	getenv := func(name string) string { return cmp.Or(settings[name], os.Getenv(name)) }
	return host{"/", getenv, exec.LookPath, func() string {
		out, _ := exec.Command("/sbin/ldconfig", "-p").Output() // without it, only the usual folders are searched
		return string(out)
	}, cuda.Probe}
}

// library is an installed toolkit or cuDNN.
type library struct {
	version       string
	major         int
	include, libs []string
}

const (
	condaToolkit = "cuda-version=13.0 cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev libcublas-dev"
	condaCuDNN   = "libcudnn-dev"
)

func installAdvice(what, variable, packages string) string {
	return fmt.Sprintf("Install %s from NVIDIA and set %s to its folder, or activate a conda environment made with\n"+
		"\tmicromamba create -n cuda -c conda-forge %s", what, variable, packages)
}

// prefixes lists the installation folders to search, in order.
func (h host) prefixes(variables ...string) (dirs []string) {
	for _, v := range variables {
		if dir := h.getenv(v); dir != "" {
			dirs = append(dirs, dir)
		}
	}
	versioned, _ := filepath.Glob(filepath.Join(h.root, "usr/local/cuda-*"))
	slices.Reverse(versioned)
	return slices.Concat(dirs, []string{filepath.Join(h.root, "usr/local/cuda")}, versioned,
		[]string{filepath.Join(h.root, "opt/cuda"), filepath.Join(h.root, "usr")})
}

func layout(prefix string) (include, libs []string) {
	target, triple := "targets/x86_64-linux", "x86_64-linux-gnu"
	if runtime.GOARCH == "arm64" {
		target, triple = "targets/sbsa-linux", "aarch64-linux-gnu"
	}
	for _, dir := range []string{target + "/include", "include", "include/" + triple} {
		include = append(include, filepath.Join(prefix, dir))
	}
	for _, dir := range []string{target + "/lib", "lib64", "lib", "lib/" + triple} {
		libs = append(libs, filepath.Join(prefix, dir))
	}
	for _, dir := range libs {
		libs = append(libs, filepath.Join(dir, "stubs"))
	}
	return include, libs
}

// holding returns the first folder that has the file, or "".
func holding(dirs []string, file string) string {
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
			return dir
		}
	}
	return ""
}

// inspect finds the folders of some headers and libraries under a prefix, and lists the files that are not there.
func inspect(prefix string, headers, libraries []string) (l library, missing []string) {
	include, libs := layout(prefix)
	collect := func(dirs, files []string) (found []string) {
		for _, file := range files {
			if dir := holding(dirs, file); dir == "" {
				missing = append(missing, file)
			} else if !slices.Contains(found, dir) {
				found = append(found, dir)
			}
		}
		return found
	}
	l.include, l.libs = collect(include, headers), collect(libs, libraries)
	return l, missing
}

func macro(header, name string) int {
	text, _ := os.ReadFile(header) // an unreadable header has no version, and is refused for that
	m := regexp.MustCompile(`#define\s+` + name + `\s+(\d+)`).FindSubmatch(text)
	if m == nil {
		return 0
	}
	n, _ := strconv.Atoi(string(m[1]))
	return n
}

func (h host) toolkit() (library, error) {
	problem := "no CUDA toolkit found"
	for _, prefix := range h.prefixes("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX") {
		l, missing := inspect(prefix, []string{"cuda.h", "cuda_runtime.h", "nvrtc.h", "cublas_v2.h"},
			[]string{"libnvrtc.so", "libcublas.so", "libcuda.so"})
		chosen := prefix == h.getenv("CUDA_HOME")
		if !slices.Contains(missing, "cuda.h") {
			version := macro(filepath.Join(l.include[0], "cuda.h"), "CUDA_VERSION")
			l.major, l.version = version/1000, fmt.Sprintf("%d.%d", version/1000, version%1000/10)
			if problem = fmt.Sprintf("the CUDA toolkit in %s lacks %s", prefix, strings.Join(missing, ", ")); l.major < 12 {
				problem = fmt.Sprintf("CUDA %s in %s is too old", l.version, prefix)
			} else if missing == nil {
				return l, nil
			}
		} else if chosen {
			problem = fmt.Sprintf("CUDA_HOME is %s, which holds no CUDA toolkit", prefix)
		}
		if chosen {
			break // another toolkit than the one asked for would be a surprise
		}
	}
	return library{}, fmt.Errorf("%s.\n%s", problem,
		installAdvice("CUDA 12 or 13", "CUDA_HOME", condaToolkit+" "+condaCuDNN))
}

func (h host) cuDNN(toolkit library) (library, error) {
	problem, oldest := "no cuDNN found, and Gorgonia links against it", 8
	if toolkit.major >= 13 {
		oldest = 9
	}
	for _, prefix := range h.prefixes("CUDNN_HOME", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX") {
		l, missing := inspect(prefix, []string{"cudnn_version.h", "cudnn.h"}, []string{"libcudnn.so"})
		if missing != nil {
			continue
		}
		header := filepath.Join(l.include[0], "cudnn_version.h")
		l.major = macro(header, "CUDNN_MAJOR")
		if l.version = fmt.Sprintf("%d.%d", l.major, macro(header, "CUDNN_MINOR")); l.major >= oldest {
			return l, nil
		}
		problem = fmt.Sprintf("cuDNN %s in %s is too old for CUDA %s", l.version, prefix, toolkit.version)
	}
	return library{}, fmt.Errorf("%s.\n%s", problem, installAdvice("cuDNN 9", "CUDNN_HOME", condaToolkit+" "+condaCuDNN))
}

// driver returns the path of the driver's library.
func (h host) driver() (string, error) {
	const name = "libcuda.so.1"
	_, usual := layout(filepath.Join(h.root, "usr"))
	dirs := slices.Concat(filepath.SplitList(h.getenv("LD_LIBRARY_PATH")), usual, []string{filepath.Join(h.root, "usr/lib/wsl/lib")})
	if dir := holding(dirs, name); dir != "" {
		return filepath.Join(dir, name), nil
	}
	if m := regexp.MustCompile(regexp.QuoteMeta(name) + ` .*=> (.*)`).FindStringSubmatch(h.linkerCache()); m != nil {
		return m[1], nil
	}
	return "", errors.New("no NVIDIA driver found (" + name + ").\n" +
		"Install the NVIDIA driver: version 580 or later for CUDA 13, 525 or later for CUDA 12. In a container, pass the\n" +
		"GPU through. Without a driver a program built with -tags cuda cannot start: the loader refuses it, or\n" +
		"gorgonia.org/cu prints \"Error in initialization\" and exits before main. Building needs no driver")
}

func (h host) compiler() (string, error) {
	name := "gcc"
	if words := strings.Fields(h.getenv("CC")); len(words) > 0 {
		name = words[0]
	}
	path, err := h.lookPath(name)
	if err != nil {
		return "", fmt.Errorf("no C compiler found (%s), and cgo needs one.\nInstall gcc, or set CC", name)
	}
	return path, nil
}
