package team

import (
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

var (
	modulePrefix = strings.TrimSuffix(reflect.TypeFor[Team]().PkgPath(), "team")
	regionType   = reflect.TypeFor[dev.Region]()
	canHold      sync.Map // reflect.Type to the result of mayHoldBuffers
)

// mayHoldBuffers lets a search skip values, such as long slices of numbers, by their type alone.
func mayHoldBuffers(t reflect.Type) bool {
	may, known := canHold.Load(t)
	if !known {
		may = reachesBuffer(t, map[reflect.Type]bool{})
		canHold.Store(t, may)
	}
	return may.(bool)
}

func reachesBuffer(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reachesBuffer(t.Elem(), seen)
	case reflect.Struct:
		// Fanfold's other types, such as a Reducer, look after their own memory.
		if path := t.PkgPath(); strings.HasPrefix(path, modulePrefix) && !strings.HasSuffix(path, "_test") {
			return bridge.IsBuffer(t) || t == regionType
		}
		for field := range t.Fields() {
			if !opaque(field) && reachesBuffer(field.Type, seen) {
				return true
			}
		}
	}
	return false
}

// opaque keeps a search out of the insides of other libraries' types, such as a context or a
// sync.Map, which other goroutines may be changing.
func opaque(field reflect.StructField) bool {
	if field.IsExported() {
		return false
	}
	t := field.Type
	for t.Name() == "" && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map) {
		t = t.Elem()
	}
	return t.Kind() == reflect.Interface
}

// A search collects the allocations of the buffers in a value.
type search struct {
	found   []dev.Region
	visited map[visit]bool
}

type visit struct {
	at     unsafe.Pointer
	typ    reflect.Type
	length int
}

func buffersIn(held any) []dev.Region {
	if r, ok := held.(dev.Region); ok {
		return []dev.Region{r.Whole()}
	}
	var s search
	s.walk(reflect.ValueOf(held))
	return s.found
}

func (s *search) walk(v reflect.Value) {
	if !v.IsValid() || !mayHoldBuffers(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		s.walk(v.Elem())
	case reflect.Pointer:
		if s.firstVisit(v, 0) {
			s.walk(v.Elem())
		}
	case reflect.Map:
		if s.firstVisit(v, 0) {
			for _, element := range v.Seq2() {
				s.walk(element)
			}
		}
	case reflect.Slice, reflect.Array:
		if mayHoldBuffers(v.Type().Elem()) && (v.Kind() == reflect.Array || s.firstVisit(v, v.Len())) {
			for i := range v.Len() {
				s.walk(v.Index(i))
			}
		}
	case reflect.Struct:
		s.walkStruct(v)
	}
}

func (s *search) walkStruct(v reflect.Value) {
	if !v.CanAddr() { // unexported fields can be read only through their address
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	if region, ok := v.Addr().Interface().(*dev.Region); ok { // a field of a buffer, or of a type defined from one
		s.found = append(s.found, region.Whole())
		return
	}
	for field, value := range v.Fields() {
		if !opaque(field) {
			s.walk(reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem())
		}
	}
}

func (s *search) firstVisit(v reflect.Value, length int) bool {
	key := visit{v.UnsafePointer(), v.Type(), length}
	if s.visited[key] {
		return false
	}
	if s.visited == nil {
		s.visited = map[visit]bool{}
	}
	s.visited[key] = true
	return true
}
