package dispatcher_test

import (
	"context"
	"errors"
	"runtime/pprof"
	"testing"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// cycle opens a dispatcher, runs it to success or failure, and closes it, 1,000 times.
func cycle(t *testing.T, ds []device.Device) {
	table := pool.PerDevice(
		func(l *pool.Lane) (device.Buffer[int], error) { return device.Alloc[int](l.Device(), 10) },
		func(_ *pool.Lane, b device.Buffer[int]) error { return b.Free() })
	modes := options{withLanes(2), dispatcher.Sync(), dispatcher.Pool(pool.Lanes(1), pool.LockThreads())}
	threads := pprof.Lookup("threadcreate").Count()
	running := goleak.IgnoreCurrent()
	for i := range 1000 {
		d, err := dispatcher.New(scheduler.RoundRobin(ds, 2), func(_ context.Context, b *batch, in span) (span, error) {
			scratch, err := pool.Scratch[int](b.Lane(), 10)
			err = errors.Join(err, device.Copy(b.Lane().Stream(), scratch, table.Get(b.Lane())))
			if i%2 == 1 && in.Lo == 4 {
				panic(errBoom)
			}
			return in, err
		}, modes[i%3], dispatcher.Pool(table))
		must(t, err)
		if err := d.Each(t.Context(), generator.Range(0, 10)); errors.Is(err, errBoom) != (i%2 == 1) || i%2 == 0 && err != nil {
			t.Fatalf("cycle %d: %v", i, err)
		}
		must(t, d.Close())
	}
	for _, d := range ds {
		if bytes, _ := bridge.Device(d).Usage(); bytes != 0 || len(bridge.Device(d).Streams()) != 0 {
			t.Errorf("%v still has %d bytes and %d streams", d, bytes, len(bridge.Device(d).Streams()))
		}
	}
	// The runtime keeps a few threads for reuse; a leak would leave one for each cycle.
	if grown := pprof.Lookup("threadcreate").Count() - threads; grown > 50 {
		t.Errorf("%d more threads", grown)
	}
	goleak.VerifyNone(t, running)
}

func TestNothingIsLeftAfterAThousandCycles(t *testing.T) { cycle(t, open(t, "cpu@2")) }
