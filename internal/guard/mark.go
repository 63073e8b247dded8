package guard

import (
	"context"
	"reflect"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"unsafe"
)

// A Marker recognises the goroutines that were started, directly or not, during the call that one
// goroutine is now making, and tells them from those of its earlier calls.
//
// A new goroutine inherits one thing from its creator: a pointer to its profiler labels. So each call
// gets a copy of those labels at an address of its own, its mark. Profiles show no difference. A
// goroutine that sets other labels loses its mark.
type Marker struct {
	call uintptr // the number of the call in progress, or of the next

	labels  []label // what the marks carry, with the signature beyond its length
	marks   []mark
	used    int
	created uint64 // the goroutines that the process had started before marks[0] was handed out
	sample  [1]metrics.Sample

	_ [64]byte // a Marker is written on every call, each from its own core
}

// A mark starts with the runtime's form of a set of labels, so that it can stand in for one.
type mark struct {
	labels []label
	marker *Marker
	call   uintptr
}

type label struct{ Key, Value string }

// signature follows the labels of a mark, where the profiler does not look.
var signature = label{Key: "fanfold mark"}

// maxMarks is how many marks are allocated at once, and so how many calls share that cost.
const maxMarks = 512

// The runtime keeps these two for packages outside it; see go.dev/issue/67401.

//go:linkname goroutineLabels runtime/pprof.runtime_getProfLabel
func goroutineLabels() unsafe.Pointer

//go:linkname setGoroutineLabels runtime/pprof.runtime_setProfLabel
func setGoroutineLabels(unsafe.Pointer)

// Mark marks the calling goroutine, and those that it starts, as part of the call in progress. It
// gives them the labels that Adopt last saw.
func (m *Marker) Mark() {
	if m.used == len(m.marks) {
		if !labelsAreAList {
			return
		}
		m.renew()
	}
	next := &m.marks[m.used]
	m.used++
	next.call = m.call
	setGoroutineLabels(unsafe.Pointer(next))
}

// Expire ends the call in progress. An atomic store would add a tenth to the cost of an empty batch,
// and a plain one will do: the word has one writer, and a goroutine that knows the call to have ended
// has synchronised with it.
//
//go:norace
func (m *Marker) Expire() { m.call++ }

// Adopt makes later marks carry the calling goroutine's labels, and must precede the first. Earlier
// marks keep theirs, since a profile may yet read them.
func (m *Marker) Adopt() {
	if now := currentLabels(); m.labels == nil || !slices.Equal(now, m.labels) {
		m.labels = append(slices.Clip(now), signature)[:len(now)]
		m.marks, m.used = nil, 0
	}
}

// renew provides unused marks. The last ones serve again if no goroutine can have inherited one.
func (m *Marker) renew() {
	m.used = 0
	if len(m.marks) >= maxMarks/2 { // smaller sets are outgrown anyway, and need no count
		before := m.created
		m.created = m.goroutinesCreated()
		if len(m.marks) == maxMarks && m.created == before && before != 0 {
			return
		}
	}
	m.marks = make([]mark, min(max(1, 2*len(m.marks)), maxMarks))
	for i := range m.marks {
		m.marks[i] = mark{labels: m.labels, marker: m}
	}
}

// Marked returns the Marker whose mark the calling goroutine has, or nil, and whether the call that
// gave it is still in progress.
func Marked() (_ *Marker, inProgress bool) {
	labels := currentLabels()
	if n := len(labels); n == cap(labels) || labels[:n+1][n] != signature {
		return nil, false
	}
	own := (*mark)(goroutineLabels())
	return own.marker, own.call == atomic.LoadUintptr(&own.marker.call)
}

func currentLabels() []label {
	if p := goroutineLabels(); p != nil && labelsAreAList {
		return *(*[]label)(p)
	}
	return nil
}

// goroutinesCreated is 0 if the runtime does not count them.
func (m *Marker) goroutinesCreated() uint64 {
	sample := m.sample[:]
	sample[0].Name = "/sched/goroutines-created:goroutines"
	metrics.Read(sample)
	if sample[0].Value.Kind() != metrics.KindUint64 {
		return 0
	}
	return sample[0].Value.Uint64()
}

// labelsAreAList is whether this Go keeps a set of labels as a []label. If not, nothing is marked.
var labelsAreAList = func() bool {
	ctx := &typeRecorder{Context: pprof.WithLabels(context.Background(), pprof.Labels("key", "value"))}
	pprof.Label(ctx, "key")
	if ctx.found == nil || ctx.found.Kind() != reflect.Pointer {
		return false
	}
	t := ctx.found.Elem()
	for t.Kind() == reflect.Struct && t.NumField() == 1 {
		t = t.Field(0).Type
	}
	return t.Kind() == reflect.Slice && t.Elem().ConvertibleTo(reflect.TypeFor[label]())
}()

// A typeRecorder notes the type of the last value that was looked up in it.
type typeRecorder struct {
	context.Context
	found reflect.Type
}

func (c *typeRecorder) Value(key any) any {
	value := c.Context.Value(key)
	c.found = reflect.TypeOf(value)
	return value
}
