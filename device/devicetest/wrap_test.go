package devicetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSlowKeepsVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := devicetest.Slow(cpu(t), devicetest.Delay{Each: time.Second, PerItem: time.Minute, PerMiB: time.Hour})
		start := time.Now()
		s, b := must(d.NewStream()), must(device.Alloc[byte](d, 1<<19))
		err := errors.Join(device.Fill(s, b, 1), devicetest.Work(t.Context(), d, 2), s.Sync(t.Context()))
		if took, want := time.Since(start), 32*time.Minute+3*time.Second; err != nil || took != want {
			t.Errorf("took %v with error %v, want %v", took, err, want)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		s.Watch(ctx)
		start = time.Now()
		if err := device.Fill(s, b, 2); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Millisecond {
			t.Errorf("a deadline ended the delay after %v with %v", time.Since(start), err)
		}
	})
}

func TestFailingFailsTheChosenCalls(t *testing.T) {
	d := devicetest.Failing(cpu(t), devicetest.Fault{Ops: devicetest.Fill, After: 1, Times: 2, Err: io.ErrNoProgress})
	s, b := must(d.NewStream()), must(device.Alloc[int](d, 1))
	var seen []int
	for i := 1; i <= 4; i++ {
		if err := device.Fill(s, b, i); errors.Is(err, io.ErrNoProgress) != (i == 2 || i == 3) {
			t.Errorf("fill %d: %v", i, err)
		}
		if err := s.Sync(t.Context()); err != nil {
			t.Error(err)
		}
		seen = append(seen, must(b.Host())[0])
	}
	if want := []int{1, 1, 1, 4}; !slices.Equal(seen, want) {
		t.Errorf("the buffer held %v, want %v", seen, want)
	}
}

func TestLosingSparesTheWrappedDevice(t *testing.T) {
	inner := cpu(t)
	d := devicetest.Slow(devicetest.Failing(inner, devicetest.Fault{Times: 1, Lose: true}), devicetest.Delay{})
	s := must(d.NewStream())
	for _, err := range []error{s.Sync(t.Context()), s.Sync(t.Context()), d.Err(), devicetest.Work(t.Context(), d, 1)} {
		if !errors.Is(err, device.ErrLost) || !errors.Is(err, devicetest.ErrInjected) {
			t.Errorf("got %v, want an injected loss", err)
		}
	}
	if err := errors.Join(inner.Err(), d.Close()); err != nil {
		t.Error(err)
	}
}

func TestLimitedRunsOutAndRecovers(t *testing.T) {
	d := devicetest.Limited(cpu(t), 100)
	b := must(device.Alloc[byte](d, 60))
	if free, total, err := d.Memory(); free != 40 || total != 100 {
		t.Errorf("%d of %d bytes are free, error %v", free, total, err)
	}
	if _, err := device.Alloc[byte](d, 41); !errors.Is(err, device.ErrOutOfMemory) {
		t.Errorf("past the limit: %v", err)
	}
	if err := b.Free(); err != nil {
		t.Fatal(err)
	}
	must(device.Alloc[byte](d, 100))
}

func TestGPUFailedSyncStillDrains(t *testing.T) {
	d := devicetest.Failing(gputest.Devices(t, "cuda:0")[0], devicetest.Fault{Ops: devicetest.Sync, Lose: true})
	s, b, got := must(d.NewStream()), must(device.Alloc[int32](d, 1)), []int32{0}
	if err := errors.Join(device.Fill(s, b, 7), device.Download(s, got, b)); err != nil {
		t.Fatal(err)
	}
	if err := s.Sync(t.Context()); !errors.Is(err, device.ErrLost) || got[0] != 7 {
		t.Errorf("got %v and error %v", got, err)
	}
}

func ExampleFailing() {
	ds, _ := device.Open("cpu")
	defer device.CloseAll(ds)
	flaky := devicetest.Failing(ds[0], devicetest.Fault{After: 1, Times: 1})
	for range 3 {
		fmt.Println(devicetest.Work(context.Background(), flaky, 10))
	}
	// Output:
	// <nil>
	// cpu: compute: injected fault
	// <nil>
}

func ExampleIntercept() {
	ds, _ := device.Open("cpu")
	defer device.CloseAll(ds)
	d := devicetest.Intercept(ds[0], func(_ context.Context, op devicetest.Op, size int) error {
		if op == devicetest.Alloc {
			fmt.Println("allocating", size, "bytes")
		}
		return nil
	})
	_, _ = device.Alloc[float64](d, 8)
	// Output: allocating 64 bytes
}
