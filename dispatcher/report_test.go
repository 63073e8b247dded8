package dispatcher_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

type spanStage = dispatcher.Func[generator.Span, generator.Span]

func stageLasting(d time.Duration) spanStage {
	return func(_ context.Context, _ *dispatcher.Batch, s generator.Span) (generator.Span, error) {
		time.Sleep(d)
		return s, nil
	}
}

// observed deals batches of 10 to two devices of one lane each. Pre takes 1 s, and post 3 s.
func observed(t *testing.T, work spanStage, opts ...dispatcher.Option) *dispatcher.WorkDispatcher[generator.Span, generator.Span] {
	t.Helper()
	ds, err := device.Open("cpu@2")
	if err != nil {
		t.Fatal(err)
	}
	d, err := dispatcher.NewStaged(scheduler.RoundRobin(ds, 10), stageLasting(time.Second), work, stageLasting(3*time.Second),
		append(opts, dispatcher.Pool(pool.Lanes(1)))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func TestReportAccountsForEachDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got dispatcher.Report
		d := observed(t, func(ctx context.Context, b *dispatcher.Batch, s generator.Span) (generator.Span, error) {
			buf, err := pool.Scratch[int64](b.Lane(), 128)
			if err == nil {
				err = device.Upload(b.Lane().Stream(), buf, make([]int64, 128))
			}
			time.Sleep(2 * time.Second)
			return s, err
		}, dispatcher.OnReport(func(r dispatcher.Report) { got = r }))
		if err := d.Each(t.Context(), generator.Range(0, 25)); err != nil {
			t.Fatal(err)
		}
		const want = `25 items in 3 batches, 12s, 2.08 items/s (generate 0s, reduce 0s)
device  lanes  items  share  batches  busy  idle  pre  work  post  up     down  failures  retries
cpu#0   1      15     60.0%  2        12s   0s    2s   4s    6s    2 KiB  0 B   0         0
cpu#1   1      10     40.0%  1        6s    6s    1s   2s    3s    1 KiB  0 B   0         0`
		if got.String() != want {
			t.Errorf("got\n%v\nwant\n%v", got, want)
		}

		data, err := json.Marshal(got)
		var back dispatcher.Report
		if err != nil || json.Unmarshal(data, &back) != nil || !back.Start.Equal(got.Start) {
			t.Fatalf("%s, %v", data, err)
		}
		if back.Start = got.Start; !reflect.DeepEqual(back, got) || !strings.Contains(string(data), `"idle_ns":6000000000`) {
			t.Errorf("JSON loses something: %s", data)
		}
	})
}

func TestReportCountsFailuresAndRetirement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got dispatcher.Report
		d := observed(t, func(_ context.Context, b *dispatcher.Batch, s generator.Span) (generator.Span, error) {
			if b.Lane().Device().String() == "cpu#1" {
				return s, dispatcher.Recoverable(errors.New("flaky"))
			}
			return s, nil
		}, dispatcher.Retry(3, 0), dispatcher.RetireAfter(2), dispatcher.OnReport(func(r dispatcher.Report) { got = r }))
		if err := d.Each(t.Context(), generator.Range(0, 100)); err != nil {
			t.Fatal(err)
		}
		good, bad := got.Devices[0], got.Devices[1]
		if got.Items != 100 || good.Retries != 2 || good.Retired || bad.Failures != 2 || bad.Items != 0 || !bad.Retired {
			t.Error(got)
		}
	})
}

func TestReportsOfConcurrentRunsStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := map[int]int{} // unguarded, as calls never overlap
		d := observed(t, stageLasting(0), dispatcher.OnReport(func(r dispatcher.Report) { items[r.Total] = r.Items }))
		var runs sync.WaitGroup
		for _, total := range []int{0, 7, 40, 95} {
			runs.Go(func() {
				if err := d.Each(t.Context(), generator.Range(0, total)); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		if !reflect.DeepEqual(items, map[int]int{0: 0, 7: 7, 40: 40, 95: 95}) {
			t.Errorf("items by total = %v", items)
		}
	})
}

func TestReportSurvivesItsCallbackPanicking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		d := observed(t, stageLasting(0), dispatcher.OnReport(func(dispatcher.Report) {
			if calls++; calls == 1 {
				panic("boom")
			}
		}))
		if err := d.Each(t.Context(), generator.Range(0, 5)); err == nil {
			t.Error("the panic is lost")
		}
		if err := d.Each(t.Context(), generator.Range(0, 5)); err != nil || calls != 2 {
			t.Errorf("the next run: %v after %d calls", err, calls)
		}
	})
}
