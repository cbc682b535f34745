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

// fieldsOf takes a pointer to a struct, or a struct, of which it then reaches a copy.
func fieldsOf(v any, err *error) fields {
	of := reflect.Indirect(reflect.ValueOf(v))
	if !of.CanAddr() {
		original := of
		of = reflect.New(of.Type()).Elem()
		of.Set(original)
	}
	return fields{of, err}
}

func (f fields) differs(name string) {
	if *f.err == nil {
		*f.err = otherVersion(f.of.Type(), "field "+name)
	}
}

func (f fields) get(name string) reflect.Value {
	if f.of.Kind() == reflect.Struct {
		if v := f.of.FieldByName(name); v.IsValid() {
			return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
		}
	}
	f.differs(name)
	return reflect.ValueOf(new(struct{})).Elem()
}

// read copies a field to a value of the same kind, or points to it.
func (f fields) read(name string, to reflect.Value) {
	if v := f.get(name); to.Type() == v.Addr().Type() {
		to.Set(v.Addr())
	} else if v.Kind() == to.Kind() && v.CanConvert(to.Type()) {
		to.Set(v.Convert(to.Type()))
	} else {
		f.differs(name)
	}
}

// field returns a pointer to a field of type T, or to a spare T if there is no such field.
func field[T any](f fields, name string) *T {
	p, ok := f.get(name).Addr().Interface().(*T)
	if !ok {
		f.differs(name)
		return new(T)
	}
	return p
}
