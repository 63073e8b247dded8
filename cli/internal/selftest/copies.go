package selftest

import (
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
)

// checkCopies moves n words in every way that one device can, and times that.
func checkCopies(f *fixture, d device.Device, n int) {
	timed := func(name string, queue func(*device.Stream) error) {
		best := time.Duration(1<<63 - 1)
		for range 3 {
			start := time.Now()
			f.on(d, name, queue)
			best = min(best, max(time.Since(start), 1))
		}
		if d.Kind() != device.CPU || name == "memory copy" { // a CPU has no bus to cross
			f.rates = append(f.rates, Rate{name, 4 * float64(n) / best.Seconds()})
		}
	}
	a, b := zeros[uint32](f, d, n), zeros[uint32](f, d, n)
	pageable, want := make([]uint32, n), make([]uint32, n) // used again, since every rank of a node has its own
	expectVia(f, "new memory", a, setWords(pageable, 2), want)
	pinned := hold(f, "pin memory", func() (*device.Pinned[uint32], error) { return device.AllocPinned[uint32](d, n) }, (*device.Pinned[uint32]).Free)
	if f.err != nil {
		return
	}
	for i, host := range [][]uint32{pinned.Slice(), pageable} {
		memory := [...]string{"pinned", "pageable"}[i]
		copy(host, setWords(want, i))
		timed(memory+" upload", func(s *device.Stream) error { return device.Upload(s, a, host) })
		clear(host)
		timed(memory+" download", func(s *device.Stream) error { return device.Download(s, host, a) })
		f.do(memory+" upload and download", func() error { return sameBits(host, want) })
	}
	timed("memory copy", func(s *device.Stream) error { return device.Copy(s, b, a) })
	clear(pageable)
	expectVia(f, "memory copy", b, pageable, want)

	checkFill[uint8](f, d)
	checkFill[uint16](f, d)
	checkFill[uint32](f, d)
	checkFill[uint64](f, d)
}

// checkFill fills all of a buffer but its ends, which must stay as they are.
func checkFill[T any](f *fixture, d device.Device) {
	const n = 1031
	value := elem.FromBits[T](0x8877665544332211)
	b, want, name := zeros[T](f, d, n), make([]T, n), fmt.Sprintf("fill of %T", value)
	copy(want[1:], slices.Repeat([]T{value}, n-2))
	inner := slice(f, b, 1, n-1)
	f.on(d, name, func(s *device.Stream) error { return device.Fill(s, inner, value) })
	expect(f, name, b, want)
}

// checkCopiesBetween copies each way between all pieces of hardware, and round the ring of all devices.
func checkCopiesBetween(f *fixture, devices []device.Device, n int) {
	stream := 0
	between := func(from, to device.Device, n int) {
		stream++
		want, name := words(stream, n), fmt.Sprint("copy from ", from)
		src, dst := uploaded(f, from, want), zeros[uint32](f, to, n)
		f.on(to, name, func(s *device.Stream) error { return device.Copy(s, dst, src) })
		expect(f, name, dst, want)
	}
	pieces := onePerHardware(devices)
	for _, from := range pieces {
		for _, to := range pieces {
			if from != to {
				between(from, to, n/(len(pieces)-1))
			}
		}
	}
	for i, from := range devices {
		between(from, devices[(i+1)%len(devices)], n/len(devices)+1)
	}
}
