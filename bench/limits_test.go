package bench

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func tiny(devices string) LimitsOptions {
	return LimitsOptions{Devices: devices, Sizes: []int{64, 1000}, Repeats: 2, MinTime: 1}
}

func measureLimits(t *testing.T, o LimitsOptions) *Limits {
	t.Helper()
	l, err := MeasureLimits(t.Context(), o)
	must(t, err)
	return l
}

func TestLimitsWithoutAGPU(t *testing.T) {
	t.Cleanup(func() { openDevices = device.Open })
	openDevices = func(spec string) ([]device.Device, error) {
		if spec == "cuda" {
			return nil, device.ErrUnavailable
		}
		return device.Open(spec)
	}
	l := measureLimits(t, tiny(""))
	must(t, l.Err())
	// The factors of nccl-tests, for four ranks.
	factors := map[string]float64{"all-reduce": 1.5, "reduce": 1, "broadcast": 1, "send": 1,
		"reduce-scatter": 0.75, "all-gather": 0.75, "all-to-all": 0.75, "gather": 0.75, "scatter": 0.75}
	measured := 0
	for _, row := range l.Rows {
		if row.Devices == "cuda" {
			if row.NotMeasured != "no GPU" || row.Seconds != 0 || row.Samples != nil {
				t.Errorf("%+v", row)
			}
			continue
		}
		measured++
		near(t, row.Test+"'s bandwidth", row.Bandwidth, float64(row.Bytes)/row.Seconds, 1e-9)
		near(t, row.Test+"'s bus bandwidth", row.BusBandwidth, row.Bandwidth*factors[row.Test], 1e-9)
	}
	if measured != 2*(2+9) || len(l.Rows)-measured != 9+9 {
		t.Errorf("%d of %d rows were measured", measured, len(l.Rows))
	}
	contains(t, l.String(), "not measured: no GPU", "verified", "busbw")
	contains(t, written(t, l.WriteGo), "BenchmarkLimit/test=all-reduce/devices=cpu@4/bytes=992-")
	contains(t, written(t, l.WriteHTML), "Bus bandwidth across cpu@4", "<svg")
}

func TestGPULimits(t *testing.T) {
	gputest.Require(t, 1)
	for _, spec := range []string{"", "cuda:0@3", "cuda:0,cpu"} {
		l := measureLimits(t, tiny(spec))
		must(t, l.Err())
		for _, row := range l.Rows {
			if row.NotMeasured != "" || row.Seconds <= 0 {
				t.Errorf("%q: %+v", spec, row)
			}
		}
		contains(t, l.String(), "upload pinned", "download pageable", "duplex pinned", "device copy", "launch and wait")
	}
}

// Destinations start as zeros, so an operation that has not run must fail its verification.
func TestGPULimitsVerifyEveryTest(t *testing.T) {
	gputest.Require(t, 1)
	o, err := tiny("cuda:0@2").resolved()
	must(t, err)
	probes, err := planProbes(o, func(spec string) ([]device.Device, error) { return gputest.Devices(t, spec), nil })
	must(t, err)
	for _, p := range slices.DeleteFunc(probes, func(p probe) bool { return p.Bytes == 0 }) {
		setUp := p.setUp
		p.setUp = func(r *fixture) (operation, error) {
			op, err := setUp(r)
			op.repeat = func(int) error { return nil }
			return op, err
		}
		if p.measure(t.Context(), o); !strings.Contains(p.Error, "wrong result") || p.Seconds != 0 {
			t.Errorf("%+v", p.LimitRow)
		}
	}
}

func TestLimitsNoticeMisplacedData(t *testing.T) {
	ds, err := device.Open("cpu@2")
	must(t, err)
	defer func() { must(t, device.CloseAll(ds)) }()
	test := collectiveTests[slices.IndexFunc(collectiveTests, func(t collectiveTest) bool { return t.name == "all-to-all" })]
	test.call = func(ctx context.Context, g *collective.Group, dst, src buffers) error {
		return collective.Broadcast(ctx, g, dst, src[0])
	}
	r := &fixture{ctx: t.Context()}
	op, err := test.setUp(r, ds, 8)
	must(t, errors.Join(err, op.repeat(1)))
	if op.verify() == nil {
		t.Error("a broadcast passed for an all-to-all")
	}
	must(t, r.close())
}

func TestLimitsGoOnPastSizesThatDoNotFit(t *testing.T) {
	wrapDevices(t, func(d device.Device) device.Device { return devicetest.Limited(d, 4096) })
	o := tiny("cpu@2")
	o.Sizes = []int{64, 1 << 16}
	l := measureLimits(t, o)
	must(t, l.Err())
	if rows := l.Rows[len(l.Rows)-2:]; rows[0].Seconds == 0 || rows[1].NotMeasured != "out of device memory" {
		t.Errorf("%+v", rows)
	}
}

func TestLimitsRefuseAndCancel(t *testing.T) {
	for _, o := range []LimitsOptions{{Sizes: []int{1}}, {Sizes: []int{1 << 40}}, {Repeats: -1}, {Devices: "tpu"}} {
		if _, err := MeasureLimits(t.Context(), o); !errors.Is(err, ErrRefused) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := tiny("cpu")
	o.OnProgress = func(p Progress) {
		if p.Done == 2 {
			cancel()
		}
	}
	if l, err := MeasureLimits(ctx, o); !errors.Is(err, context.Canceled) || len(l.Rows) != 2 {
		t.Errorf("%v after %+v", err, l)
	}
}
