// Package wire encodes the values that travel between ranks, with enough of their type that a
// receiver who expects another gets an error.
package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"
)

// An encoded value is a header and a body. The header is valueMagic, a byte for the body's form
// (formGob, or the reflect.Kind of a plain slice's elements), and a byte of flags. A gob body
// is the type's fingerprint, the value, and a patch if it needs one.
const (
	valueMagic  = "\xfa\xf0\x1d"
	headerBytes = len(valueMagic) + 2
	formGob     = reflect.Invalid

	flagPacked = 1 // the body is run-length compressed
	flagEmpty  = 2 // a plain slice is empty, not nil
)

// A box lets gob carry what it refuses at the top level, such as nil pointers and interfaces.
type box[T any] struct{ Value T }

var registerCommonTypes = sync.OnceFunc(func() {
	for _, register := range []func(){
		registerNested[bool], registerNested[string], registerNested[any],
		registerNested[int], registerNested[int8], registerNested[int16], registerNested[int32], registerNested[int64],
		registerNested[uint], registerNested[uint8], registerNested[uint16], registerNested[uint32], registerNested[uint64],
		registerNested[float32], registerNested[float64], registerNested[complex64], registerNested[complex128],
	} {
		register()
	}
	gob.Register(time.Time{})
	gob.Register(time.Duration(0))
})

func registerNested[T any]() {
	for _, value := range []any{[]T{}, [][]T{}, [][][]T{}, map[string]T{}, map[string][]T{}, []map[string]T{}} {
		gob.Register(value)
	}
}

// plainForm recognises slices of built-in numbers, which are copied whole: that is faster than gob,
// and lets compression see runs of equal elements.
func plainForm[T any]() (form reflect.Kind, width int) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Slice && t.PkgPath() == "" {
		if e := t.Elem(); e.PkgPath() == "" && e.Kind() >= reflect.Bool && e.Kind() <= reflect.Complex128 {
			return e.Kind(), int(e.Size())
		}
	}
	return formGob, 1
}

func sliceMemory(slice reflect.Value, width int) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*width)
}

// Encode encodes a value, run-length compressed if compress is set and that makes it smaller.
func Encode[T any](value T, compress bool) ([]byte, error) {
	form, width := plainForm[T]()
	header := append([]byte(valueMagic), byte(form), 0)
	out := bytes.NewBuffer(header[:headerBytes:headerBytes])
	if form != formGob {
		slice := reflect.ValueOf(value)
		if slice.Len() == 0 && !slice.IsNil() {
			header[headerBytes-1] = flagEmpty
			return header, nil
		}
		out.Write(sliceMemory(slice, width))
	} else if err := encodeGob(out, &box[T]{value}); err != nil {
		return nil, fmt.Errorf("cannot encode %v: %w", reflect.TypeFor[T](), err)
	}
	if compress {
		header[headerBytes-1] = flagPacked
		if packed, smaller := packRuns(header, out.Bytes()[headerBytes:], width); smaller {
			return packed, nil
		}
	}
	return out.Bytes(), nil
}

func encodeGob[T any](out *bytes.Buffer, b *box[T]) error {
	registerCommonTypes()
	p, needed, err := new(patchFinder).value(reflect.ValueOf(b).Elem())
	if err != nil {
		return err
	}
	out.WriteString(traitsOf(reflect.TypeFor[T]()).fingerprint)
	encoder := gob.NewEncoder(out)
	if err := encoder.Encode(b); err != nil || !needed {
		return err
	}
	return encoder.Encode(p)
}

func decodeGob[T any](b *box[T], body []byte) error {
	body, sameType := bytes.CutPrefix(body, []byte(traitsOf(reflect.TypeFor[T]()).fingerprint))
	if !sameType {
		return errAnotherType
	}
	registerCommonTypes()
	in := bytes.NewReader(body)
	decoder := gob.NewDecoder(in)
	if err := decoder.Decode(b); err != nil || in.Len() == 0 {
		return err
	}
	var p patch
	if err := decoder.Decode(&p); err != nil {
		return err
	}
	return p.apply(reflect.ValueOf(b).Elem())
}

var errAnotherType = errors.New("it was sent as another type")

// Decode returns a value that shares no memory with data. T has the structure of the type that was
// encoded: the names of types, and pointers, may differ.
func Decode[T any](data []byte) (T, error) {
	var b box[T]
	if err := decodeInto(&b, data); err != nil {
		return *new(T), fmt.Errorf("cannot decode it as %v: %w", reflect.TypeFor[T](), err)
	}
	return b.Value, nil
}

func decodeInto[T any](b *box[T], data []byte) (err error) {
	if len(data) < headerBytes || !bytes.HasPrefix(data, []byte(valueMagic)) {
		return errors.New("it was not sent as a value")
	}
	form, width := plainForm[T]()
	sent, flags, body := reflect.Kind(data[headerBytes-2]), data[headerBytes-1], data[headerBytes:]
	switch {
	case sent != form && sent == formGob:
		return errAnotherType
	case sent != form:
		return fmt.Errorf("it was sent as []%v", sent)
	case flags == flagPacked:
		if body, err = unpackRuns(body, width); err != nil {
			return err
		}
	}
	if form == formGob {
		return decodeGob(b, body)
	}
	if len(body)%width != 0 {
		return errors.New("it ends inside an element")
	}
	slice := reflect.ValueOf(&b.Value).Elem()
	if flags == flagEmpty {
		slice.Set(reflect.MakeSlice(slice.Type(), 0, 0))
	}
	slice.Grow(len(body) / width)
	slice.SetLen(len(body) / width)
	copy(sliceMemory(slice, width), body)
	return nil
}
