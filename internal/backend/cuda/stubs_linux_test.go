package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// stubSource is testdata/stubs.c, with a function that does nothing for each that it lacks.
var stubSource = sync.OnceValues(func() (string, error) {
	text, err := os.ReadFile("testdata/stubs.c")
	source := string(text)
	for _, api := range []reflect.Type{reflect.TypeFor[driverAPI](), reflect.TypeFor[nvrtcAPI](), reflect.TypeFor[cublasAPI](), reflect.TypeFor[cudnnAPI](), reflect.TypeFor[ncclAPI]()} {
		for field := range api.Fields() {
			if name := field.Tag.Get("c"); !strings.Contains(source, name+"(") {
				source += fmt.Sprintf("int %s() { return STATUS; }\n", name)
			}
		}
	}
	return source, err
})

// installation is a machine with stub libraries: the driver on the loader's path, and the others in CUDA_HOME.
type installation struct {
	// without matches the files that it lacks.
	without  string
	settings []string
}

func (in installation) files() []string {
	files := []string{"driver/libcuda.so.1", "lib/libnvrtc.so.13", "lib/libnvrtc-builtins.so.13.0", "lib/libcublasLt.so.13", "lib/libcudnn.so.9", "lib/libnccl.so.2"}
	for _, part := range cudnnParts[".9"] {
		files = append(files, cudnnPart("lib/libcudnn.so.9", part))
	}
	return files
}

// run runs a test in a process of its own, since libraries stay loaded.
func (in installation) run(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if os.Getenv("GORGEMS_TEST_PROCESS") != "" {
		test(t)
		return
	}
	home := in.install(t)
	inOwnProcess(t, append(in.settings, "CUDA_HOME="+home, "LD_LIBRARY_PATH="+filepath.Join(home, "driver"))...)
}

func (in installation) install(t *testing.T) (home string) {
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH"} {
		t.Setenv(name, "")
	}
	if cublasLibrary.find([]int{13, 12}) == nil || cudnnLibrary.find(cudnnVersions) == nil {
		t.Skip("skipped: this machine's own CUDA would be found beside the stubs")
	}
	machine, _ := exec.Command("cc", "-dumpmachine").Output()
	if want := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]; want == "" || !strings.HasPrefix(string(machine), want) {
		t.Skip("skipped: it needs a C compiler for this processor")
	}
	home = t.TempDir()
	source, err := stubSource()
	must(t, err)
	compile(t, home, source, "-c", "-fPIC", "-x", "c", "-", "-o", "stubs.o")
	for _, file := range in.files() {
		if in.without == "" || !regexp.MustCompile(in.without).MatchString(file) {
			must(t, os.MkdirAll(filepath.Join(home, filepath.Dir(file)), 0o700))
			compile(t, home, "", "-shared", "stubs.o", "-ldl", "-Wl,-soname,"+filepath.Base(file), "-o", file)
		}
	}
	return home
}

func compile(t *testing.T, dir, source string, args ...string) {
	cmd := exec.Command("cc", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// inOwnProcess runs the test that calls it again, with GORGEMS_TEST_PROCESS set.
func inOwnProcess(t *testing.T, environment ...string) {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = append(append(os.Environ(), environment...), "GORGEMS_TEST_PROCESS=1", "GORGEMS_CACHE=off", "GORGEMS_CUDNN=")
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func card(t *testing.T, index int) *driver {
	t.Helper()
	d, err := open(index)
	must(t, err)
	return d
}
