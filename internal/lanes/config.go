package lanes

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/fanfold/fanfold/internal/dev"
)

// MaxPerDevice is the most lanes that one device can have.
const MaxPerDevice = 4096

// An Option changes a Config. Its method is unexported so that the set of options is closed.
type Option interface{ apply(*Config) }

// OptionFunc is the one kind of Option.
type OptionFunc func(*Config)

func (f OptionFunc) apply(c *Config) { f(c) }

// Config says how many lanes to make and how to set them up.
type Config struct {
	// Inline lanes have no goroutines: callers enter them.
	Inline    bool
	Lock, Pin bool
	// Count, if set, applies to the devices that CountOn leaves out.
	Count   int
	CountOn map[dev.Handle]int
	// MaxBatchOn is the most items that the lanes of a device have room for, where that is known.
	MaxBatchOn map[dev.Handle]int
	Hooks      []*Hook
	// Err is the first bad argument given to an option.
	Err error
}

// A Hook makes a value before a lane's first batch, and disposes of it after the last.
type Hook struct {
	// PerDevice hooks run on the first lane of each device, and its other lanes share the value.
	PerDevice bool
	Setup     func(*Lane) (any, error)
	Teardown  func(*Lane, any) error
}

// Configure applies options to a zero Config.
func Configure[O Option](opts []O) Config {
	c := Config{CountOn: map[dev.Handle]int{}}
	for _, opt := range opts {
		if Option(opt) == nil {
			c.Err = errors.New("a pool option is nil")
			break
		}
		opt.apply(&c)
	}
	return c
}

func (c *Config) validate(devices []dev.Handle) error {
	if c.Err != nil {
		return c.Err
	}
	if len(devices) == 0 {
		return errors.New("no devices")
	}
	if c.Inline && c.Lock {
		return errors.New("sync mode runs on the caller's thread, so its lanes cannot be locked or pinned")
	}
	for i, d := range devices {
		if d == nil {
			return fmt.Errorf("device %d is nil", i)
		}
		if slices.Index(devices, d) != i {
			return fmt.Errorf("%v is listed twice", d)
		}
		if err := d.Err(); err != nil {
			return fmt.Errorf("%v: %w", d, err)
		}
	}
	for d := range c.CountOn {
		if !slices.Contains(devices, d) {
			return fmt.Errorf("lanes were asked for on %v, which is not among the devices", d)
		}
	}
	return nil
}

// An asynchronous device needs three lanes to upload, compute and download at once. Up to eight pay
// off when there are cores for them, because each stages ordinary memory on its own core.
const minAsyncLanes, maxAsyncLanes = 3, 8

// counts gives the number of lanes of each device. By default, those that compute on the host share
// the cores that are not feeding an asynchronous device.
func (c *Config) counts(devices []dev.Handle) []int {
	cores := runtime.GOMAXPROCS(0)
	accelerators, cpuCores := 0, 0
	for _, d := range devices {
		cpuCores += d.Cores()
		if dev.Of(d).Info().Asynchronous {
			accelerators++
		}
	}
	counts := make([]int, len(devices))
	feeders := 0
	for i, d := range devices {
		switch {
		case c.CountOn[d] > 0:
			counts[i] = c.CountOn[d]
		case c.Count > 0:
			counts[i] = c.Count
		case c.Inline:
			counts[i] = 1
		case dev.Of(d).Info().Asynchronous:
			counts[i] = min(max(cores/2/accelerators, minAsyncLanes), maxAsyncLanes)
		}
		if dev.Of(d).Info().Asynchronous {
			feeders += counts[i]
		}
	}
	for i, d := range devices {
		if counts[i] == 0 {
			counts[i] = max(1, d.Cores()*min(cpuCores, cores-feeders)/cpuCores)
		}
	}
	return counts
}
