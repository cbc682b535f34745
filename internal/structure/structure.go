// Package structure spells values as bytes, field by field, so that values which hold slices and pointers can be compared
// and serve as keys.
package structure

import (
	"encoding/binary"
	"math"
	"reflect"
	"sync"
)

// Append adds v to a key. Two values add the same bytes only if they are of one type and hold the same data. It follows
// pointers, which must form no cycle, and passes over fields with the tag `structure:"-"`. It takes no maps, channels or
// functions.
func Append(key []byte, v any) []byte { return appendTyped(key, reflect.ValueOf(v)) }

func appendTyped(key []byte, v reflect.Value) []byte {
	if !v.IsValid() {
		return append(key, 0)
	}
	return appendValue(appendString(key, v.Type().String()), v)
}

func appendString(key []byte, s string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s))), s...)
}

func appendBool(key []byte, b bool) []byte {
	if b {
		return append(key, 1)
	}
	return append(key, 0)
}

func appendValue(key []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Bool:
		return appendBool(key, v.Bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return binary.AppendVarint(key, v.Int())
	case reflect.Float32, reflect.Float64:
		return binary.AppendUvarint(key, math.Float64bits(v.Float()))
	case reflect.String:
		return appendString(key, v.String())
	case reflect.Interface:
		return appendTyped(key, v.Elem())
	case reflect.Pointer:
		if key = appendBool(key, v.IsNil()); v.IsNil() {
			return key
		}
		return appendValue(key, v.Elem())
	case reflect.Slice, reflect.Array:
		key = binary.AppendUvarint(key, uint64(v.Len()))
		for i := range v.Len() {
			key = appendValue(key, v.Index(i))
		}
		return key
	case reflect.Struct:
		for _, i := range fieldsOf(v.Type()) {
			key = appendValue(key, v.Field(i))
		}
		return key
	default:
		return binary.AppendUvarint(key, v.Uint())
	}
}

var fields sync.Map // reflect.Type to []int

// fieldsOf returns the indices of the fields that count.
func fieldsOf(t reflect.Type) (indices []int) {
	if known, ok := fields.Load(t); ok {
		return known.([]int)
	}
	for i := range t.NumField() {
		if t.Field(i).Tag.Get("structure") != "-" {
			indices = append(indices, i)
		}
	}
	fields.Store(t, indices)
	return indices
}
