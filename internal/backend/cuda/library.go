package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
)

// function is the address of a C function.
type function uintptr

// bind loads a library, and fills each field of the struct that api points to with the function named by its tag.
func bind[API any](path string) (*API, error) {
	library, err := dlopen(path)
	if err != nil {
		return nil, err
	}
	return bindLoaded[API](library)
}

func bindLoaded[API any](library uintptr) (*API, error) {
	api := new(API)
	for field, value := range reflect.ValueOf(api).Elem().Fields() {
		address, err := dlsym(library, field.Tag.Get("c"))
		if err != nil {
			return nil, err
		}
		value.SetUint(uint64(address))
	}
	return api, nil
}

// destroyWith destroys a library's descriptor once its owner has been collected.
func destroyWith[T any](owner *T, destroy function, descriptor uintptr) {
	runtime.AddCleanup(owner, func(descriptor uintptr) { destroy.call(descriptor) }, descriptor)
}

// goString copies a C string.
func goString(text *byte) string {
	n := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(text, n))
}

// returnedString copies the C string that a function has returned.
func returnedString(result uintptr) string { return goString(*(**byte)(unsafe.Pointer(&result))) }

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

// library is one of the toolkit's, with its packages on conda-forge and its wheels for CUDA 13 and 12.
type library struct{ name, file, conda, wheel13, wheel12 string }

var (
	nvrtcLibrary     = library{"NVRTC", "libnvrtc.so", "cuda-nvrtc", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"}
	cublasLibrary    = library{"cuBLAS", "libcublasLt.so", "libcublas", "nvidia-cublas", "nvidia-cublas-cu12"}
	oldCublasLibrary = library{"cuBLAS", "libcublas.so", "libcublas", "nvidia-cublas", "nvidia-cublas-cu12"}
	ncclLibrary      = library{"NCCL", "libnccl.so", "nccl", "nvidia-nccl-cu13", "nvidia-nccl-cu12"}
	cudnnLibrary     = library{"cuDNN", "libcudnn.so", "cudnn", "nvidia-cudnn-cu13", "nvidia-cudnn-cu12"}
)

// folders lists where people have NVIDIA's libraries, beyond the loader's path: toolkits, conda environments, and
// NVIDIA's wheels in Python environments.
func folders() (found []string) {
	add := func(root string, patterns ...string) {
		for _, pattern := range patterns {
			matches, _ := filepath.Glob(filepath.Join(root, pattern)) // a bad pattern matches nothing
			if slices.Reverse(matches); root != "" {
				found = append(found, matches...)
			}
		}
	}
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"} {
		add(root, "lib64", "targets/*/lib", "lib")
	}
	roots := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		roots = append(roots, filepath.Dir(filepath.Dir(python)))
	}
	for _, root := range append(roots, filepath.Join(os.Getenv("HOME"), ".local"), "/usr/local") {
		add(root, "lib/python3*/*-packages/nvidia/*/lib")
	}
	for _, root := range filepath.SplitList(os.Getenv("PYTHONPATH")) {
		add(root, "nvidia/*/lib")
	}
	return found
}

// candidates lists, for each major version in turn, the name for the loader and then each file that was found.
func (l library) candidates(majors []int) (paths []string) {
	dirs := folders()
	for _, major := range majors {
		name := fmt.Sprint(l.file, ".", major)
		paths = append(paths, name)
		for _, dir := range dirs {
			if path := filepath.Join(dir, name); exists(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// find looks for the library without loading it.
func (l library) find(majors []int) error {
	known, _ := os.ReadFile("/etc/ld.so.cache") // without it, the other places are still searched
	for _, path := range l.candidates(majors) {
		onPath := func(dir string) bool { return exists(filepath.Join(dir, path)) }
		if filepath.IsAbs(path) || isLoaded(path) || bytes.Contains(known, []byte(path)) ||
			slices.ContainsFunc(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), onPath) {
			return nil
		}
	}
	return l.missing(majors, nil)
}

// load returns the first candidate that open accepts.
func load[T any](l library, majors []int, open func(path string) (*T, error)) (*T, error) {
	var refusals error
	for _, path := range l.candidates(majors) {
		loaded, err := open(path)
		if err == nil {
			return loaded, nil
		}
		refusals = errors.Join(refusals, err)
	}
	return nil, l.missing(majors, refusals)
}

func (l library) missing(majors []int, refusals error) error {
	text := fmt.Sprintf("no usable %s found. Looked for %s of version %s on the loader's path, in CUDA_HOME, CUDA_PATH, "+
		"CONDA_PREFIX, /usr/local/cuda* and /opt/cuda, and among Python's packages.\n",
		l.name, l.file, strings.ReplaceAll(strings.Trim(fmt.Sprint(majors), "[]"), " ", " or "))
	if refusals != nil {
		text += refusals.Error() + "\n"
	}
	return errs.New(errs.ErrDevice, "%sInstall NVIDIA's toolkit, conda-forge's %s, or the wheel %s (%s for CUDA 12). "+
		"Cards older than compute capability 7.5 need CUDA 12", text, l.conda, l.wheel13, l.wheel12)
}
