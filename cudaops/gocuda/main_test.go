package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeHost has the given files under its root. A name may be followed by a space and the file's text.
func fakeHost(t *testing.T, env map[string]string, files ...string) host {
	root := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", filepath.Join(root, "cache"))
	for _, file := range files {
		name, text, _ := strings.Cut(file, " ")
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return host{
		root:        root,
		getenv:      func(name string) string { return strings.ReplaceAll(env[name], "ROOT", root) },
		linkerCache: func() string { return "" },
		probe:       func(int) (string, error) { return "a card", nil },
		lookPath: func(name string) (string, error) {
			if name != "gcc" {
				return "", exec.ErrNotFound
			}
			return name, nil
		},
	}
}

func toolkitFiles(prefix, version string) (files []string) {
	for _, name := range []string{
		"include/cuda.h #define CUDA_VERSION " + version, "include/cuda_runtime.h", "include/nvrtc.h", "include/cublas_v2.h",
		"lib64/libnvrtc.so", "lib64/libcublas.so", "lib64/stubs/libcuda.so",
	} {
		files = append(files, prefix+"/"+name)
	}
	return files
}

func withCuDNN(files []string, major string) []string {
	return append(files, "usr/include/cudnn.h", "usr/include/cudnn_version.h #define CUDNN_MAJOR "+major, "usr/lib/libcudnn.so")
}

func TestWhatIsMissingIsNamedWithWhatToInstall(t *testing.T) {
	toolkit := func(version string) []string { return toolkitFiles("usr/local/cuda", version) }
	for want, h := range map[string]host{
		"no CUDA toolkit found.\nInstall CUDA": fakeHost(t, nil),
		"holds no CUDA toolkit":                fakeHost(t, map[string]string{"CUDA_HOME": "ROOT/empty"}, toolkit("13000")...),
		"lacks libcuda.so":                     fakeHost(t, nil, toolkit("13000")[:6]...),
		"CUDA 11.8 in":                         fakeHost(t, nil, toolkit("11080")...),
		"no cuDNN found":                       fakeHost(t, nil, toolkit("13000")...),
		"too old for CUDA 13.0":                fakeHost(t, nil, withCuDNN(toolkit("13000"), "8")...),
		"no C compiler":                        fakeHost(t, map[string]string{"CC": "tcc"}, withCuDNN(toolkit("12060"), "8")...),
		"Install the NVIDIA driver":            fakeHost(t, nil, withCuDNN(toolkit("12060"), "8")...),
	} {
		var out strings.Builder
		if err := command([]string{"run", "."}, h, &out, &out); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("run gave %v, want %q", err, want)
		}
		firstLine, _, _ := strings.Cut(want, "\n")
		if err := command([]string{"doctor"}, h, &out, &out); err == nil || !strings.Contains(out.String(), firstLine) {
			t.Errorf("doctor gave %v and does not say %q:\n%s", err, want, &out)
		}
	}
}

func TestEnvAndAHealthyDoctor(t *testing.T) {
	files := append(withCuDNN(toolkitFiles("conda", "13000"), "9"), "usr/lib/libcuda.so.1")
	h := fakeHost(t, map[string]string{"CONDA_PREFIX": "ROOT/conda", "CGO_CPPFLAGS": "-DMINE"}, files...)
	var out strings.Builder
	for _, verb := range []string{"env", "doctor"} {
		if err := command([]string{verb}, h, &out, &out); err != nil {
			t.Fatal(err, &out)
		}
	}
	text := filepath.ToSlash(out.String())
	if compat := strings.Index(text, "compat-"); compat < 0 || compat > strings.Index(text, "conda/include") ||
		!strings.Contains(text, "-DMINE'") || strings.Count(text, "stubs") != 2 { // to link, and in the doctor's list
		t.Error(text)
	}
}

func TestTheDoctorFailsWhereARunWould(t *testing.T) {
	h := fakeHost(t, nil, append(withCuDNN(toolkitFiles("usr/local/cuda", "13000"), "9"), "usr/lib/libcuda.so.1")...)
	h.probe = func(major int) (string, error) { return "", fmt.Errorf("too old for CUDA %d", major) }
	var out strings.Builder
	if err := doctor(h, &out); err == nil || !strings.Contains(out.String(), "PROBLEM: too old for CUDA 13") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}

func TestSettingsOfTheGoToolAreSeen(t *testing.T) {
	file := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(file, []byte("CGO_LDFLAGS=-lmine\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOENV", file)
	t.Setenv("CGO_LDFLAGS", "")
	if got := thisHost().getenv("CGO_LDFLAGS"); got != "-lmine" {
		t.Errorf("got %q", got)
	}
}

func TestTheTagJoinsTheUsers(t *testing.T) {
	for _, c := range [][3]string{
		{"build ./...", "", "build -tags=cuda ./..."},
		{"test ./... -tags purego -v", "", "test -tags=purego,cuda ./... -v"},
		{"run -ldflags -s --tags=a,b . -tags c", "", "run -tags=a,b,cuda -ldflags -s . -tags c"},
		{"vet -C dir .", "-mod=mod -tags=x", "vet -C dir -tags=x,cuda ."},
		{"test . -args -tags c", "", "test -tags=cuda . -args -tags c"},
	} {
		if got := strings.Join(withCUDATag(strings.Fields(c[0]), c[1]), " "); got != c[2] {
			t.Errorf("%s became %s", c[0], got)
		}
	}
}
