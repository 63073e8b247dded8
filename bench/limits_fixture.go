package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
)

// A word is the element of every test, as in nccl-tests.
type word = float32

const wordBytes = 4

// pattern is word i of a source. It is never 0, which destinations start as; it does not repeat at a
// power of two; and sums of it over any group are exact.
func pattern(source, i int) word { return word(1 + (i+31*source)%2039) }

func patterned(source, n int) []word {
	words := make([]word, n)
	for i := range words {
		words[i] = pattern(source, i)
	}
	return words
}

func verifyWords(got []word, want func(i int) word) error {
	for i, w := range got {
		if w != want(i) {
			return fmt.Errorf("wrong result: element %d is %v, not %v", i, w, want(i))
		}
	}
	return nil
}

func ofSource(source int) func(int) word { return func(i int) word { return pattern(source, i) } }

// A fixture owns a probe's streams and buffers, and keeps the first error in making them. After that error its methods
// return zero values, so a probe checks err once.
type fixture struct {
	ctx     context.Context
	err     error
	closers []func() error
}

// keep takes the result of making a resource, and the function that releases it.
func (fx *fixture) keep(close func() error, err error) {
	if fx.err = err; err == nil {
		fx.closers = append(fx.closers, close)
	}
}

func (fx *fixture) close() error {
	var errs []error
	for _, close := range slices.Backward(fx.closers) {
		errs = append(errs, close())
	}
	return errors.Join(errs...)
}

func (fx *fixture) stream(d device.Device) *device.Stream {
	if fx.err != nil {
		return nil
	}
	s, err := d.NewStream()
	if fx.keep(s.Close, err); err == nil {
		s.Watch(fx.ctx)
	}
	return s
}

// zeros returns n zero words on a stream's device.
func (fx *fixture) zeros(s *device.Stream, n int) (b device.Buffer[word]) {
	if fx.err == nil {
		var err error
		b, err = device.Alloc[word](s.Device(), n)
		fx.keep(b.Free, err)
	}
	return b
}

// source returns n words of a pattern on a stream's device.
func (fx *fixture) source(s *device.Stream, source, n int) device.Buffer[word] {
	b := fx.zeros(s, n)
	if fx.err == nil {
		fx.err = errors.Join(device.Upload(s, b, patterned(source, n)), s.Sync(fx.ctx))
	}
	return b
}

// host returns a copy of words in pinned memory, or words itself.
func (fx *fixture) host(d device.Device, words []word, pinned bool) []word {
	if fx.err != nil || !pinned {
		return words
	}
	p, err := device.AllocPinned[word](d, len(words))
	if fx.keep(p.Free, err); err != nil {
		return nil
	}
	copy(p.Slice(), words)
	return p.Slice()
}

func (fx *fixture) verify(s *device.Stream, b device.Buffer[word], want func(i int) word) error {
	got := make([]word, b.Len())
	if err := errors.Join(device.Download(s, got, b), s.Sync(fx.ctx)); err != nil {
		return err
	}
	return verifyWords(got, want)
}

// queued returns a function that queues an operation n times, and waits once.
func (fx *fixture) queued(s *device.Stream, f func() error) func(n int) error {
	return func(n int) error { return errors.Join(times(f)(n), s.Sync(fx.ctx)) }
}

func times(f func() error) func(n int) error {
	return func(n int) error {
		for range n {
			if err := f(); err != nil {
				return err
			}
		}
		return nil
	}
}
