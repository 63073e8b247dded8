package selftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
)

// A fixture holds what one check has made, and its first error. After that, steps do nothing.
type fixture struct {
	ctx      context.Context
	err      error
	rates    []Rate
	caveat   string // what a check that passes has left out
	streams  map[device.Device]*device.Stream
	releases []func() error
}

// do runs a step, and reports whether all is well so far.
func (f *fixture) do(what string, step func() error) bool {
	if f.err == nil {
		if err := step(); err != nil {
			f.err = fmt.Errorf("%s: %w", what, err)
		}
	}
	return f.err == nil
}

// hold is a step that makes something, which is released when the check ends.
func hold[T any](f *fixture, what string, open func() (T, error), release func(T) error) (v T) {
	if f.do(what, func() (err error) { v, err = open(); return err }) {
		f.releases = append(f.releases, func() error { return release(v) })
	}
	return v
}

func (f *fixture) close() {
	for _, release := range slices.Backward(f.releases) {
		err := release()
		f.do("clean up", func() error { return err })
	}
}

// on is a step that queues work on d's stream, and waits for it.
func (f *fixture) on(d device.Device, what string, queue func(*device.Stream) error) bool {
	if f.streams[d] == nil && f.err == nil {
		f.streams[d] = hold(f, "open a stream", d.NewStream, (*device.Stream).Close)
	}
	return f.do(what, func() error {
		s := f.streams[d]
		s.Watch(f.ctx)
		return errors.Join(queue(s), s.Sync(f.ctx))
	})
}

func zeros[T any](f *fixture, d device.Device, n int) device.Buffer[T] {
	return hold(f, "allocate", func() (device.Buffer[T], error) { return device.Alloc[T](d, n) }, device.Buffer[T].Free)
}

func uploaded[T any](f *fixture, d device.Device, xs []T) device.Buffer[T] {
	b := zeros[T](f, d, len(xs))
	f.on(d, "upload", func(s *device.Stream) error { return device.Upload(s, b, xs) })
	return b
}

func slice[T any](f *fixture, b device.Buffer[T], lo, hi int) (part device.Buffer[T]) {
	f.do("slice", func() (err error) { part, err = b.Slice(lo, hi); return err })
	return part
}

// expect is a step that compares a buffer with what the operation should have left there.
func expect[T any](f *fixture, operation string, b device.Buffer[T], want []T) {
	if f.err == nil {
		expectVia(f, operation, b, make([]T, len(want)), want)
	}
}

// expectVia is expect, with the memory to download into.
func expectVia[T any](f *fixture, operation string, b device.Buffer[T], got, want []T) {
	if f.err != nil {
		return
	}
	f.on(b.Device(), operation, func(s *device.Stream) error { return device.Download(s, got, b) })
	f.do(fmt.Sprintf("%s, on %v", operation, b.Device()), func() error { return sameBits(got, want) })
}

// sameBits describes the first difference between two slices of one length.
func sameBits[T any](got, want []T) error {
	if bytes.Equal(elem.Bytes(got), elem.Bytes(want)) {
		return nil
	}
	first, wrong := 0, 0
	for i := range slices.Backward(want) {
		if elem.Bits(got[i]) != elem.Bits(want[i]) {
			first, wrong = i, wrong+1
		}
	}
	return fmt.Errorf("wrong value at %d: %v (%#x), want %v (%#x); %d of %d differ",
		first, got[first], elem.Bits(got[first]), want[first], elem.Bits(want[first]), wrong, len(want))
}

// noise is SplitMix64's number i of a stream, so that data that lands in the wrong place shows.
func noise(stream, i int) uint64 {
	x := (uint64(stream)<<40 + uint64(i) + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func words(stream, n int) []uint32 {
	return setWords(make([]uint32, n), stream)
}

func setWords(xs []uint32, stream int) []uint32 {
	for i := range xs {
		xs[i] = uint32(noise(stream, i))
	}
	return xs
}
