// Package wire encodes the values that travel between ranks, so that they describe themselves.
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
// (formGob, or the reflect.Kind of a plain slice's elements), and a byte that is 1 if the body is
// run-length compressed.
const (
	valueMagic  = "\xfa\xf0\x1d"
	headerBytes = len(valueMagic) + 2
	formGob     = reflect.Invalid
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
		out.Write(sliceMemory(reflect.ValueOf(value), width))
	} else {
		registerCommonTypes()
		if err := gob.NewEncoder(out).Encode(&box[T]{value}); err != nil {
			return nil, fmt.Errorf("cannot encode %v: %w", reflect.TypeFor[T](), err)
		}
	}
	if compress {
		header[headerBytes-1] = 1
		if packed, smaller := packRuns(header, out.Bytes()[headerBytes:], width); smaller {
			return packed, nil
		}
	}
	return out.Bytes(), nil
}

// Decode returns a value that shares no memory with data.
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
	sent, packed, body := reflect.Kind(data[headerBytes-2]), data[headerBytes-1] == 1, data[headerBytes:]
	switch {
	case sent != form && sent == formGob:
		return errors.New("it was sent as another type")
	case sent != form:
		return fmt.Errorf("it was sent as []%v", sent)
	case packed:
		if body, err = unpackRuns(body, width); err != nil {
			return err
		}
	}
	if form == formGob {
		registerCommonTypes()
		return gob.NewDecoder(bytes.NewReader(body)).Decode(b)
	}
	if len(body)%width != 0 {
		return errors.New("it ends inside an element")
	}
	slice := reflect.ValueOf(&b.Value).Elem()
	slice.Grow(len(body) / width)
	slice.SetLen(len(body) / width)
	copy(sliceMemory(slice, width), body)
	return nil
}
