package graph

import (
	"testing"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/fake"
	"github.com/gorgems/gorgems/ops"
)

// device is where a test runs. The zero value is the build's default: the CPU, or with -tags cuda the GPU.
type device struct {
	*cudaops.Device
	fake *fake.Driver
	// hostWeights keeps move from moving them.
	hostWeights bool
}

// on returns the option that puts a graph there.
func (d device) on() ops.Option {
	if d.Device == nil {
		return ops.Skip()
	}
	return ops.On(d.Device)
}

func (d device) move(t *testing.T, weights ...*G.Node) {
	t.Helper()
	if d.Device != nil && !d.hostWeights {
		ok(t, d.Move(weights...))
	}
}

func (d device) upload(host tensor.Tensor) *cudaops.Tensor { return get(d.Upload(host)) }

// fakeDevice returns a device with that many bytes. The test fails if it breaks a rule of the driver, or if Close leaks.
func fakeDevice(t *testing.T, capacity int) device {
	if G.CUDA {
		t.Skip("skipped: Gorgonia's CUDA build needs a real GPU")
	}
	driver := fake.New(capacity)
	t.Cleanup(func() { ok(t, driver.CheckEmpty()) })
	return device{Device: openCard(t, backend.NewCard(driver)), fake: driver}
}

func openCard(t *testing.T, card *backend.Card) *cudaops.Device {
	holder := card.Open().Hold()
	d := (*cudaops.Device)(unsafe.Pointer(&holder)) // which has no other field
	t.Cleanup(func() { ok(t, d.Close()) })
	return d
}

func gpu(t *testing.T) device {
	d, err := cudaops.Open(0)
	if err != nil {
		t.Skipf("skipped: it needs a GPU: %.80s", err)
	}
	t.Cleanup(func() { ok(t, d.Close()) })
	return device{Device: d}
}

// onDevices runs a test on the fake device and on the GPU.
func onDevices(t *testing.T, test func(*testing.T, device)) {
	t.Run("fake", func(t *testing.T) { test(t, fakeDevice(t, 1<<30)) })
	t.Run("GPU", func(t *testing.T) { test(t, gpu(t)) })
}

// everywhere runs it on the CPU too.
func everywhere(t *testing.T, test func(*testing.T, device)) {
	if !G.CUDA {
		t.Run("CPU", func(t *testing.T) { test(t, device{}) })
	}
	onDevices(t, test)
}

// whereverWeightsLive runs it on the devices a second time, with the weights left on the host.
func whereverWeightsLive(t *testing.T, test func(*testing.T, device)) {
	everywhere(t, test)
	t.Run("host weights", func(t *testing.T) {
		onDevices(t, func(t *testing.T, d device) {
			d.hostWeights = true
			test(t, d)
		})
	})
}
