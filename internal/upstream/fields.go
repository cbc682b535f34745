//go:build cuda

package upstream

import (
	"reflect"
	"unsafe"
)

// fields reaches the private fields of a struct by name. It remembers the first one that is not as expected.
type fields struct {
	of  reflect.Value
	err *error
}

func (f fields) get(name string) reflect.Value {
	if f.of.Kind() == reflect.Struct {
		if v := f.of.FieldByName(name); v.IsValid() {
			return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
		}
	}
	if *f.err == nil {
		*f.err = otherVersion(f.of.Type(), "field "+name)
	}
	return reflect.ValueOf(new(struct{})).Elem()
}

func (f fields) sub(name string) fields { return fields{reflect.Indirect(f.get(name)), f.err} }

// field returns a pointer to a field of type T, or to a spare T if there is no such field.
func field[T any](f fields, name string) *T {
	p, ok := f.get(name).Addr().Interface().(*T)
	if !ok {
		if p = new(T); *f.err == nil {
			*f.err = otherVersion(f.of.Type(), "field "+name)
		}
	}
	return p
}
