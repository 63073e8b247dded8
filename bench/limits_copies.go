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
func sized(test, devices string, sizes []int, setUp func(r *rig, n int) (operation, error)) []probe {
	var probes []probe
	for _, size := range sizes {
		n := size / wordBytes
		probes = append(probes, probe{
			LimitRow:  LimitRow{Test: test, Devices: devices, Bytes: n * wordBytes},
			hostBytes: 5 * int64(size),
			setUp:     func(r *rig) (operation, error) { return setUp(r, n) },
		})
	}
	return probes
}

func hostProbes(sizes []int) []probe {
	with := func(copyBytes func(dst, src []byte)) func(*rig, int) (operation, error) {
		return func(r *rig, n int) (operation, error) {
			hostpool.Retain()
			r.keep(func() error { hostpool.Release(); return nil }, nil)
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
		name = fmt.Sprintf("cuda:%d", d.Ordinal())
	}
	var probes []probe
	for _, memory := range []string{"pinned", "pageable"} {
		for _, direction := range []struct {
			name  string
			setUp func(r *rig, d device.Device, n int, pinned bool) operation
		}{{"upload", upload}, {"download", download}, {"duplex", duplex}} {
			probes = append(probes, sized(direction.name+" "+memory, name, sizes, func(r *rig, n int) (operation, error) {
				op := direction.setUp(r, d, n, memory == "pinned")
				return op, r.err
			})...)
		}
	}
	probes = append(probes, sized("device copy", name, sizes, func(r *rig, n int) (operation, error) {
		s := r.stream(d)
		src, dst := r.source(s, 0, n), r.zeros(s, n)
		return operation{
			repeat: r.queued(s, func() error { return device.Copy(s, dst, src) }),
			verify: func() error { return r.verify(s, dst, ofSource(0)) },
		}, r.err
	})...)
	for _, test := range []string{"launch", "launch and wait"} {
		probes = append(probes, probe{LimitRow: LimitRow{Test: test, Devices: name},
			setUp: func(r *rig) (operation, error) { return launches(r, d, test != "launch") }})
	}
	return probes
}

func upload(r *rig, d device.Device, n int, pinned bool) operation {
	s := r.stream(d)
	src, dst := r.host(d, patterned(0, n), pinned), r.zeros(s, n)
	return operation{
		repeat: r.queued(s, func() error { return device.Upload(s, dst, src) }),
		verify: func() error { return r.verify(s, dst, ofSource(0)) },
	}
}

func download(r *rig, d device.Device, n int, pinned bool) operation {
	s := r.stream(d)
	src, dst := r.source(s, 1, n), r.host(d, make([]word, n), pinned)
	return operation{
		repeat: r.queued(s, func() error { return device.Download(s, dst, src) }),
		verify: func() error { return verifyWords(dst, ofSource(1)) },
	}
}

// duplex gives each way a stream and a goroutine, since a pageable transfer occupies its caller.
func duplex(r *rig, d device.Device, n int, pinned bool) operation {
	up, down := upload(r, d, n, pinned), download(r, d, n, pinned)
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

func launches(r *rig, d device.Device, wait bool) (operation, error) {
	s := r.stream(d)
	if r.err != nil {
		return operation{}, r.err
	}
	module, err := d.Load(countPTX)
	if r.keep(module.Close, err); err != nil {
		return operation{}, err
	}
	k, err := module.Kernel("count")
	if err != nil {
		return operation{}, err
	}
	counter, err := device.Alloc[uint64](d, 1)
	r.keep(counter.Free, err)
	launched := uint64(0)
	return operation{
		repeat: r.queued(s, func() error {
			launched++
			if err := s.Launch(k, device.Cover(1, 1), counter.Arg()); err != nil || !wait {
				return err
			}
			return s.Sync(r.ctx)
		}),
		verify: func() error {
			ran := make([]uint64, 1)
			if err := errors.Join(device.Download(s, ran, counter), s.Sync(r.ctx)); err != nil || ran[0] == launched {
				return err
			}
			return fmt.Errorf("wrong result: %d of %d launches ran", ran[0], launched)
		},
	}, r.err
}
