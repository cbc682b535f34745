package private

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
		of = pointerToCopy(of).Elem()
	}
	return fields{of, err}
}

func pointerToCopy(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

func (f fields) sub(name string) fields { return fields{reflect.Indirect(f.get(name)), f.err} }

func (f fields) differs(name string) {
	if *f.err == nil {
		*f.err = otherVersion(f.of.Type(), "field "+name)
	}
}

// fieldOf returns a field that has no Index if the type lacks it.
func fieldOf(t reflect.Type, name string) reflect.StructField {
	if t.Kind() == reflect.Struct {
		if found, ok := t.FieldByName(name); ok {
			return found
		}
	}
	return reflect.StructField{Name: name}
}

func (f fields) get(name string) reflect.Value { return f.at(fieldOf(f.of.Type(), name)) }

func (f fields) at(which reflect.StructField) reflect.Value {
	if which.Index == nil {
		f.differs(which.Name)
		return reflect.ValueOf(new(struct{})).Elem()
	}
	return reflect.NewAt(which.Type, unsafe.Pointer(f.of.FieldByIndex(which.Index).UnsafeAddr())).Elem()
}

// read copies a field to a value of the same kind, or points to it.
func (f fields) read(which reflect.StructField, to reflect.Value) {
	switch v := f.at(which); {
	case to.Type() == v.Type():
		to.Set(v)
	case to.Kind() == reflect.Pointer && to.Type().Elem() == v.Type():
		to.Set(v.Addr())
	case v.Kind() == to.Kind() && v.CanConvert(to.Type()):
		to.Set(v.Convert(to.Type()))
	default:
		f.differs(which.Name)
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
