package tally

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
)

// Finish combines the partials into dst, then resets. If it fails, they still add up to the same.
func (t *Tally) Finish(ctx context.Context, dst []byte) error {
	return t.finish(ctx, len(dst), func() error { return t.toHost(ctx, dst) })
}

// FinishOn is Finish into a buffer on any device, on which no work may be queued. If the tally is
// not lowered and every partial is on that buffer's GPU, nothing crosses to the host.
func (t *Tally) FinishOn(ctx context.Context, dst dev.Region) error {
	to := dst
	if err := to.Check(); err != nil {
		return err
	}
	return t.finish(ctx, to.Len(), func() error {
		err := t.toDevice(ctx, to)
		to.SetStale(err != nil)
		return err
	})
}

// FinishUnrounded is Finish for a float sum that has more to be added to it.
func (t *Tally) FinishUnrounded(ctx context.Context) (sum *exact.Sum, err error) {
	if t.digits == nil {
		return nil, errNotLowerable
	}
	err = t.finish(ctx, t.plain.bytes, func() (err error) {
		sum, err = t.unrounded(ctx)
		return err
	})
	return sum, err
}

// Round completes FinishUnrounded: it writes sum to dst, as the result that Inexact speaks of.
func (t *Tally) Round(sum *exact.Sum, dst []byte) {
	sum.Round(t.Type(), dst)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wasInexact = sum.Inexact
}

// Inexact reports whether a digit plane was refused to the last result.
func (t *Tally) Inexact() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.wasInexact
}

func (t *Tally) finish(ctx context.Context, bytes int, combine func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.idle(); err != nil {
		return err
	}
	switch {
	case t.failure != nil:
		return t.failure
	case bytes != t.plain.bytes:
		return fmt.Errorf("%w: the reducer has %d elements and the destination %d", dev.ErrLength, t.Len(), bytes/t.Type().Size())
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	if err := combine(); err != nil {
		return err
	}
	t.wasInexact = t.refused
	return t.reset()
}

func (t *Tally) toDevice(ctx context.Context, dst dev.Region) error {
	d := dst.Device()
	if !d.Info().Asynchronous {
		host, err := dst.Host()
		if err != nil {
			return err
		}
		return t.toHost(ctx, host)
	}
	h, err := holdingsOf(t.plain.sites)
	if err != nil {
		return err
	}
	if !t.Lowered() && len(h.host) == 0 && len(h.gpus) == 1 && h.gpus[0].site.device.Ordinal == d.Ordinal {
		gpu := h.gpus[0]
		return errors.Join(gpu.fuse(ctx, t.plain.pass, dst), gpu.site.drain(ctx))
	}
	result := make([]byte, t.plain.bytes)
	if err := t.toHost(ctx, result); err != nil {
		return err
	}
	s := t.plain.siteOf(d)
	if err := s.openStream(ctx); err != nil {
		return err
	}
	return errors.Join(s.stream.Upload(dst, result), s.drain(ctx))
}

func (t *Tally) toHost(ctx context.Context, dst []byte) error {
	if t.Lowered() {
		sum, err := t.unrounded(ctx)
		if err == nil {
			sum.Round(t.Type(), dst)
		}
		return err
	}
	h, err := holdingsOf(t.plain.sites)
	if err != nil {
		return err
	}
	return t.plain.toHost(ctx, h, dst)
}

func (t *Tally) unrounded(ctx context.Context) (_ *exact.Sum, err error) {
	sum := &exact.Sum{Len: t.Len(), Inexact: t.refused}
	for i := range t.digits {
		if sum.Digits[i], err = combined[int64](ctx, &t.digits[i]); err != nil {
			return nil, err
		}
	}
	if sum.Rest, err = combined[float64](ctx, t.rest); err != nil {
		return nil, err
	}
	if t.rest != &t.plain {
		terms, err := combined[float32](ctx, &t.plain)
		if err != nil {
			return nil, err
		}
		for bin, x := range terms {
			sum.AddTerm(bin, float64(x))
		}
	}
	return sum, nil
}

// combined returns the sum of a plane's partials, or nil if none is in use.
func combined[T int64 | float32 | float64](ctx context.Context, p *plane) ([]T, error) {
	h, err := holdingsOf(p.sites)
	if err != nil || h.empty() {
		return nil, err
	}
	bins := make([]T, p.bytes/p.pass.Type.Size())
	return bins, p.toHost(ctx, h, elem.Bytes(bins))
}
