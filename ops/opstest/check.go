package opstest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/ops"
)

// check is one call of a check, in one mode.
type check struct {
	settings
	mode      mode
	instances []*instance
	// notes are for the test's log. Each has its own subject.
	notes, subjects []string
	// corrections are those of the notes that say where stock is wrong.
	corrections []error
}

// inEachMode runs a check in its first mode, and in the second if that makes a difference to the model.
func inEachMode(opts []Option, body func(*check) error) (notes []string, err error) {
	s, err := parse(opts)
	if err != nil {
		return nil, errs.In("opstest", err)
	}
	var subjects []string
	for _, m := range s.modes {
		c := &check{settings: s, mode: m, subjects: subjects}
		err = errors.Join(body(c), c.close())
		if err == nil && c.strict {
			err = errors.Join(c.corrections...)
		}
		notes, subjects = append(notes, c.notes...), c.subjects
		if !slices.ContainsFunc(c.instances, (*instance).hasModes) {
			break
		}
		if err = errs.In(fmt.Sprintf("in %s mode", m), err); err != nil {
			break
		}
	}
	return notes, errs.In("opstest", err)
}

func (c *check) close() (err error) {
	for _, in := range slices.Backward(c.instances) {
		err = errors.Join(err, in.close())
	}
	return err
}

// note keeps the first text on each subject, and reports whether this is it.
func (c *check) note(subject, text string) bool {
	if slices.Contains(c.subjects, subject) {
		return false
	}
	c.subjects, c.notes = append(c.subjects, subject), append(c.notes, "opstest: "+subject+": "+text)
	return true
}

// corrected notes a case of the manual's list.
func (c *check) corrected(name, text string) {
	subject := "a known correction of stock, " + name + " (" + manual + ")"
	if c.note(subject, text) {
		c.corrections = append(c.corrections, errors.New(subject+": "+text))
	}
}

const manual = "docs/builtins.md"

// where is how to run a model: on the check's GPU, if it has one.
func (c *check) where(name string, opts ...ops.Option) recipe {
	return recipe{name: name, options: append(slices.Clip(c.rewrite), opts...), gpu: c.gpu}
}

func (c *check) onGPU(model Model) error {
	cpu := c.where("the CPU")
	cpu.gpu = nil
	got, want, err := c.fuseBoth(model, c.where("the GPU"), cpu)
	if err != nil {
		return err
	}
	if vm.SettingsOf(want.graph).Device != nil {
		return errs.New(errs.ErrArgument, "ops.On would put both sides on the GPU: use opstest.On")
	}
	return c.train(comparison{check: c, got: got, want: want, yardstick: want})
}

// modeRounding is the relative error with which each math mode takes an operand.
var modeRounding = map[ops.MathMode]float64{ops.Exact: 0, ops.TF32: 0x1p-11, ops.BF16Math: 0x1p-8, ops.MixedBF16: 0x1p-8}

func (c *check) inMode(model Model, m ops.MathMode) error {
	got, want, err := c.fuseBoth(model, c.where("the math mode", ops.Precision(m)), c.where("float32", ops.Precision(ops.Exact)))
	if err != nil {
		return err
	}
	return c.train(comparison{check: c, got: got, want: want, yardstick: want, rounding: modeRounding[m]})
}

// fuseBoth builds one model in two ways.
func (c *check) fuseBoth(model Model, tested, reference recipe) (got, want *instance, err error) {
	if err = c.takes("Steps"); err == nil {
		got, err = c.fuse(model, tested)
	}
	if err == nil {
		want, err = c.fuse(model, reference)
	}
	if err != nil {
		return nil, nil, err
	}
	return got, want, got.sameGraph(want.built)
}
