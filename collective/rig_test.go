package collective

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, target error, mention string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v; want %v, mentioning %q", err, target, mention)
	}
}

func open(t testing.TB, spec string) []device.Device {
	t.Helper()
	if strings.Contains(spec, "cuda") {
		return gputest.Devices(t, spec)
	}
	ds, err := device.Open(spec)
	must(t, err)
	t.Cleanup(func() { must(t, device.CloseAll(ds)) })
	return ds
}

func withoutNCCL(t *testing.T) { t.Setenv("FANFOLD_LIBNCCL", filepath.Join(t.TempDir(), "absent.so")) }

func lower(t *testing.T, size *int, to int) {
	old := *size
	*size = to
	t.Cleanup(func() { *size = old })
}

// A rig is a group with a stream of the user's on each member.
type rig struct {
	testing.TB
	*Group
	streams []*device.Stream
}

func newRig(t testing.TB, ds []device.Device, opts ...Option) *rig {
	t.Helper()
	g, err := NewGroup(ds, opts...)
	must(t, err)
	r := &rig{TB: t, Group: g}
	t.Cleanup(func() { must(t, g.Close()) })
	for _, d := range ds {
		s, err := d.NewStream()
		must(t, err)
		r.streams = append(r.streams, s)
	}
	return r
}

func slice[T any](t testing.TB, b device.Buffer[T], lo, hi int) device.Buffer[T] {
	t.Helper()
	part, err := b.Slice(lo, hi)
	must(t, err)
	return part
}

// put leaves its upload queued, so a collective must order itself behind it.
func put[T any](r *rig, rank int, values []T) device.Buffer[T] {
	r.Helper()
	b, err := device.Alloc[T](r.streams[rank].Device(), len(values))
	must(r, err)
	must(r, device.Upload(r.streams[rank], b, values))
	return b
}

// putAll gives member i n copies of i+1.
func putAll[T Number](r *rig, n int) []device.Buffer[T] {
	bs := make([]device.Buffer[T], r.Size())
	for i := range bs {
		bs[i] = put(r, i, slices.Repeat([]T{fromFloat[T](float64(i + 1))}, n))
	}
	return bs
}

func get[T any](r *rig, b device.Buffer[T]) []T {
	r.Helper()
	s := r.streams[slices.Index(r.Devices(), b.Device())]
	values := make([]T, b.Len())
	must(r, errors.Join(device.Download(s, values, b), s.Sync(r.Context())))
	return values
}
