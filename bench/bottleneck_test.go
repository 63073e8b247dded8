package bench

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
)

// roundTrip uploads data, and downloads it again.
func roundTrip(l *pool.Lane, data []byte) error {
	buffer, err := pool.Scratch[byte](l, len(data))
	if err != nil {
		return err
	}
	return errors.Join(device.Upload(l.Stream(), buffer, data), device.Download(l.Stream(), data, buffer))
}

// Each part takes 1 ms a batch, and the one that is to be the limit 10 ms.
func TestVerdictNamesTheSlowPart(t *testing.T) {
	for _, cause := range []Cause{Generator, Transfers, Compute, Reduction} {
		t.Run(string(cause), func(t *testing.T) {
			cost := map[Cause]time.Duration{Generator: time.Millisecond, Transfers: time.Millisecond, Compute: time.Millisecond, Reduction: time.Millisecond}
			cost[cause] *= 10
			synctest.Test(t, func(t *testing.T) {
				wrapDevices(t, func(d device.Device) device.Device {
					return devicetest.Slow(d, devicetest.Delay{Ops: devicetest.Upload | devicetest.Download, PerMiB: cost[Transfers] * 512})
				})
				generate := func() generator.WorkGenerator[generator.Span] {
					g := generator.Range(0, 200)
					return generator.Func(func(ctx context.Context, n int) (generator.Span, int, error) {
						time.Sleep(cost[Generator])
						return g.Next(ctx, n)
					})
				}
				work := func(_ context.Context, b *dispatcher.Batch, s generator.Span) (int, error) {
					time.Sleep(cost[Compute])
					return s.Len(), roundTrip(b.Lane(), make([]byte, 1024))
				}
				sum := func(total, n int) (int, error) { time.Sleep(cost[Reduction]); return total + n, nil }
				r := run(t, Fold("parts", generate, work, sum), Options{Batches: []int{1}, Lanes: []int{1, 4}, Sync: []bool{false, true}})
				must(t, r.Err())
				for _, m := range r.Measurements {
					if m.Profile.Limit != cause {
						t.Errorf("%v is limited by %s, with %+v", m.Config, m.Profile.Limit, m.Profile.Load)
					}
				}
				contains(t, r.String(), "Limited by: "+string(cause))
			})
		})
	}
}

func TestVerdictCountsFinishAsReductionAndIdleLanesAsDispatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := func(context.Context) (int, error) { time.Sleep(time.Second); return 0, nil }
		o := Options{Batches: []int{100}, Lanes: []int{8}}
		if p := run(t, Each("finish", upTo(100), sleeper(time.Millisecond), finish), o).Best().Profile; p.Limit != Reduction {
			t.Errorf("a slow finish: %+v", p)
		}
		if p := run(t, Map("idle", upTo(100), sleeper(time.Millisecond)), o).Best().Profile; p.Limit != Dispatch {
			t.Errorf("one batch on eight lanes: %+v", p)
		}
	})
}

func TestGPUProfileCountsTransfers(t *testing.T) {
	gputest.Require(t, 1)
	work := func(_ context.Context, b *dispatcher.Batch, s generator.Span) ([]byte, error) {
		data := make([]byte, 100*s.Len())
		return data, roundTrip(b.Lane(), data)
	}
	r := run(t, Map("copy", upTo(64), work), Options{Devices: []string{"cuda:0"}, Batches: []int{8, 16}})
	must(t, r.Err())
	p := r.Best().Profile
	if d := p.Devices[0]; d.BytesUploaded != 6400 || d.BytesDownloaded != 6400 || d.PeakMemory < 800 || p.Load.Transfers == 0 || len(r.Warnings) > 0 || len(r.Machine.GPUs) != 1 {
		t.Errorf("%+v\n%s", p, r)
	}
}

func TestGPUStagedBytesLeaveOutPinnedMemory(t *testing.T) {
	d := gputest.Devices(t, "cuda:0")[0]
	r := &fixture{ctx: t.Context()}
	s := r.stream(d)
	buffer, pinned := r.zeros(s, 10), r.host(d, make([]word, 10), true)
	must(t, errors.Join(r.err, device.Upload(s, buffer, pinned), device.Download(s, make([]word, 10), buffer), s.Sync(t.Context())))
	if staged := bridge.Stream(s).Staged(); staged != 40 {
		t.Errorf("%d bytes were staged", staged)
	}
	must(t, r.close())
}

func TestTransfersHiddenBehindKernelsAreNotTheLimit(t *testing.T) {
	for _, c := range []struct {
		moving     time.Duration
		overlapped bool
		want       Cause
	}{{60, false, Transfers}, {60, true, Compute}, {90, true, Transfers}, {40, false, Compute}} {
		load := Load{Transfers: float64(c.moving) / 100, Compute: float64(computing(100, c.moving, c.overlapped)) / 100}
		if load.limit() != c.want {
			t.Errorf("%+v: limited by %s", c, load.limit())
		}
	}
}

func TestReadingAJobsInputsCountsAsGenerating(t *testing.T) {
	ds, err := device.Open("cpu")
	must(t, err)
	defer ds[0].Close()
	lane := &laneRecord{activity: activity{device: ds[0], batches: 1, busy: 100, pre: 75}}
	load, err := (&recorder{lanes: []*laneRecord{lane, lane}, elapsed: 100, dispatching: 100}).load(t.Context(), true)
	if err != nil || load != (Load{Generator: 0.75, Compute: 0.25}) {
		t.Errorf("%+v, %v", load, err)
	}
}

func TestGPUSurveyTriesEachKindOfDevice(t *testing.T) {
	gputest.Require(t, 1)
	r, err := Run(t.Context(), Map("count", upTo(16), each(func(_ *dispatcher.Batch, i int) int { return i })), Options{Repeats: 1, MinTime: 1})
	must(t, err)
	must(t, r.Err())
	contains(t, written(t, r.WriteGo), "devices=auto/scheduler=round-robin", "devices=cpu/", "devices=cuda/", "lanes=8", "gpu: cuda:0")
}
