//go:build !windows

package checkpoint

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"gorgonia.org/tensor"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeZeros(path string, count int) error {
	return Write(path, map[string]*tensor.Dense{"w": tensor.New(tensor.WithBacking(make([]float32, count)))}, nil)
}

// has checks how many elements a file has, and how many files its folder.
func has(t *testing.T, path string, count, files int) {
	t.Helper()
	tensors, _, err := Read(path)
	if entries := must(os.ReadDir(filepath.Dir(path))); err != nil || tensors["w"].Size() != count || len(entries) != files {
		t.Fatalf("the file has %v (%v), and the folder %v", tensors, err, entries)
	}
}

func oldFile(t *testing.T, folder string) string {
	path := filepath.Join(folder, "model.safetensors")
	if err := writeZeros(path, 3); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAKillInTheMiddleLeavesTheOldFile(t *testing.T) {
	const variable = "GORGEMS_TEST_KILLED_SAVE"
	if path := os.Getenv(variable); path != "" {
		t.Fatal(replace(path, func(w io.Writer) error {
			must(w.Write(make([]byte, 1000)))
			return errors.Join(syscall.Kill(os.Getpid(), syscall.SIGKILL), errors.New("it lives"))
		}))
	}
	path, child := oldFile(t, t.TempDir()), exec.Command(os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), variable+"="+path)
	if err := child.Run(); errors.Is(err, syscall.ENOEXEC) {
		t.Skip("skipped: an emulated test cannot start itself")
	}
	has(t, path, 3, 2)
	abandoned := filepath.Join(filepath.Dir(path), must(os.ReadDir(filepath.Dir(path)))[0].Name())
	if err := errors.Join(os.Chmod(path, 0o640), writeZeros(path, 4)); err != nil {
		t.Fatal(err)
	}
	has(t, path, 4, 2) // since it could be a save that is still going on
	if err := errors.Join(os.Chtimes(abandoned, time.Time{}, time.Now().Add(-time.Hour)), writeZeros(path, 5)); err != nil {
		t.Fatal(err)
	}
	if has(t, path, 5, 1); must(os.Stat(path)).Mode() != 0o640 {
		t.Error("the file has lost its permissions")
	}
}

// A limit on the size of files makes a write fail part-way, as a full disk does. GORGEMS_TEST_SMALL_DISK names a real one of under 4 MB.
func TestAFullDiskLeavesTheOldFile(t *testing.T) {
	if folder := os.Getenv("GORGEMS_TEST_SMALL_DISK"); folder != "" {
		failsWith(t, oldFile(t, folder), syscall.ENOSPC)
	}
	var limit syscall.Rlimit
	path := oldFile(t, t.TempDir())
	signal.Ignore(syscall.SIGXFSZ)
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil || runtime.GOOS != "linux" {
		t.Skip("skipped: it needs Linux's limits")
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit) }()
	failsWith(t, path, syscall.EFBIG)
}

func failsWith(t *testing.T, path string, want error) {
	if err := writeZeros(path, 1<<20); !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
	has(t, path, 3, 1)
}

func TestAPipeIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Read(path); err == nil {
		t.Error("it was read")
	}
	if err := writeZeros(path, 1); err == nil || must(os.Stat(path)).Mode().IsRegular() {
		t.Error("it was replaced")
	}
}
