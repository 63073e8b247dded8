package devicetest_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func cpu(t *testing.T) device.Device {
	t.Helper()
	ds, err := device.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ds[0].Close() })
	return ds[0]
}

func TestCPUConforms(t *testing.T) { devicetest.TestDevice(t, cpu) }

func TestWrappersConform(t *testing.T) {
	devicetest.TestDevice(t, func(t *testing.T) device.Device {
		d := devicetest.Slow(cpu(t), devicetest.Delay{Ops: devicetest.Sync, Each: time.Microsecond})
		return devicetest.Limited(devicetest.Failing(d, devicetest.Fault{After: 1 << 30}), 64<<20)
	})
}

func TestGPUConforms(t *testing.T) {
	devicetest.TestDevice(t, func(t *testing.T) device.Device { return gputest.Devices(t, "cuda:0")[0] })
}
