package dispatcher_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// holdsScratch keeps 1 KiB for each item for a while, and all there is for the item huge.
func holdsScratch(while time.Duration, huge int) dispatcher.Func[span, span] {
	return func(_ context.Context, b *batch, in span) (span, error) {
		bytes := in.Len() << 10
		if in.Lo <= huge && huge < in.Hi {
			bytes = 1 << 30
		}
		_, err := pool.Scratch[byte](b.Lane(), bytes)
		if err == nil {
			time.Sleep(while)
		}
		return in, err
	}
}

// One lane's batch can take all the memory, which is no reason for another lane's items to fail,
// or for the device to be left with tiny batches.
func TestLanesComeToShareADevicesMemory(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, c := range []struct{ fits, batch, lanes int }{{256, 256, 2}, {256, 1024, 4}, {800, 1000, 8}, {2, 4, 4}} {
			small := devicetest.Limited(open(t, "cpu")[0], int64(c.fits)<<10)
			d := build(t, scheduler.Simple(small, c.batch), holdsScratch(time.Second, -1), mode, withLanes(c.lanes), dispatcher.Retry(0, 0))
			mustWork(t, d, 8*c.batch)
			got, err := d.Run(t.Context(), generator.Range(0, 8*c.batch))
			must(t, err)
			if share := c.fits / c.lanes; got[0].Len() < share/4 {
				t.Errorf("%+v: batches settled at %d items, where each lane has room for %d", c, got[0].Len(), share)
			}
		}
	})
}

func TestOnlyAnItemThatCannotFitAloneFails(t *testing.T) {
	const items, huge = 300, 77
	check := func(t *testing.T, while time.Duration, mode dispatcher.Option) {
		ds := open(t, "cpu@2")
		for i := range ds {
			ds[i] = devicetest.Limited(ds[i], 16<<10)
		}
		for _, s := range []scheduler.WorkScheduler{
			scheduler.Simple(ds[0], 16), scheduler.RoundRobin(ds, 32), scheduler.Adaptive(ds),
			scheduler.Partitioned(ds, []int{100, items - 100}, 16),
		} {
			d := build(t, s, holdsScratch(while, huge), mode, withLanes(3), dispatcher.Retry(0, 0), dispatcher.KeepGoing())
			for _, run := range calls {
				for _, g := range bothGenerators(items) {
					got, err := run(t.Context(), d, g)
					mustMatch(t, err, device.ErrOutOfMemory)
					if f := dispatcher.Failures(err); len(f) != 1 || f[0].Offset != huge || f[0].Len != 1 {
						t.Fatalf("%T: %v", s.NewPolicy(), err)
					}
					mustTile(t, withFailures(slices.Clone(got), err), items)
				}
			}
			must(t, d.Close())
		}
	}
	eachMode(t, func(t *testing.T, mode dispatcher.Option) { check(t, time.Second, mode) })
	t.Run("racing", func(t *testing.T) { check(t, 0, withLanes(3)) })
}
