package device_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
	"github.com/fanfold/fanfold/internal/notice"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func TestOpenRefusesBadSpecs(t *testing.T) {
	for spec, want := range map[string]string{
		"":                             "is not a device",
		"gpu":                          `"gpu" is not a device`,
		"cpu,":                         `"" is not a device`,
		"cpu:0":                        "is not a device",
		"cuda:-1":                      "is not a device",
		"cpu@2.5":                      "is not a device",
		"cpu@0":                        "from 1 to 256",
		"cpu@257":                      "from 1 to 256",
		"cpu@99999999999999999999":     "from 1 to 256",
		"cuda:99999999999999999999999": "too large",
		"auto,cpu":                     "stand alone",
		"cpu,cpu@2":                    "second time",
		"cuda:1,cuda:01":               "second time",
		"cuda:1,cuda":                  "second time",
	} {
		ds, err := device.Open(spec)
		fails(t, err, device.ErrInvalid)
		if ds != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q) = %v, %v; want an error with %q", spec, ds, err, want)
		}
	}
}

func TestLogicalCPUsShareTheCores(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent()) // while they are still open
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for spec, want := range map[string][]int{"cpu": {5}, " CPU@3 ": {2, 2, 1}, "cpu@6": {1, 1, 1, 1, 1, 1}} {
		var got []int
		for _, d := range open(t, spec) {
			got = append(got, d.Cores())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q has cores %v, want %v", spec, got, want)
		}
	}
}

func TestOpenWithoutADriver(t *testing.T) {
	t.Setenv("FANFOLD_LIBCUDA", filepath.Join(t.TempDir(), "absent.so"))
	if got := names(open(t, "auto")); !slices.Equal(got, []string{"cpu"}) {
		t.Errorf("auto is %v", got)
	}
	_, err := device.Open("cpu,cuda")
	fails(t, err, device.ErrUnavailable)
	if gpus, why := cuda.Count(); cuda.DriverVersion() != "" || gpus != 0 || why == nil || !strings.Contains(why.Error(), "absent.so") {
		t.Errorf("the driver and its GPUs: %q, %d, %v", cuda.DriverVersion(), gpus, why)
	}
}

func TestGPUOpen(t *testing.T) {
	driver := gputest.Standin(t)
	for spec, want := range map[string]string{
		"auto":          "cpu cuda:0 cuda:1 cuda:2 cuda:3",
		"cuda:2@2, cpu": "cuda:2#0 cuda:2#1 cpu",
	} {
		ds := open(t, spec)
		if got := strings.Join(names(ds), " "); got != want {
			t.Errorf("%q is %s, want %s", spec, got, want)
		}
		if slices.SortFunc(ds, device.Compare); !slices.IsSorted(names(ds)) {
			t.Errorf("in order they are %v", ds)
		}
		ok(t, device.CloseAll(ds))
	}
	if gpus, err := cuda.Count(); !strings.HasSuffix(cuda.DriverVersion(), ".0") || gpus != 4 {
		t.Errorf("the driver and its GPUs: %q, %d, %v", cuda.DriverVersion(), gpus, err)
	}

	before := driver.Retains(2)
	fails(t, errorOf(device.Open("cuda:2,cuda:4")), device.ErrUnavailable)
	first, second := open(t, "cuda:2@2"), open(t, "cuda:2")
	ok(t, device.CloseAll(first))
	must(device.Alloc[byte](second[0], 1))
	if ok(t, second[0].Close()); driver.Retains(2) != before {
		t.Errorf("the context has %d references, want %d", driver.Retains(2), before)
	}

	const noDevice = 100
	driver.FailFrom("cuInit", 1, noDevice)
	fails(t, errorOf(device.Open("cuda")), device.ErrUnavailable)
	if got := open(t, "auto"); len(got) != 1 {
		t.Errorf("with a driver and no GPU, auto is %v", got)
	}
}

func TestGPUAutoLeavesOutWhatIsTooOld(t *testing.T) {
	driver := gputest.Standin(t)
	var log strings.Builder
	ctx := notice.To(t.Context(), func(message string) { fmt.Fprintln(&log, message) })
	driver.SetCapability(3, 61)
	if got := fmt.Sprint(gputest.Devices(t, "auto")); got != "[cpu cuda:0 cuda:1 cuda:2]" || driver.Retains(3) != 0 {
		t.Errorf("auto opened %s", got)
	}
	_, err := gputest.Devices(t, "cuda:3")[0].Load([]byte("\n.version 8.0\n.target sm_70\n"))
	if err == nil || !strings.Contains(err.Error(), "compute capability 6.1") {
		t.Errorf("loading newer code on the GPU, opened by name, gave %v", err)
	}
	dev.ExpandAuto(ctx, "auto")
	driver.SetVersion(11080)
	dev.ExpandAuto(ctx, "auto")
	if got := fmt.Sprint(gputest.Devices(t, "auto")); got != "[cpu]" {
		t.Errorf("under an old driver, auto opened %s", got)
	}
	for _, want := range []string{"leaving out cuda:3: Stand-in GPU 3 is too old: it has compute capability 6.1", "525 or later, and this one is for CUDA 11.8"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &log)
		}
	}
}
