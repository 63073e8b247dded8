package tally_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/tallytest"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// units is the plane that holds small whole numbers.
const units = -exact.LowestBit / exact.DigitBits

var (
	roomy    = tally.Config{DigitBytes: 1 << 30}
	retrying = []dispatcher.Option{dispatcher.Retry(1, 0), dispatcher.RetireAfter(100)}
)

type work = func(ctx context.Context, l *pool.Lane, item int) error

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func open(t *testing.T, spec string) []device.Device {
	if strings.Contains(spec, "cuda") {
		return gputest.Devices(t, spec)
	}
	ds, err := device.Open(spec)
	must(t, err)
	t.Cleanup(func() { must(t, device.CloseAll(ds)) })
	return ds
}

func newSum[T float32 | float64](t *testing.T, n int, config tally.Config) *tally.Tally {
	return newTally(t, "sum", elem.TypeOf[T](), n, config)
}

func newTally(t *testing.T, kind string, dtype elem.Type, n int, config tally.Config) *tally.Tally {
	layout, err := tally.Lower(kind, dtype, n)
	must(t, err)
	sum := tally.New(layout, config)
	t.Cleanup(func() { must(t, sum.Close()) })
	return sum
}

func run(t *testing.T, ds []device.Device, lanes, items int, w work, opts ...dispatcher.Option) error {
	d, err := dispatcher.New(scheduler.RoundRobin(ds, 1), func(ctx context.Context, b *dispatcher.Batch, s generator.Span) (int, error) {
		return 0, w(ctx, b.Lane(), s.Lo)
	}, append([]dispatcher.Option{dispatcher.Pool(pool.Lanes(lanes))}, opts...)...)
	must(t, err)
	return errors.Join(d.Each(t.Context(), generator.Range(0, items)), d.Close())
}

// adding has item i add terms[i] to a tally of one bin.
func adding(sum *tally.Tally, terms ...float64) work {
	return func(ctx context.Context, l *pool.Lane, i int) error { return tallytest.Add(ctx, sum, l, terms[i:i+1]) }
}

func wantResult[T float32 | float64](t *testing.T, sum *tally.Tally, inexact bool, want ...T) {
	t.Helper()
	got := make([]T, len(want))
	must(t, sum.Finish(t.Context(), elem.Bytes(got)))
	if !bytes.Equal(elem.Bytes(got), elem.Bytes(want)) || sum.Inexact() != inexact {
		t.Fatalf("%T:\n got %x, inexact %v\nwant %x, inexact %v", got, got, sum.Inexact(), want, inexact)
	}
}

func TestSumsAreExact(t *testing.T) {
	ds, random := open(t, "cpu@2"), rand.New(rand.NewPCG(1, 0))
	for range 10 {
		for _, perDevice := range []bool{false, true} {
			exactSums[float32](t, ds, random, 24, perDevice)
			exactSums[float64](t, ds, random, 24, perDevice)
		}
	}
}

func TestGPUSumsAreExact(t *testing.T) {
	for i, spec := range []string{"cuda:0", "cpu,cuda:0@2", "cuda:0,cuda:1"} {
		t.Run(spec, func(t *testing.T) {
			ds, random := open(t, spec), rand.New(rand.NewPCG(2, uint64(i)))
			exactSums[float32](t, ds, random, 6, i == 1)
			exactSums[float64](t, ds, random, 6, i == 2)
		})
	}
}

// Two runs add up, the second with retries whose failed attempts have already contributed.
func exactSums[T float32 | float64](t *testing.T, ds []device.Device, random *rand.Rand, items int, perDevice bool) {
	sum := newSum[T](t, tallytest.Bins, tally.Config{PerDevice: perDevice, DigitBytes: roomy.DigitBytes})
	for range 2 {
		rows := tallytest.Terms[T](random, 2*items)
		must(t, run(t, ds, 1+random.IntN(3), items, func(ctx context.Context, l *pool.Lane, i int) error {
			return tallytest.Add(ctx, sum, l, rows[i])
		}))
		attempts := make([]atomic.Int32, items)
		must(t, run(t, ds, 1+random.IntN(3), items, func(ctx context.Context, l *pool.Lane, i int) error {
			err := tallytest.Add(ctx, sum, l, rows[items+i])
			if err == nil && i%3 == 0 && attempts[i].Add(1) == 1 {
				return dispatcher.Recoverable(errors.New("flaky"))
			}
			return err
		}, retrying...))
		wantResult(t, sum, false, tallytest.Sums(rows)...)
	}
}

// A kernel can only keep digits bounded if it sees their total.
func TestAnAttemptStartsFromTheLanesDigits(t *testing.T) {
	sum := newSum[float64](t, 1, roomy)
	must(t, run(t, open(t, "cpu"), 1, 5, func(_ context.Context, l *pool.Lane, i int) error {
		b, _, err := sum.Digits(poolbridge.Lane(l), units)
		host, hostErr := b.Host()
		if err := errors.Join(err, hostErr); err != nil {
			return err
		}
		digits := elem.View[int64](host)
		if digits[0] != int64(i) {
			t.Errorf("batch %d found %d", i, digits[0])
		}
		digits[0]++
		return nil
	}, retrying...))
	wantResult(t, sum, false, math.Ldexp(5, units*exact.DigitBits+exact.LowestBit))
}

// Any two of the three make a tie, or round to one.
func TestDigitsRestAndPartialAreRoundedOnce(t *testing.T) {
	sum := newSum[float32](t, 1, roomy)
	must(t, run(t, open(t, "cpu"), 1, 1, func(ctx context.Context, l *pool.Lane, _ int) error {
		rest, restErr := sum.Rest(poolbridge.Lane(l))
		partial, err := sum.Partial(poolbridge.Lane(l))
		return errors.Join(err, restErr, tallytest.Add(ctx, sum, l, []float32{0x1p-24}),
			tallytest.AddTo(ctx, l, rest, []float64{0x1p-200}), tallytest.AddTo(ctx, l, partial, []float32{1}))
	}))
	wantResult[float32](t, sum, false, 1+0x1p-23)
}

func TestTheLimitRefusesPlanesUntilTheNextResult(t *testing.T) {
	ds, sum := open(t, "cpu"), newSum[float64](t, 1, tally.Config{DigitBytes: 3 * 8})
	must(t, run(t, ds, 1, 5, adding(sum, 1, 0x1p40, 0x1p80, 0x1p120, -0x1p80)))
	wantResult(t, sum, true, 0x1p120)
	must(t, run(t, ds, 1, 5, adding(sum, 0x1p120, 0x1p200, 0x1p400, -0x1p200, -0x1p400)))
	wantResult(t, sum, false, 0x1p120)
	if inUse, _ := bridge.Device(ds[0]).Usage(); inUse != 4*8 {
		t.Errorf("%d bytes are in use, want three digit planes and the rest", inUse)
	}
	ample := newSum[float64](t, 1, roomy)
	must(t, run(t, ds, 1, 2, adding(ample, 1, 0x1p200)))
	must(t, ample.Reset())
	if want := uint64(0b10_0001) << units; sum.Requested() != 0 || ample.Requested() != want {
		t.Errorf("the next results start from planes %b and %b, want none and %b", sum.Requested(), ample.Requested(), want)
	}

	cramped := newSum[float64](t, 1, tally.Config{DigitBytes: 3*8 - 1})
	must(t, run(t, ds, 2, 2, adding(cramped, 1, 2)))
	wantResult(t, cramped, true, 3.0)
}

func TestAFullDeviceKeepsRoomForTheRest(t *testing.T) {
	ds, sum := []device.Device{devicetest.Limited(open(t, "cpu")[0], 2*8)}, newSum[float64](t, 1, roomy)
	must(t, run(t, ds, 1, 3, adding(sum, 1, 0x1p40, 0x1p41)))
	wantResult(t, sum, true, 1+3*0x1p40)
	must(t, run(t, ds, 1, 1, adding(sum, 0x1p40)))
	wantResult(t, sum, false, 0x1p40)
}

func TestPlanesTogetherLeaveHalfOfTheDeviceFree(t *testing.T) {
	const lanes, limit = 4, 20 * 8
	ds, sum := []device.Device{devicetest.Limited(open(t, "cpu")[0], limit)}, newSum[float64](t, 1, roomy)
	must(t, run(t, ds, lanes, 3, adding(sum, 1, 0x1p40, 0x1p80)))
	if inUse, _ := bridge.Device(ds[0]).Usage(); inUse > limit/2 {
		t.Errorf("%d of %d bytes are in use", inUse, limit)
	}
	wantResult(t, sum, false, 0x1p80+0x1p40)
}

func TestClaimTiesTheTallyToARunAndAllocatesNothing(t *testing.T) {
	ds, sum := open(t, "cpu"), newSum[float32](t, 1, roomy)
	serve := func(_ context.Context, l *pool.Lane, _ int) error { return sum.Claim(poolbridge.Lane(l)) }
	failure := errors.New("bad item")
	wantError(t, run(t, ds, 1, 1, func(ctx context.Context, l *pool.Lane, i int) error {
		err := serve(ctx, l, i)
		if second := run(t, ds, 1, 1, serve); err != nil || !errors.Is(second, tally.ErrBusy) {
			t.Errorf("the first run got %v, and the second %v", err, second)
		}
		return failure
	}), failure)
	wantError(t, sum.Finish(t.Context(), make([]byte, 4)), tally.ErrIncomplete)
	wantError(t, run(t, ds, 1, 1, serve), tally.ErrIncomplete)
	must(t, sum.Reset())
	must(t, run(t, ds, 2, 4, serve))
	if _, peak := bridge.Device(ds[0]).Usage(); peak != 0 {
		t.Errorf("%d bytes were allocated", peak)
	}
	wantResult[float32](t, sum, false, 0)
	must(t, sum.Close())
	wantError(t, run(t, ds, 1, 1, serve), device.ErrClosed)
}

func TestOnlyFloatSumsHaveDigits(t *testing.T) {
	least := newTally(t, "min", elem.Float64, 1, roomy)
	sum := newSum[float64](t, 1, roomy)
	for _, ask := range []func(*lanes.Lane) error{
		func(l *lanes.Lane) error { _, _, err := least.Digits(l, 0); return err },
		func(l *lanes.Lane) error { _, err := least.Rest(l); return err },
		func(l *lanes.Lane) error { _, _, err := sum.Digits(l, exact.Planes); return err },
	} {
		wantError(t, run(t, open(t, "cpu"), 1, 1, func(_ context.Context, l *pool.Lane, _ int) error {
			return ask(poolbridge.Lane(l))
		}), device.ErrInvalid)
	}
}

func TestTheSteadyPathDoesNotAllocate(t *testing.T) {
	const batches = 2000
	ds := open(t, "cpu")
	for _, opts := range [][]dispatcher.Option{nil, retrying} {
		sum := newSum[float32](t, 1, tally.Config{DigitBytes: 3 * 8})
		all := func(_ context.Context, lane *pool.Lane, _ int) error {
			l := poolbridge.Lane(lane)
			_, err := sum.Rest(l)
			for p := range 4 { // the last is refused
				_, _, digitsErr := sum.Digits(l, p)
				err = errors.Join(err, digitsErr)
			}
			return errors.Join(err, sum.Claim(l))
		}
		if n := testing.AllocsPerRun(2, func() { must(t, run(t, ds, 1, batches, all, append(opts, dispatcher.Sync())...)) }); n > batches/10 {
			t.Errorf("%d options: %v allocations in %d batches", len(opts), n, batches)
		}
	}
}

func onEveryLane(t *testing.T, ds []device.Device, sum *tally.Tally, term float64) {
	p, err := pool.New(ds, pool.Lanes(2))
	must(t, err)
	must(t, errors.Join(p.Each(t.Context(), func(ctx context.Context, l *pool.Lane) error { return adding(sum, term)(ctx, l, 0) }), p.Close()))
}

func TestGPUFusesEachPlaneInOneLaunch(t *testing.T) {
	controls := gputest.Standin(t)
	ds, sum := open(t, "cpu,cuda:0@3"), newSum[float64](t, 1, roomy)
	onEveryLane(t, ds, sum, 1+0x1p40)
	before, launches := controls.Traffic().Downloaded, controls.Calls("cuLaunchKernel")
	wantResult(t, sum, false, 8+0x1p43)
	if bytes, launches := controls.Traffic().Downloaded-before, controls.Calls("cuLaunchKernel")-launches; bytes != 2*8 || launches != 2 {
		t.Errorf("Finish downloaded %d bytes after %d launches", bytes, launches)
	}
	must(t, sum.Close())
	if live := controls.Live(); live.Allocations != 0 {
		t.Errorf("after Close: %+v", live)
	}
}

func TestGPUFinishThatFailsHalfWayKeepsThePlanes(t *testing.T) {
	ds := open(t, "cpu,cuda:0@2")
	ds[1] = devicetest.Failing(ds[1], devicetest.Fault{Ops: devicetest.Launch, After: 1, Times: 1})
	sum := newSum[float64](t, 1, roomy)
	onEveryLane(t, ds, sum, 1+0x1p40)
	wantError(t, sum.Finish(t.Context(), make([]byte, 8)), devicetest.ErrInjected)
	onEveryLane(t, ds, sum, 1+0x1p40)
	wantResult(t, sum, false, 12+12*0x1p40)
}
