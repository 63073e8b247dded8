package tally_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/internal/testenv/tallytest"
	"github.com/fanfold/fanfold/pool"
)

func TestLowerPicksAKindByNameAndType(t *testing.T) {
	for _, c := range []struct {
		kind  string
		dtype elem.Type
		exact bool
		err   error
	}{
		{"sum", elem.Float32, true, nil},
		{"sum", elem.BFloat16, false, nil},
		{"product", elem.Float64, false, nil},
		{"max", elem.Int64, false, nil},
		{"sum", elem.Bool, false, device.ErrInvalid},
		{"mean", elem.Float64, false, device.ErrInvalid},
	} {
		l, err := tally.Lower(c.kind, c.dtype, 3)
		if !errors.Is(err, c.err) || err == nil && (l.Exact != c.exact || l.Lowered(true) != c.exact || l.Lowered(false) || l.Op.String() != c.kind) {
			t.Errorf("the %s of %v: %+v, %v", c.kind, c.dtype, l, err)
		}
	}
}

func TestANewKindNeedsOnlyItsLayout(t *testing.T) { newKinds(t, open(t, "cpu@2")) }

func TestGPUNewKindNeedsOnlyItsLayout(t *testing.T) { newKinds(t, open(t, "cuda:0@2")) }

func newKinds(t *testing.T, ds []device.Device) {
	mean := newTally(t, "ratio", elem.Float64, 1, roomy)
	terms := []float64{0x1p100, 6, -0x1p100, 4}
	finishesAs(t, ds, mean, 2.5, func(ctx context.Context, l *pool.Lane, i int) error {
		return tallytest.Add(ctx, mean, l, []float64{terms[i], 1})
	})

	argmin := newTally(t, "low word", elem.Uint32, 1, roomy)
	values := []uint64{7, 3, 9, 3}
	finishesAs[int32](t, ds, argmin, 1, func(ctx context.Context, l *pool.Lane, i int) error {
		partial, err := argmin.Partial(poolbridge.Lane(l))
		if err != nil {
			return err
		}
		bins, least := bridge.Buffer[uint64](partial), []uint64{0}
		err = errors.Join(device.Download(l.Stream(), least, bins), l.Stream().Sync(ctx))
		return errors.Join(err, device.Fill(l.Stream(), bins, min(least[0], values[i]<<32|uint64(i))))
	})
}

// finishesAs runs four items to a result in each way: on the host, on a device, and in two drained halves.
func finishesAs[T int32 | float64](t *testing.T, ds []device.Device, r *tally.Tally, want T, w work) {
	got := make([]T, 3)
	must(t, run(t, ds, 2, 4, w, retrying...))
	must(t, r.Finish(t.Context(), elem.Bytes(got[:1])))

	dst, err := device.Alloc[T](ds[0], 1)
	s, streamErr := ds[0].NewStream()
	must(t, errors.Join(err, streamErr, run(t, ds, 2, 4, w)))
	must(t, errors.Join(r.FinishOn(t.Context(), bridge.Region(dst)), device.Download(s, got[1:2], dst), s.Sync(t.Context())))

	var totals tally.Totals
	for _, first := range []int{0, 2} {
		must(t, run(t, ds, 2, 2, func(ctx context.Context, l *pool.Lane, i int) error { return w(ctx, l, first+i) }))
		half, err := r.Drain(t.Context())
		must(t, err)
		r.Layout().Add(&totals, half)
	}
	copy(elem.Bytes(got[2:]), r.Layout().Result(totals))
	if !slices.Equal(got, []T{want, want, want}) {
		t.Errorf("got %v, want %v each way", got, want)
	}
}
