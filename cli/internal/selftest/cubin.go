package selftest

import (
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/native/nvrtc"
)

const probeSource = `extern "C" __global__ void ff_probe(unsigned *y, unsigned x) { *y = ~x; }`

// checkCubin runs NVRTC's machine code. Where that cannot be done kernels fall back on PTX, so their own
// checks pass without having tried it.
func checkCubin(f *fixture, d device.Device) {
	info := dev.Of(d).Info()
	module := hold(f, "load", func() (*device.Module, error) {
		choice, err := nvrtc.Choose(nvrtc.GPU{Capability: 10*info.Major + info.Minor, Driver: info.DriverVersion})
		if err != nil {
			return nil, lack{err}
		}
		if choice.CubinFor == 0 {
			return nil, lack{fmt.Errorf("%v makes none for this GPU, so kernels use PTX", choice.Compiler)}
		}
		cubin, _, err := choice.Cubin(nvrtc.Program{Name: "probe.cu", Source: probeSource}, choice.CubinFor)
		if err != nil {
			return nil, err
		}
		module, err := d.Load(cubin)
		if err != nil && d.Err() == nil {
			err = lack{fmt.Errorf("the driver refuses that of %v for sm_%d, so kernels need PTX: %w", choice.Compiler, choice.CubinFor, err)}
		}
		return module, err
	}, (*device.Module).Close)
	x, y := uint32(noise(0, 0)), zeros[uint32](f, d, 3)
	f.on(d, "launch", func(s *device.Stream) error {
		probe, err := module.Kernel("ff_probe")
		if err != nil {
			return err
		}
		return s.Launch(probe, device.Cover(1, 1), y.Arg(), device.Value(x))
	})
	expect(f, "output", y, []uint32{^x, 0, 0})
}
