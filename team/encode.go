package team

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/ranks/wire"
)

// encode returns a copy of v that can go to another rank.
func encode[T any](v T) (data []byte, err error) {
	how := encodingOf[T]()
	switch {
	case how.unsendable != nil:
		return nil, how.unsendable
	case how.flat:
		return wire.Encode(elem.BytesOf(&v), false)
	}
	// A value that encodes itself may panic.
	if err := guard.Here(func() error { data, err = wire.Encode(v, false); return err }); err != nil {
		return nil, fmt.Errorf("the value %w: %w", ErrCannotTravel, err)
	}
	return data, nil
}

func decode[T any](data []byte) (v T, err error) {
	if encodingOf[T]().flat {
		data, err = wire.Decode[[]byte](data)
		copy(elem.BytesOf(&v), data)
	} else {
		v, err = wire.Decode[T](data)
	}
	if err != nil {
		return v, fmt.Errorf("the value %w: %w", ErrCannotTravel, err)
	}
	return v, nil
}

// An encoding is how the values of a type travel.
type encoding struct {
	// unsendable is set if encoding would silently drop a part of them.
	unsendable error
	// flat values hold no pointers and go as their bytes, which spares most arguments gob's set-up.
	flat bool
}

var encodings sync.Map // reflect.Type to encoding

func encodingOf[T any]() encoding {
	t := reflect.TypeFor[T]()
	if known, ok := encodings.Load(t); ok {
		return known.(encoding)
	}
	p := encoding{flat: dev.CheckElement[T]() == nil}
	if why := whyUnsendable(t, map[reflect.Type]bool{}); why != "" {
		p.unsendable = fmt.Errorf("type %v %w: %s", t, ErrCannotTravel, why)
	}
	encodings.Store(t, p)
	return p
}

// whyUnsendable returns "" for a type whose values arrive whole.
func whyUnsendable(t reflect.Type, seen map[reflect.Type]bool) string {
	if err := wire.CheckEmbedding(t); err != nil {
		return err.Error()
	}
	if seen[t] || wire.EncodesItself(t) {
		return ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return fmt.Sprintf("a %v means nothing there", t)
	case reflect.Map:
		if why := whyUnsendable(t.Key(), seen); why != "" {
			return why
		}
		return whyUnsendable(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return whyUnsendable(t.Elem(), seen)
	case reflect.Struct:
		if bridge.IsBuffer(t) {
			return "a buffer stays on its device; use Upload and Download"
		}
		for field := range t.Fields() {
			if field.Name == "_" {
				continue
			}
			if !field.IsExported() {
				return fmt.Sprintf("field %s of %v is not exported", field.Name, t)
			}
			if why := whyUnsendable(field.Type, seen); why != "" {
				return why
			}
		}
	}
	return ""
}
