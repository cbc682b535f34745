package cuda

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/memo"
)

// cached is how much freed memory the pool keeps for the next allocation, until Memory is asked.
const cached = 1 << 30

// opened holds the cards that were opened. They stay so for as long as the process runs. A failure is not remembered.
var opened struct {
	sync.Mutex
	drivers map[int]*driver
}

// Card returns the card of the given index.
func Card(index int) (*backend.Card, error) {
	d, err := open(index)
	if err != nil {
		return nil, err
	}
	return d.card, nil
}

// Default returns the Device that a program gets where it names none. It is on card 0, and is never closed.
func Default() (*backend.Device, error) {
	d, err := open(0)
	if err != nil {
		return nil, err
	}
	return d.byDefault, nil
}

// Probe returns the name of card 0, or why the given major version of CUDA cannot run kernels on it.
func Probe(major int) (string, error) {
	d := new(driver)
	if err := d.loadDriver(); err != nil {
		return "", err
	}
	if !slices.Contains(d.majors, major) {
		return "", errs.New(errs.ErrDevice, "the NVIDIA driver is too old for CUDA %d.\n%s", major, driverAdvice)
	}
	if _, err := d.findCard(0); err != nil {
		return "", err
	}
	_, err := loadCompiler([]int{major}, d.capability)
	return d.name, errs.In(d.name, err)
}

func open(index int) (*driver, error) {
	opened.Lock()
	defer opened.Unlock()
	if d := opened.drivers[index]; d != nil {
		if lost := d.lost.Load(); lost != nil {
			return nil, *lost
		}
		return d, nil
	}
	d := &driver{functions: memo.New[string, *loadedKernel](mostKernels)}
	d.cudnn = sync.OnceValue(d.findCuDNN)
	if err := d.open(index); err != nil {
		return nil, err
	}
	if opened.drivers == nil {
		opened.drivers = map[int]*driver{}
	}
	d.card, opened.drivers[index] = backend.NewCard(d), d
	d.byDefault = d.card.Open()
	return d, nil
}

func (d *driver) open(index int) (err error) {
	if err = d.loadDriver(); err != nil {
		return err
	}
	device, err := d.findCard(index)
	if err != nil {
		return err
	}
	if d.compiler, err = loadCompiler(d.majors, d.capability); err != nil {
		return errs.In(d.name, err)
	}
	if err = d.actOlder(os.Getenv("GORGEMS_CAPABILITY")); err != nil {
		return err
	}
	for d.majors[0] > d.compiler.major { // a newer cuBLAS may not know the card either
		d.majors = d.majors[1:]
	}
	if err = cublasLibrary.find(d.majors); err != nil {
		return err
	}
	return d.start(device)
}

// actOlder makes the card run the kernels of an older one, with as little shared memory, so that those can be tested.
func (d *driver) actOlder(capability string) error {
	if capability == "" {
		return nil
	}
	older, known := map[string]struct{ capability, shared int }{"7.5": {75, 64 << 10}, "8.0": {80, 163 << 10}, "8.6": {86, 99 << 10}}[capability]
	if !known || older.capability > d.capability {
		return errs.New(errs.ErrArgument, "GORGEMS_CAPABILITY is %q, but must be 7.5, 8.0 or 8.6, and no more than the card's", capability)
	}
	d.capability, d.sharedBytes, d.compiler.target, d.compiler.toPTX = older.capability, min(d.sharedBytes, older.shared), older.capability, true
	return nil
}

const driverAdvice = "Install the NVIDIA driver: version 580 or later for CUDA 13, 525 or later for CUDA 12. " +
	"In a container, pass the GPU through"

func (d *driver) loadDriver() (err error) {
	if d.driverAPI, err = bind[driverAPI]("libcuda.so.1"); err != nil {
		return errs.New(errs.ErrDevice, "no usable NVIDIA driver found. Looked for libcuda.so.1 on the loader's path: %v.\n%s", err, driverAdvice)
	}
	var version int32
	if err := cmp.Or(d.do(d.Init, 0), d.do(d.DriverGetVersion, uintptr(unsafe.Pointer(&version)))); err != nil {
		return errs.New(errs.ErrDevice, "the NVIDIA driver sees no GPU (%v).\n"+
			"Check that its kernel module is loaded, and that CUDA_VISIBLE_DEVICES does not hide the card", err)
	}
	for major := min(int(version)/1000, 13); major >= 12; major-- {
		d.majors = append(d.majors, major)
	}
	if d.majors == nil {
		return errs.New(errs.ErrDevice, "the NVIDIA driver is too old for CUDA 12.\n%s", driverAdvice)
	}
	return nil
}

func (d *driver) findCard(index int) (device int32, err error) {
	var count, major, minor, shared int32
	if err := d.do(d.DeviceGetCount, uintptr(unsafe.Pointer(&count))); err != nil {
		return 0, err
	}
	if index < 0 || index >= int(count) {
		return 0, errs.New(errs.ErrDevice, "there is no GPU %d: the driver sees %d, numbered from 0. CUDA_VISIBLE_DEVICES may hide others", index, count)
	}
	var name [256]byte
	err = cmp.Or(d.do(d.DeviceGet, uintptr(unsafe.Pointer(&device)), uintptr(index)),
		d.do(d.DeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), uintptr(device)),
		d.do(d.DeviceGetAttribute, uintptr(unsafe.Pointer(&major)), attributeCapabilityMajor, uintptr(device)),
		d.do(d.DeviceGetAttribute, uintptr(unsafe.Pointer(&minor)), attributeCapabilityMinor, uintptr(device)),
		d.do(d.DeviceGetAttribute, uintptr(unsafe.Pointer(&shared)), attributeSharedBytes, uintptr(device)))
	d.name, d.capability, d.sharedBytes = goString(&name[0]), int(10*major+minor), int(shared)
	return device, err
}

// start uses the card's primary context, which other CUDA code in the process shares.
func (d *driver) start(device int32) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.do(d.DevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&d.context)), uintptr(device)); err != nil {
		return err
	}
	if err := cmp.Or(d.do(d.CtxSetCurrent, d.context), d.addStream()); err != nil {
		return err
	}
	d.stream = d.streams[0]
	var hasPools int32
	if err := cmp.Or(d.do(d.EventCreate, uintptr(unsafe.Pointer(&d.forked)), eventDisableTiming),
		d.do(d.StreamCreate, uintptr(unsafe.Pointer(&d.sideStream)), streamNonBlocking),
		d.do(d.EventCreate, uintptr(unsafe.Pointer(&d.uploaded)), eventDisableTiming),
		d.do(d.DeviceGetAttribute, uintptr(unsafe.Pointer(&hasPools)), attributeMemoryPools, uintptr(device))); err != nil || hasPools == 0 {
		return err
	}
	props, threshold := poolProps{allocType: allocationTypePinned, locationType: locationTypeDevice, locationID: device}, uint64(cached)
	if err := d.do(d.MemPoolCreate, uintptr(unsafe.Pointer(&d.pool)), uintptr(unsafe.Pointer(&props))); err != nil {
		return err
	}
	return d.do(d.MemPoolSetAttribute, d.pool, poolReleaseThreshold, uintptr(unsafe.Pointer(&threshold)))
}
