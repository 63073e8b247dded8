package lanes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/guard"
)

// hookTimeout bounds the wait for device work that a hook queued: hooks have no context.
const hookTimeout = 2 * time.Minute

// open gives the lane its stream and enters it.
func (l *Lane) open() (err error) {
	if l.stream, err = l.device.NewStream(); err != nil {
		return err
	}
	l.arena = dev.NewArena(l.stream)
	return l.Enter()
}

// setUp runs the per-device hooks, on a device's first lane, and then the per-lane ones.
func (l *Lane) setUp() error {
	l.KeepLabels() // so that the goroutines that hooks start are known to belong to no batch
	defer l.KeepLabels()
	if err := l.open(); err != nil {
		return err
	}
	if l.index == 0 {
		if err := l.runSetups(true); err != nil {
			return err
		}
		l.siblings.share(slices.Clone(l.values), true)
	}
	<-l.siblings.shared
	if !l.siblings.ok {
		return nil // the first lane reports why
	}
	l.values = slices.Clone(l.siblings.values)
	return l.runSetups(false)
}

func (l *Lane) runSetups(perDevice bool) error {
	for _, h := range l.set.hooks {
		if h.PerDevice != perDevice {
			continue
		}
		if err := l.runHook(func() error {
			value, err := h.Setup(l)
			if err == nil {
				l.values = append(l.values, hookValue{h, value})
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// runHook calls a hook, completes its device work so that other lanes see it, and releases its
// scratch.
func (l *Lane) runHook(hook func() error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), hookTimeout)
	defer cancel()
	defer l.arena.Release()
	defer func() {
		if l.device.Err() == nil {
			err = errors.Join(err, l.stream.Sync(ctx))
		}
	}()
	l.stream.Watch(ctx)
	return hook()
}

// setUpEnded records how setUp ended, and frees the lanes that wait for this one.
func (l *Lane) setUpEnded(err error) {
	if l.index == 0 {
		l.siblings.share(nil, false)
	}
	l.set.report(l, "setup", err)
}

// Exit tears the lane down. Its goroutine calls it last, and it may not return.
func (l *Lane) Exit() {
	l.tearDown(l.set.alive.Done)
}

// tearDown undoes the setups that succeeded, last first, closes the lane and calls next. It is
// written with continuations so that a hook's Goexit skips none of that.
func (l *Lane) tearDown(next func()) {
	l.runTeardowns(false, func() {
		if l.index > 0 {
			l.close()
			l.siblings.followers.Done()
			next()
			return
		}
		l.siblings.followers.Wait()
		l.runTeardowns(true, func() {
			l.close()
			next()
		})
	})
}

func (l *Lane) runTeardowns(perDevice bool, next func()) {
	last := len(l.values) - 1
	if last < 0 || l.values[last].hook.PerDevice != perDevice {
		next()
		return
	}
	v := l.values[last]
	guard.Then(func() error {
		return l.runHook(func() error { return v.hook.Teardown(l, v.value) })
	}, func(err error) {
		l.values = l.values[:last]
		l.set.report(l, "teardown", err)
		l.runTeardowns(perDevice, next)
	})
}

// close leaves out the errors of a device that is lost or closed, which were reported where they
// mattered.
func (l *Lane) close() {
	if l.stream == nil {
		return
	}
	err := l.arena.Close()
	l.Leave()
	if err = errors.Join(err, l.stream.Close()); err != nil && l.device.Err() == nil {
		l.set.report(l, "teardown", fmt.Errorf("closing its stream: %w", err))
	}
}
