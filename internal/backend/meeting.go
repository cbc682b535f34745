package backend

import (
	"cmp"
	"hash/crc64"
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// Ranks that disagree on the sizes of an exchange would hang or read past their memory. So each exchange follows a meeting, which
// always has one size, and in which they say what they are about to do.

// The words of a meeting. It gives the greatest of each, so those that must agree come with their complements.
const (
	purposeWord, purposeComplement, sampleWord, sampleComplement, flagWord = 0, 1, 2, 3, 4

	meetingWords = 5
)

// The purposes other than a run, whose own is its model.
const (
	toEndRun int64 = iota + 1
	toAverageNumber
)

// Checksum is the same in all processes.
func Checksum(data []byte) int64 { return int64(crc64.Checksum(data, crc64.MakeTable(crc64.ECMA))) }

// meet returns the greatest flag, and whether all ranks have one sample.
func (w *World) meet(purpose, sample, flag int64) (greatest int64, agree bool, err error) {
	a, _ := array.New(array.Spec{Type: dtype.Int64, Shape: []int{meetingWords}}) // too small to be refused
	words := array.Elements[int64](&a)
	words[purposeWord], words[purposeComplement], words[sampleWord], words[sampleComplement], words[flagWord] = purpose, ^purpose, sample, ^sample, flag
	if err = w.exchange(Greatest, &Value{Host: a}); err == nil && words[purposeWord] != ^words[purposeComplement] {
		err = errs.New(errs.ErrArgument, "the ranks do not have one model: their weights differ in names, shapes or order, or one is at another point of its program")
	}
	return words[flagWord], words[sampleWord] == ^words[sampleComplement], err
}

// Shared is a stage that all ranks run at once.
type Shared struct {
	// Model tells apart stages that exchange different things.
	Model int64
	// Weights are to be the same on all ranks, and Fresh ones are set to rank 0's first.
	Weights []Weight
	Fresh   bool
	// Start queues the stage, and Finish reports any fault of its operands.
	Start, Finish func() error
}

// Weight is a value with its name.
type Weight struct {
	Name string
	Value
}

// Run returns when the stage is done. If it fails on one rank, it fails on all.
func (w *World) Run(s Shared) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.agree(s); err != nil {
		return err
	}
	if err := w.together(func() error { return cmp.Or(s.Start(), w.device.Wait()) }); err != nil {
		return err
	}
	fault, culprit := s.Finish(), int64(-1)
	if fault != nil {
		culprit = int64(w.Rank)
	}
	culprit, _, err := w.meet(toEndRun, 0, culprit)
	if culprit >= 0 && err == nil {
		err = errs.New(errs.ErrArgument, "the run has failed on rank %d", culprit)
	}
	return cmp.Or(fault, err)
}

// agree also compares the start of one weight, another in each run.
func (w *World) agree(s Shared) error {
	turn, fresh := s.Weights[w.runs%len(s.Weights)], int64(0)
	sample, err := w.sample(&turn.Value)
	if err != nil {
		return errs.In(turn.Name, err)
	}
	if s.Fresh {
		fresh = 1
	}
	fresh, agree, err := w.meet(s.Model, sample, fresh)
	if err == nil && !agree && fresh == 0 {
		return errs.New(errs.ErrArgument, "%s differs between the ranks: all must take the same steps, with the same solver and from the same checkpoint", turn.Name)
	}
	for i := 0; fresh > 0 && err == nil && i < len(s.Weights); i++ {
		err = errs.In(s.Weights[i].Name, w.exchange(OfRankZero, &s.Weights[i].Value))
	}
	if err == nil {
		w.runs++
	}
	return err
}

func (w *World) sample(v *Value) (int64, error) {
	data := make([]byte, min(v.Host.Bytes(), chunkBytes))
	if v.Resident == nil {
		packed, err := cpu.Pack(&v.Host)
		copy(data, packed.Data)
		return Checksum(data), err
	}
	err := w.device.Reach([]*Resident{v.Resident}, func(driver Driver, at []Address) error {
		return w.device.waitFor(driver.Download(data, at[0]))
	})
	return Checksum(data), err
}

// Average returns the mean of each rank's number.
func (w *World) Average(number float64) (float64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a, _ := array.From(number)
	_, _, err := w.meet(toAverageNumber, 0, 0)
	if err == nil {
		err = w.exchange(Mean, &Value{Host: a})
	}
	return math.Float64frombits(a.Bits()), err
}
