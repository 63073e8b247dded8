package scheduler_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/scheduler"
)

type states = []scheduler.DeviceState

var (
	idle    = scheduler.DeviceState{Lanes: 2, Idle: 2}
	busy    = scheduler.DeviceState{Lanes: 2, Load: 1}
	retired = scheduler.DeviceState{Lanes: 2, Retired: true}
)

func threeDevices(t testing.TB) []device.Device {
	t.Helper()
	ds, err := device.Open("cpu@3")
	if err != nil {
		t.Fatal(err)
	}
	return ds
}

func wantAssignment(t *testing.T, s scheduler.WorkScheduler, r scheduler.Request, want scheduler.Assignment) {
	t.Helper()
	if got, err := s.NewPolicy().Assign(r); got != want || err != nil {
		t.Errorf("Assign(%+v) = %+v, %v, want %+v", r, got, err, want)
	}
}

func wantRefusal(t *testing.T, s scheduler.WorkScheduler, r scheduler.Request, text string) {
	t.Helper()
	if _, err := s.NewPolicy().Assign(r); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	ds := threeDevices(t)
	for text, s := range map[string]scheduler.WorkScheduler{
		"batch size is 0":            scheduler.Simple(ds[0], 0),
		"device 0 is nil":            scheduler.Adaptive([]device.Device{nil}),
		"no devices":                 scheduler.RoundRobin(nil, 1),
		"cpu#0 is listed twice":      scheduler.RoundRobin([]device.Device{ds[0], ds[0]}, 1),
		"2 counts for 3 devices":     scheduler.Partitioned(ds, []int{1, 2}, 1),
		"cpu#1 is -2":                scheduler.Partitioned(ds, []int{1, -2, 3}, 1),
		"overflows":                  scheduler.Partitioned(ds, []int{1, math.MaxInt, 0}, 1),
		"3 cannot hold a batch of 4": scheduler.Hybrid([]scheduler.Quota{{Device: ds[0], Batch: 4, Capacity: 3}}),
		"priority is NaN":            scheduler.Hybrid([]scheduler.Quota{{Device: ds[0], Batch: 4, Priority: math.NaN()}}),
		"function is nil":            scheduler.HybridFunc([]scheduler.Quota{{Device: ds[0], Batch: 4}}, nil),
	} {
		if s.(interface{ Validate() error }).Validate() == nil {
			t.Errorf("%s: valid", text)
		}
		wantRefusal(t, s, scheduler.Request{}, text)
	}
}

func TestNoDeviceLeftIsAnError(t *testing.T) {
	ds := threeDevices(t)[:1]
	for _, s := range []scheduler.WorkScheduler{
		scheduler.Simple(ds[0], 1), scheduler.RoundRobin(ds, 1), scheduler.Partitioned(ds, []int{5}, 1),
		scheduler.Hybrid([]scheduler.Quota{{Device: ds[0], Batch: 1}}), scheduler.Adaptive(ds),
	} {
		for _, sync := range []bool{false, true} {
			wantRefusal(t, s, scheduler.Request{Devices: states{retired}, Total: 5, Sync: sync}, "retired")
		}
	}
}

func TestRoundRobinSharesOutARetiredDevicesTurns(t *testing.T) {
	p := scheduler.RoundRobin(threeDevices(t), 5).NewPolicy()
	turns := func(ds states) (got []int) {
		for batch := range 6 {
			a, err := p.Assign(scheduler.Request{Devices: ds, Batch: batch})
			if err != nil || a.Size != 5 || a.Placement != scheduler.Queued {
				t.Fatalf("got %+v, %v", a, err)
			}
			got = append(got, a.Device)
		}
		return got
	}
	if got := turns(states{busy, idle, busy}); !slices.Equal(got, []int{0, 1, 2, 0, 1, 2}) {
		t.Errorf("turns = %v", got)
	}
	if got := turns(states{idle, retired, idle}); !slices.Equal(got, []int{0, 2, 2, 0, 0, 2}) {
		t.Errorf("turns without device 1 = %v", got)
	}
}

func TestPartitioned(t *testing.T) {
	counts := []int{5, 0, 3}
	s := scheduler.Partitioned(threeDevices(t), counts, 4)
	counts[0] = 99
	at := func(offset, total int) scheduler.Request {
		return scheduler.Request{Devices: states{busy, retired, idle}, Offset: offset, Total: total}
	}
	wantAssignment(t, s, at(0, 8), scheduler.Assignment{Size: 4, Span: 5, Placement: scheduler.Pinned})
	wantAssignment(t, s, at(4, -1), scheduler.Assignment{Size: 1, Span: 1, Placement: scheduler.Pinned})
	wantAssignment(t, s, at(5, 8), scheduler.Assignment{Device: 2, Size: 3, Span: 3, Placement: scheduler.Pinned})
	wantRefusal(t, s, at(0, 7), "add up to 8, but the run has 7")
	wantRefusal(t, s, at(8, -1), "has more items")
}

func TestHybrid(t *testing.T) {
	ds := threeDevices(t)
	quotas := []scheduler.Quota{
		{Device: ds[0], Batch: 1, Priority: -3},
		{Device: ds[1], Batch: 10, Capacity: 25, Priority: -1},
		{Device: ds[2], Batch: 4, Capacity: 4, Priority: -2},
	}
	loaded := func(n int) scheduler.DeviceState { return scheduler.DeviceState{Lanes: 2, Idle: 1, Load: n} }
	with := func(ds ...scheduler.DeviceState) scheduler.Request { return scheduler.Request{Devices: ds} }
	s := scheduler.Hybrid(quotas)
	wantAssignment(t, s, with(idle, loaded(15), idle), scheduler.Assignment{Device: 1, Size: 10})
	wantAssignment(t, s, with(idle, loaded(16), idle), scheduler.Assignment{Device: 2, Size: 4})
	wantAssignment(t, s, with(loaded(1000), retired, busy), scheduler.Assignment{Size: 1})
	wantAssignment(t, s, with(busy, loaded(16), loaded(1)), scheduler.Assignment{Wait: true})
	wantAssignment(t, s, with(busy, busy, scheduler.DeviceState{Idle: 1, Load: 2, MaxBatch: 2}), scheduler.Assignment{Device: 2, Size: 2})

	leastLoaded := scheduler.HybridFunc(quotas, func(_ scheduler.Quota, d scheduler.DeviceState) float64 { return -float64(d.Load) })
	wantAssignment(t, leastLoaded, with(loaded(2), loaded(1), idle), scheduler.Assignment{Device: 2, Size: 4})
	wantAssignment(t, leastLoaded, with(idle, idle, idle), scheduler.Assignment{Size: 1})
	undefined := scheduler.HybridFunc(quotas, func(scheduler.Quota, scheduler.DeviceState) float64 { return math.NaN() })
	wantRefusal(t, undefined, with(busy, idle, idle), "cpu#1 is NaN")
}

func BenchmarkAssign(b *testing.B) {
	ds := threeDevices(b)
	for _, c := range []struct {
		name string
		scheduler.WorkScheduler
	}{
		{"Simple", scheduler.Simple(ds[0], 1)},
		{"RoundRobin", scheduler.RoundRobin(ds, 1)},
		{"Partitioned", scheduler.Partitioned(ds, []int{3, 3, 3}, 1)},
		{"Hybrid", scheduler.Hybrid([]scheduler.Quota{{Device: ds[0], Batch: 1}, {Device: ds[1], Batch: 1}})},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, r := c.NewPolicy(), scheduler.Request{Devices: states{idle, idle, idle}, Batch: 4, Offset: 4, Total: 9}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Assign(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
