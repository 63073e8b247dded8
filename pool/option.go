package pool

import (
	"cmp"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/lanes"
)

// An Option says how many lanes to make or how to set them up. A [State] is one.
type Option interface{ sealed }

type (
	sealed = lanes.Option
	option = lanes.OptionFunc
)

// Lanes gives every device n lanes, at most 4096. By default a GPU has 3 to 8, depending on the
// number of cores, and the CPU has one for each remaining core.
func Lanes(n int) Option {
	return option(func(c *lanes.Config) { c.Count = checkedCount(c, n) })
}

// LanesOn gives one device n lanes, whatever [Lanes] says.
func LanesOn(d device.Device, n int) Option {
	return option(func(c *lanes.Config) { c.CountOn[d] = checkedCount(c, n) })
}

func checkedCount(c *lanes.Config, n int) int {
	if n < 1 || n > lanes.MaxPerDevice {
		c.Err = cmp.Or(c.Err, fmt.Errorf("a device needs 1 to %d lanes, not %d", lanes.MaxPerDevice, n))
	}
	return n
}

// LockThreads keeps each CPU lane on one thread from setup to teardown, for native code with
// thread-local state. Waking a locked lane takes tens of microseconds rather than one.
func LockThreads() Option {
	return option(func(c *lanes.Config) { c.Lock = true })
}

// PinCores locks each CPU lane to a thread, and that thread to a core of its own among those the
// process may use. Lanes share cores if they outnumber them. It is an error outside Linux.
func PinCores() Option {
	return option(func(c *lanes.Config) { c.Lock, c.Pin = true, true })
}

// Hooks runs setup on each lane before its first batch, and teardown after its last. Either may
// be nil.
func Hooks(setup, teardown func(*Lane) error) Option {
	call := func(hook func(*Lane) error, l *Lane) error {
		if hook == nil {
			return nil
		}
		return hook(l)
	}
	return PerLane(
		func(l *Lane) (struct{}, error) { return struct{}{}, call(setup, l) },
		func(l *Lane, _ struct{}) error { return call(teardown, l) })
}
