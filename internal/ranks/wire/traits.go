package wire

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"
)

// traits are what encoding needs to know of a type.
type traits struct {
	// fingerprint stands for the type's structure. gob alone would round a float64 into a float32, and
	// drop the fields that the receiver's struct lacks.
	fingerprint string
	opaque      bool  // it encodes itself
	unsendable  error // why it cannot travel whole
	fields      []int // of a struct, those that travel
}

var knownTraits sync.Map // by reflect.Type

func traitsOf(t reflect.Type) *traits {
	if known, ok := knownTraits.Load(t); ok {
		return known.(*traits)
	}
	hash := fnv.New64a()
	describe(hash, t, map[reflect.Type]int{})
	found := &traits{fingerprint: string(hash.Sum(nil)), opaque: EncodesItself(t), unsendable: CheckEmbedding(t), fields: encodedFields(t)}
	knownTraits.Store(t, found)
	return found
}

// EncodesItself reports whether gob leaves the values of a type to their own methods.
func EncodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[gob.GobEncoder]()) || p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

// CheckEmbedding refuses a struct that inherits the encoding of an embedded field, such as a
// time.Time, because its other fields would be left behind.
func CheckEmbedding(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 || !EncodesItself(t) {
		return nil
	}
	for f := range t.Fields() {
		if f.Anonymous && (EncodesItself(f.Type) || f.Type.Kind() == reflect.Pointer && EncodesItself(f.Type.Elem())) {
			return fmt.Errorf("%v embeds %v, whose encoding would drop the other fields; give that field a name", t, f.Type)
		}
	}
	return nil
}

func encodedFields(t reflect.Type) (fields []int) {
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.IsExported() && f.Type.Kind() != reflect.Chan && f.Type.Kind() != reflect.Func {
			fields = append(fields, i)
		}
	}
	return fields
}

// describe writes a type's structure. open has the depth of each type that it lies within.
func describe(w io.Writer, t reflect.Type, open map[reflect.Type]int) {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		describe(w, t.Elem(), open)
		return
	}
	if depth, recursive := open[t]; recursive {
		fmt.Fprintf(w, "^%d", depth)
		return
	}
	if EncodesItself(t) {
		fmt.Fprint(w, t.Name())
		return
	}
	open[t] = len(open)
	defer delete(open, t)
	fmt.Fprintf(w, "%v(", t.Kind())
	switch t.Kind() {
	case reflect.Struct:
		for _, i := range encodedFields(t) {
			fmt.Fprintf(w, "%s:", t.Field(i).Name)
			describe(w, t.Field(i).Type, open)
		}
	case reflect.Map:
		describe(w, t.Key(), open)
		describe(w, t.Elem(), open)
	case reflect.Array:
		fmt.Fprint(w, t.Len())
		describe(w, t.Elem(), open)
	case reflect.Slice, reflect.Pointer:
		describe(w, t.Elem(), open)
	}
	fmt.Fprint(w, ")")
}
