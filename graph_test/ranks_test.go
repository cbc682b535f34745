package graph

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/fake"
	"github.com/gorgems/gorgems/ops"
)

var ranksUnder = flag.String("ranks-under", "", "a command to run each rank on the GPU under, such as compute-sanitizer")

// allowing returns how long a rank on the GPU may take for a job. Under a sanitizer, NCCL needs a minute to start.
func allowing(usual time.Duration) time.Duration {
	if *ranksUnder != "" {
		return 10 * usual
	}
	return usual
}

// rank is where one of a test's ranks runs.
type rank struct {
	*cudaops.World
	fake *fake.Driver
}

func (r rank) device() device { return device{Device: &r.Device, fake: r.fake} }

// onRanks runs a test once for each rank: side by side on fake devices, and as processes that share the GPU.
func onRanks(t *testing.T, size int, timeout time.Duration, test func(*testing.T, rank)) {
	t.Run("fake", func(t *testing.T) { onFakeRanks(t, size, timeout, test) })
	t.Run("GPU", func(t *testing.T) { onGPURanks(t, size, max(timeout, allowing(15*time.Second)), test) })
}

func onFakeRanks(t *testing.T, size int, timeout time.Duration, test func(*testing.T, rank)) {
	devices, drivers := make([]device, size), make([]*fake.Driver, size)
	for i := range devices {
		devices[i] = fakeDevice(t, 1<<30)
		drivers[i] = devices[i].fake
	}
	var running sync.WaitGroup
	defer running.Wait()
	for i, comm := range fake.Connect(drivers...) {
		get(backend.DeviceOf(devices[i].Device)).Join(comm, i, size, timeout)
		world := (*cudaops.World)(unsafe.Pointer(devices[i].Device)) // which has no other field
		running.Go(func() { t.Run(fmt.Sprint("rank ", i), func(t *testing.T) { test(t, rank{world, drivers[i]}) }) })
	}
}

// rankVariable is set in a process that is one rank of a test.
const rankVariable = "GORGEMS_TEST_RANK"

func onGPURanks(t *testing.T, size int, timeout time.Duration, test func(*testing.T, rank)) {
	if gpu(t); os.Getenv(rankVariable) != "" {
		world, err := cudaops.Join(context.Background(), cudaops.Timeout(timeout))
		ok(t, err)
		t.Cleanup(func() { ok(t, world.Close()) })
		test(t, rank{World: world})
		return
	}
	launch(t, size, 0, size)
}

// launch runs the test again, in a process for each of some ranks of a world.
func launch(t *testing.T, size, first, end int) {
	listener := get(net.Listen("tcp", "127.0.0.1:0"))
	port := listener.Addr().(*net.TCPAddr).Port
	listener.Close()
	command := append(strings.Fields(*ranksUnder), os.Args[0], "-ranks-under="+*ranksUnder, "-test.v",
		fmt.Sprint("-test.timeout=", allowing(2*time.Minute)), "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	var running sync.WaitGroup
	defer running.Wait()
	for i := first; i < end; i++ {
		cmd := exec.Command(command[0], command[1:]...)
		// NCCL lets two processes share a card if it takes them for different machines.
		cmd.Env = append(os.Environ(), rankVariable+"=1", fmt.Sprint("NCCL_HOSTID=rank", i), fmt.Sprint("RANK=", i), "LOCAL_RANK=0",
			fmt.Sprint("WORLD_SIZE=", size), fmt.Sprint("LOCAL_WORLD_SIZE=", size), fmt.Sprint("MASTER_PORT=", port-1), "NCCL_NET=Socket")
		running.Go(func() {
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("rank %d: %v\n%s", i, err, output)
			}
		})
	}
}

// die ends a rank without a word to the others. A fake one only falls silent, once its test returns.
func (r rank) die(t *testing.T) {
	if r.fake == nil && !t.Failed() {
		syscall.Exit(0)
	}
}

func TestARankThatNeverComesIsAnErrorOnTheGPU(t *testing.T) {
	for alone := range 2 {
		t.Run(fmt.Sprint("rank ", alone), func(t *testing.T) {
			if gpu(t); os.Getenv(rankVariable) == "" {
				launch(t, 2, alone, alone+1)
				return
			}
			_, err := cudaops.Join(context.Background(), cudaops.Timeout(3*time.Second))
			failsNaming(t, err, ops.ErrDevice, "meeting at 127.0.0.1")
		})
	}
}
