package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// loader finds all that a model needs before it changes any of it.
type loader struct {
	*archive
	*model
	// inFile has the names that each variable may have there.
	inFile map[string][]string
	faults []error
	// hinted means that a fault has pointed to Rename.
	hinted bool
}

func load(path string, weights G.Nodes, opts []Option) (map[string]string, error) {
	s, err := parse(settings{loads: true, rename: func(name string) string { return name }}, opts)
	if err != nil {
		return nil, err
	}
	l := new(loader)
	if l.model, err = modelOf(weights, s.except); err != nil {
		return nil, err
	}
	if l.archive, err = open(path); err != nil {
		return nil, err
	}
	defer l.close()
	l.rename(s.rename)
	sources, resume := make([]*stored, len(l.parts)), func() error { return nil }
	for i, p := range l.parts {
		sources[i] = l.sourceOf(p)
	}
	if s.solver != nil {
		resume = l.readProgress(s.solver, s.kind)
	}
	if err := errors.Join(l.faults...); err != nil {
		return nil, errs.In(path+" does not fit the model", err)
	}
	if err := l.fill(sources); err != nil {
		return nil, errs.In("the model has only a part of "+path, err)
	}
	return withoutOurs(l.metadata), resume()
}

func (l *loader) fault(name string, err error) {
	if err != nil {
		l.faults = append(l.faults, named(name, err))
	}
}

// rename also takes the other names of tied weights from the metadata.
func (l *loader) rename(f func(string) string) {
	l.inFile = make(map[string][]string, len(l.tensors))
	names := slices.Collect(maps.Keys(l.tensors))
	for other, name := range l.metadata {
		if l.tensors[other] == nil && l.tensors[name] != nil {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	for _, name := range slices.DeleteFunc(names, isOurs) {
		ours := f(name)
		l.inFile[ours] = append(l.inFile[ours], name)
	}
}

// sourceOf takes any of a part's names. If the file has several, they must agree.
func (l *loader) sourceOf(p *part) (source *stored) {
	l.fault(p.names[0], p.checkWritable())
	for _, name := range p.names {
		for _, theirs := range l.inFile[name] {
			s := cmp.Or(l.tensors[theirs], l.tensors[l.metadata[theirs]])
			err := s.fits(p.spec)
			if err == nil && source != nil {
				err = agree(source, s)
			}
			if source = s; err != nil {
				l.fault(name, err)
				return nil
			}
		}
	}
	if source == nil {
		l.fault(p.names[0], errs.New(errs.ErrArgument, "it is missing%s", l.hint(p.names[0])))
	}
	return source
}

func (p *part) checkWritable() error {
	if p.value == nil {
		return nil
	}
	v, err := value.Where(p.value, p.spec)
	switch {
	case err != nil:
		return err
	case v.Resident != nil:
		return v.Resident.Check()
	}
	return v.Host.Writable()
}

func agree(a, b *stored) error {
	equal, err := a.equals(b)
	if err == nil && !equal {
		return errs.New(errs.ErrArgument, "the model has one tensor for %q and %q, which differ in the file", a.name, b.name)
	}
	return err
}

// hint looks for a name that differs by a prefix, for the first that is missing.
func (l *loader) hint(missing string) string {
	if l.hinted {
		return ""
	}
	l.hinted = true
	for _, name := range slices.Sorted(maps.Keys(l.inFile)) {
		if strings.HasSuffix(name, "."+missing) || strings.HasSuffix(missing, "."+name) {
			return fmt.Sprintf(", but there is %q: see checkpoint.Rename", name)
		}
	}
	return ""
}

func (l *loader) fill(sources []*stored) error {
	var s scratch
	for i, p := range l.parts {
		if err := p.fill(sources[i], &s); err != nil {
			return named(p.names[0], err)
		}
	}
	return nil
}

func (p *part) fill(source *stored, s *scratch) error {
	if p.value == nil {
		a, err := source.read(p.spec)
		for i := 0; err == nil && i < len(p.unbound); i++ {
			private.Bind(p.unbound[i], private.Value(&a, 0))
		}
		return err
	}
	to, err := value.Where(p.value, p.spec)
	if err != nil {
		return err
	}
	if isPlain(&to) {
		return cmp.Or(source.readInto(&to.Host), backend.Refresh(&to.Host))
	}
	packed, err := s.value(p.spec)
	if err == nil {
		err = source.readInto(&packed.Host)
	}
	if err != nil {
		return err
	}
	return to.Set(&packed)
}
