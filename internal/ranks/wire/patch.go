package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"math"
	"reflect"
	"unsafe"
)

// A patch restores what gob loses. gob leaves out a struct's fields that equal zero, so that a
// negative zero comes back positive and a pointer to zero comes back nil, and it decodes empty slices
// as nil. Applying a patch makes the pointers that lead to its place.
type patch struct {
	Index                      int    // of this element, or among the fields that travel
	Key                        []byte // or its encoded key
	NegativeReal, NegativeImag bool
	Empty                      bool // a slice is empty, not nil
	Inside                     []patch
}

// A patchFinder walks a value to make its patch. It also refuses one that contains itself, on which
// gob would overflow the stack.
type patchFinder struct {
	depth int
	open  map[reference]bool // what the walk is inside, once it is deep enough to suspect a cycle
}

type reference struct {
	to     unsafe.Pointer
	length int
	as     reflect.Type
}

const suspectDepth = 100

// value returns the patch for v, and whether it needs one.
func (s *patchFinder) value(v reflect.Value) (p patch, needed bool, err error) {
	kind := v.Kind()
	if isScalar(kind) {
		return p, false, nil
	}
	if t := traitsOf(v.Type()); t.opaque {
		return p, false, t.unsendable
	}
	s.depth++
	defer func() { s.depth-- }()
	if s.depth > suspectDepth && (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) {
		r := reference{to: v.UnsafePointer(), as: v.Type()}
		if kind == reflect.Slice {
			r.length = v.Len()
		}
		if s.open[r] {
			return p, false, errors.New("it contains itself")
		}
		if s.open == nil {
			s.open = map[reference]bool{}
		}
		s.open[r] = true
		defer delete(s.open, r)
	}
	switch kind {
	case reflect.Pointer, reflect.Interface:
		return s.value(v.Elem())
	case reflect.Struct:
		p.Inside, err = s.fields(v)
	case reflect.Map:
		p.Inside, err = s.entries(v)
	case reflect.Slice, reflect.Array:
		if kind == reflect.Slice && v.Len() == 0 {
			return patch{Empty: !v.IsNil()}, !v.IsNil(), nil
		}
		p.Inside, err = s.elements(v)
	}
	return p, p.Inside != nil, err
}

// isScalar includes the kind of what a nil pointer or interface leads to.
func isScalar(k reflect.Kind) bool { return k <= reflect.Complex128 || k == reflect.String }

func (s *patchFinder) fields(v reflect.Value) (patches []patch, err error) {
	for i, number := range traitsOf(v.Type()).fields {
		field := v.Field(number)
		p, needed, err := s.value(field)
		if err != nil {
			return nil, err
		}
		target := field
		for target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		switch {
		case target.CanFloat() && target.Float() == 0:
			p.NegativeReal = math.Signbit(target.Float())
		case target.CanComplex() && target.Complex() == 0:
			p.NegativeReal, p.NegativeImag = math.Signbit(real(target.Complex())), math.Signbit(imag(target.Complex()))
		}
		pointsToZero := field.Kind() == reflect.Pointer && target.IsValid() && target.IsZero()
		if needed || p.NegativeReal || p.NegativeImag || pointsToZero {
			p.Index = i
			patches = append(patches, p)
		}
	}
	return patches, nil
}

func (s *patchFinder) elements(v reflect.Value) (patches []patch, err error) {
	if isScalar(v.Type().Elem().Kind()) {
		return nil, nil
	}
	for i := range v.Len() {
		p, needed, err := s.value(v.Index(i))
		if err != nil {
			return nil, err
		}
		if needed {
			p.Index = i
			patches = append(patches, p)
		}
	}
	return patches, nil
}

func (s *patchFinder) entries(v reflect.Value) (patches []patch, err error) {
	if isScalar(v.Type().Key().Kind()) && isScalar(v.Type().Elem().Kind()) {
		return nil, nil
	}
	for entry := v.MapRange(); entry.Next(); {
		if _, _, err := s.value(entry.Key()); err != nil {
			return nil, err
		}
		p, needed, err := s.value(entry.Value())
		if err != nil {
			return nil, err
		}
		if needed {
			// In a slice, gob takes a nil interface and refuses a nil pointer without a panic.
			var key bytes.Buffer
			if err := gob.NewEncoder(&key).EncodeValue(reflect.Append(reflect.Zero(reflect.SliceOf(v.Type().Key())), entry.Key())); err != nil {
				return nil, err
			}
			p.Key = key.Bytes()
			patches = append(patches, p)
		}
	}
	return patches, nil
}

var errDamagedPatch = errors.New("it is damaged")

// apply patches v, which can be set.
func (p *patch) apply(v reflect.Value) error {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return p.apply(v.Elem())
	case kind == reflect.Interface && !v.IsNil():
		patched, err := p.applyToCopy(v.Elem())
		v.Set(patched)
		return err
	case kind == reflect.Slice && p.Empty:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case v.CanFloat():
		v.SetFloat(signedZero(p.NegativeReal))
	case v.CanComplex():
		v.SetComplex(complex(signedZero(p.NegativeReal), signedZero(p.NegativeImag)))
	}
	for i := range p.Inside {
		if err := p.Inside[i].applyWithin(v); err != nil {
			return err
		}
	}
	return nil
}

func (p *patch) applyWithin(parent reflect.Value) error {
	switch kind, fields := parent.Kind(), traitsOf(parent.Type()).fields; {
	case uint(p.Index) < uint(len(fields)):
		return p.apply(parent.Field(fields[p.Index]))
	case (kind == reflect.Slice || kind == reflect.Array) && uint(p.Index) < uint(parent.Len()):
		return p.apply(parent.Index(p.Index))
	case kind == reflect.Map:
		keys := reflect.New(reflect.SliceOf(parent.Type().Key()))
		if err := gob.NewDecoder(bytes.NewReader(p.Key)).DecodeValue(keys); err != nil || keys.Elem().Len() != 1 {
			return errDamagedPatch
		}
		key := keys.Elem().Index(0)
		value := parent.MapIndex(key)
		if !value.IsValid() { // a pointer or a NaN equals no copy of itself
			return nil
		}
		patched, err := p.applyToCopy(value)
		parent.SetMapIndex(key, patched)
		return err
	}
	return errDamagedPatch
}

func (p *patch) applyToCopy(v reflect.Value) (reflect.Value, error) {
	patched := reflect.New(v.Type()).Elem()
	patched.Set(v)
	return patched, p.apply(patched)
}

func signedZero(negative bool) float64 {
	if negative {
		return math.Copysign(0, -1)
	}
	return 0
}
