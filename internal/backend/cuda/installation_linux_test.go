package cuda

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

func with(settings ...string) installation { return installation{settings: settings} }

func refused(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %q with the words %q", err, kind, words)
	}
}

func TestOpenSaysWhatIsMissing(t *testing.T) {
	for words, in := range map[string]installation{
		"no usable NVIDIA driver":  {without: "libcuda"},
		"sees no GPU":              with("cuInit=100"),
		"too old for CUDA 12":      with("DRIVER=11080"),
		"no usable NVRTC":          with("DRIVER=12060"),
		"libnvrtc-builtins":        {without: "builtins"},
		"wheel nvidia-cublas":      {without: "cublas"},
		"but not the card's 6.1":   with("CAPABILITY=61"),
		"CUDA error 46: a stub's ": with("cuDevicePrimaryCtxRetain=46"),
	} {
		t.Run(words, func(t *testing.T) {
			in.run(t, func(t *testing.T) {
				_, err := open(0)
				refused(t, err, errs.ErrDevice, words)
			})
		})
	}
}

func TestAnUnsuitableCuDNNIsLeftUnused(t *testing.T) {
	for words, in := range map[string]installation{
		"libcudnn_graph.so.9":                      {without: "cudnn_graph"},
		"libcudnn_engines_precompiled.so.9":        {without: "precompiled"},
		"no usable cuBLAS":                         with("CUDNN_CUDA=12060"),
		"it is for CUDA 11":                        with("CUDNN_CUDA=11080"),
		"no longer runs on compute capability 7.0": with("CAPABILITY=70"),
	} {
		t.Run(words, func(t *testing.T) {
			in.run(t, func(t *testing.T) {
				var logged strings.Builder
				log.SetOutput(&logged)
				if d := card(t, 0); d.cudnn() != nil || !strings.Contains(logged.String(), words) || !strings.Contains(logged.String(), "nvidia-cudnn-cu13") {
					t.Errorf("convolves: %v, and the log has %q", d.cudnn() != nil, &logged)
				}
			})
		})
	}
}

func TestCuDNNIsOptional(t *testing.T) {
	installation{without: "cudnn"}.run(t, func(t *testing.T) {
		var logged strings.Builder
		if log.SetOutput(&logged); card(t, 0).cudnn() != nil || logged.Len() > 0 {
			t.Errorf("it convolves, or the log has %q", &logged)
		}
	})
}

func TestCuDNNStartsOutsideTheLoadersPath(t *testing.T) {
	with("CAPABILITY=70", "CUDNN=91002").run(t, func(t *testing.T) {
		d := card(t, 0)
		if d.cudnn() == nil {
			t.Fatal("cuDNN is unused")
		}
		t.Setenv("cudnnCreate", "4004")
		_, err := d.loadDNN()
		refused(t, err, errs.ErrOutOfMemory, "cuDNN")
		t.Setenv("cudnnCreate", "0")
		_, err = d.loadDNN()
		must(t, err)
	})
}

func TestTheRealCuDNNLoads(t *testing.T) {
	if os.Getenv("CUDA_HOME") == "" || cudnnLibrary.find(cudnnVersions) != nil {
		t.Skip("skipped: set CUDA_HOME to a toolkit that has cuDNN")
	}
	if os.Getenv("GORGEMS_TEST_PROCESS") == "" {
		inOwnProcess(t)
	} else if d := (&driver{capability: 90, majors: []int{13, 12}}); d.findCuDNN() == nil {
		t.Error("it was left unused")
	}
}

func TestACardThatNVRTCDoesNotKnow(t *testing.T) {
	for capability, want := range map[int]string{90: "cubin sm_90a", 89: "cubin sm_86", 121: "cubin sm_120", 110: "PTX compute_100", 130: "PTX compute_120"} {
		t.Run(fmt.Sprint(capability), func(t *testing.T) {
			with(fmt.Sprint("CAPABILITY=", capability)).run(t, func(t *testing.T) {
				if code, err := card(t, 0).compiler.compile(""); err != nil || goString(&code[0]) != want {
					t.Errorf("got %q, %v", code, err)
				}
			})
		})
	}
}

func TestTwoCardsKeepTheSignalHandlers(t *testing.T) {
	with("COMPILE_MICROS=100000").run(t, func(t *testing.T) {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, syscall.SIGTERM)
		var both sync.WaitGroup
		for _, d := range []*driver{card(t, 0), card(t, 1)} {
			both.Go(func() { _, _ = d.compiler.compile("") })
			time.Sleep(30 * time.Millisecond) // the second starts while the first is under way
		}
		both.Wait()
		must(t, syscall.Kill(os.Getpid(), syscall.SIGTERM)) // the stub's handler would end the process
		<-caught
	})
}

func TestACardWithoutMemoryPools(t *testing.T) {
	with("POOLS=0").run(t, func(t *testing.T) {
		d := card(t, 0)
		at, err := d.Alloc(1)
		must(t, err)
		must(t, d.Free(at))
		_, _, err = d.Memory()
		must(t, err)
		t.Setenv("cuMemAlloc_v2", "2")
		_, err = d.Alloc(1)
		refused(t, err, errs.ErrOutOfMemory, "CUDA")
	})
}

func TestOnlyALastingErrorClosesACard(t *testing.T) {
	with().run(t, func(t *testing.T) {
		t.Setenv("cuStreamSynchronize", "1")
		refused(t, card(t, 0).Wait(), errs.ErrDevice, "CUDA error 1:")
		t.Setenv("cuStreamSynchronize", "700")
		refused(t, card(t, 0).Wait(), errs.ErrDevice, "until the program is restarted")
		_, err := Card(0)
		refused(t, err, errs.ErrDevice, "CUDA error 700")
		card(t, 1)
	})
}

// productPlusMatrix is large enough for cuBLAS.
func productPlusMatrix() *prim.MatMul {
	view := func(buffer prim.Buffer) prim.View {
		return prim.Whole(buffer, array.Spec{Type: dtype.Float32, Shape: []int{64, 64}})
	}
	sum, _ := applied(expr.Lookup("add"), dtype.Float32)
	then := &prim.Map{Program: sum, In: []prim.View{view(2), view(3)}, Out: []prim.View{view(4)}}
	return &prim.MatMul{A: view(0), B: view(1), Out: view(2), Epilogue: prim.Epilogue{Then: then, Transient: true}}
}

func TestOnlyARefusalOfCuBLASIsWorkedAround(t *testing.T) {
	with().run(t, func(t *testing.T) {
		for setting, want := range map[string]string{
			"ADDS_APART=1":                      "*cuda.blasKernel",
			"ADDS_APART=0":                      "cuda.followed",
			"ALGORITHMS=0":                      "cuda.launches",
			"cublasLtMatmulAlgoGetHeuristic=15": "cuda.launches",
			"cublasLtMatmulAlgoGetHeuristic=14": errs.ErrDevice.Error(),
			"cublasLtMatmulAlgoGetHeuristic=3":  errs.ErrOutOfMemory.Error(),
		} {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			kernel, err := card(t, 0).Compile(productPlusMatrix())
			got := fmt.Sprintf("%T", kernel)
			for _, kind := range []error{errs.ErrDevice, errs.ErrOutOfMemory} {
				if errors.Is(err, kind) {
					got = kind.Error()
				}
			}
			if must(t, os.Unsetenv(name)); got != want {
				t.Errorf("with %s: got %s (%v), want %s", setting, got, err, want)
			}
		}
	})
}

func TestTraitsFollowTheCardAndCuBLAS(t *testing.T) {
	for settings, want := range map[string]backend.Traits{
		"CAPABILITY=75":                    {NoTensorCores: true},
		"CAPABILITY=90":                    {},
		"CAPABILITY=100 CUBLAS_CUDA=12080": {Serial: true},
		"CAPABILITY=110 CUBLAS_CUDA=13010": {Serial: true},
		"CAPABILITY=100 CUBLAS_CUDA=13020": {},
		"CAPABILITY=120":                   {},
	} {
		t.Run(settings, func(t *testing.T) {
			with(strings.Fields(settings)...).run(t, func(t *testing.T) {
				d := card(t, 0)
				if _, err := d.Compile(productPlusMatrix()); err != nil || d.Traits() != want {
					t.Errorf("got %+v, %v", d.Traits(), err)
				}
			})
		})
	}
}

func TestMoreRowsThan32BitsCount(t *testing.T) {
	with().run(t, func(t *testing.T) {
		v := prim.Whole(0, array.Spec{Type: dtype.Float32})
		if _, ok := (&prim.Reduce{Extents: prim.Extents{Outer: 1 << 32, Length: 2, Inner: 1}, In: v, Out: v}).AsRows(); ok {
			t.Error("the kernel for rows would take them")
		}
		_, err := card(t, 0).prepare(&kernels.Launch{Blocks: 1 << 31})
		refused(t, err, errs.ErrShape, "more than a GPU can start")
	})
}
