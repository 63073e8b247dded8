package bench

import (
	_ "embed"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/hostpool"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o count.ptx count.cu

//go:embed count.ptx
var countPTX []byte

// sized returns a probe for each size. setUp gets the size in words.
func sized(test, devices string, sizes []int, setUp func(fx *fixture, n int) (operation, error)) []probe {
	var probes []probe
	for _, size := range sizes {
		n := size / wordBytes
		probes = append(probes, probe{
			LimitRow:  LimitRow{Test: test, Devices: devices, Bytes: n * wordBytes},
			hostBytes: 5 * int64(size),
			setUp:     func(fx *fixture) (operation, error) { return setUp(fx, n) },
		})
	}
	return probes
}

func hostProbes(sizes []int) []probe {
	with := func(copyBytes func(dst, src []byte)) func(*fixture, int) (operation, error) {
		return func(fx *fixture, n int) (operation, error) {
			hostpool.Retain()
			fx.keep(func() error { hostpool.Release(); return nil }, nil)
			src, dst := patterned(0, n), make([]word, n)
			return operation{
				repeat: times(func() error { copyBytes(elem.Bytes(dst), elem.Bytes(src)); return nil }),
				verify: func() error { return verifyWords(dst, ofSource(0)) },
			}, nil
		}
	}
	return append(sized("host copy, one core", "cpu", sizes, with(func(dst, src []byte) { copy(dst, src) })),
		sized("host copy, all cores", "cpu", sizes, with(hostpool.Copy))...)
}

// gpuProbes returns the tests of one GPU. If d is nil they can be listed but not run.
func gpuProbes(d device.Device, sizes []int) []probe {
	name := "cuda"
	if d != nil {
		name = hardwareSpec(d)
	}
	var probes []probe
	for _, memory := range []string{"pinned", "pageable"} {
		for _, direction := range []struct {
			name  string
			setUp func(fx *fixture, d device.Device, n int, pinned bool) operation
		}{{"upload", upload}, {"download", download}, {"duplex", duplex}} {
			probes = append(probes, sized(direction.name+" "+memory, name, sizes, func(fx *fixture, n int) (operation, error) {
				op := direction.setUp(fx, d, n, memory == "pinned")
				return op, fx.err
			})...)
		}
	}
	probes = append(probes, sized("device copy", name, sizes, func(fx *fixture, n int) (operation, error) {
		s := fx.stream(d)
		src, dst := fx.source(s, 0, n), fx.zeros(s, n)
		return operation{
			repeat: fx.queued(s, func() error { return device.Copy(s, dst, src) }),
			verify: func() error { return fx.verify(s, dst, ofSource(0)) },
		}, fx.err
	})...)
	for _, test := range []string{"launch", "launch and wait"} {
		probes = append(probes, probe{LimitRow: LimitRow{Test: test, Devices: name},
			setUp: func(fx *fixture) (operation, error) { return launches(fx, d, test != "launch") }})
	}
	return probes
}

func upload(fx *fixture, d device.Device, n int, pinned bool) operation {
	s := fx.stream(d)
	src, dst := fx.host(d, patterned(0, n), pinned), fx.zeros(s, n)
	return operation{
		repeat: fx.queued(s, func() error { return device.Upload(s, dst, src) }),
		verify: func() error { return fx.verify(s, dst, ofSource(0)) },
	}
}

func download(fx *fixture, d device.Device, n int, pinned bool) operation {
	s := fx.stream(d)
	src, dst := fx.source(s, 1, n), fx.host(d, make([]word, n), pinned)
	return operation{
		repeat: fx.queued(s, func() error { return device.Download(s, dst, src) }),
		verify: func() error { return verifyWords(dst, ofSource(1)) },
	}
}

// duplex gives each way a stream and a goroutine, since a pageable transfer occupies its caller.
func duplex(fx *fixture, d device.Device, n int, pinned bool) operation {
	up, down := upload(fx, d, n, pinned), download(fx, d, n, pinned)
	return operation{
		repeat: func(n int) error {
			uploaded := make(chan error)
			go func() { uploaded <- up.repeat(n) }()
			err := down.repeat(n)
			return errors.Join(err, <-uploaded)
		},
		verify: func() error { return errors.Join(up.verify(), down.verify()) },
	}
}

func launches(fx *fixture, d device.Device, wait bool) (operation, error) {
	s := fx.stream(d)
	if fx.err != nil {
		return operation{}, fx.err
	}
	module, err := d.Load(countPTX)
	if fx.keep(module.Close, err); err != nil {
		return operation{}, err
	}
	k, err := module.Kernel("count")
	if err != nil {
		return operation{}, err
	}
	counter, err := device.Alloc[uint64](d, 1)
	fx.keep(counter.Free, err)
	launched := uint64(0)
	return operation{
		repeat: fx.queued(s, func() error {
			launched++
			if err := s.Launch(k, device.Cover(1, 1), counter.Arg()); err != nil || !wait {
				return err
			}
			return s.Sync(fx.ctx)
		}),
		verify: func() error {
			ran := make([]uint64, 1)
			if err := errors.Join(device.Download(s, ran, counter), s.Sync(fx.ctx)); err != nil || ran[0] == launched {
				return err
			}
			return fmt.Errorf("wrong result: %d of %d launches ran", ran[0], launched)
		},
	}, fx.err
}
