package bench

import (
	"runtime"
	"slices"

	"github.com/fanfold/fanfold/device"
)

func (o Options) hasValues() bool {
	return len(o.Devices)+len(o.Schedulers)+len(o.Batches)+len(o.Lanes)+len(o.Sync) > 0
}

// combinations returns base with every combination of the options' values.
func (o Options) combinations(base Config) []Config {
	cs := vary([]Config{base}, o.Devices, setDevices)
	cs = vary(cs, o.Schedulers, setScheduler)
	cs = vary(cs, o.Sync, setSync)
	cs = vary(cs, o.Lanes, setLanes)
	return distinct(vary(cs, o.Batches, setBatch))
}

func setDevices(c *Config, v string)   { c.Devices = v }
func setScheduler(c *Config, v string) { c.Scheduler = v }
func setBatch(c *Config, v int)        { c.Batch = v }
func setLanes(c *Config, v int)        { c.Lanes = v }
func setSync(c *Config, v bool)        { c.Sync = v }

// vary returns each configuration with each value. With no values it returns cs.
func vary[T any](cs []Config, values []T, set func(*Config, T)) []Config {
	if len(values) == 0 {
		return cs
	}
	var varied []Config
	for _, c := range cs {
		for _, v := range values {
			set(&c, v)
			varied = append(varied, c)
		}
	}
	return varied
}

// distinct keeps the first of the configurations that run alike.
func distinct(cs []Config) []Config {
	var kept []Config
	for _, c := range cs {
		if c = c.canonical(); !slices.Contains(kept, c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// defaultSweep varies one field of base at a time. ds are base's devices, and items is negative if unknown.
func defaultSweep(base Config, ds []device.Device, items int) []Config {
	mostLanes := min(runtime.GOMAXPROCS(0), maxLanes)
	if slices.ContainsFunc(ds, asynchronous) {
		mostLanes = 8
	}
	var lanes []int
	for n := 1; n < mostLanes; n *= 2 {
		lanes = append(lanes, n)
	}
	one, async := []Config{base}, base
	async.Sync = false
	cs := slices.Concat(one,
		vary(one, defaultBatches(items), setBatch),
		vary([]Config{async}, append(lanes, mostLanes), setLanes),
		vary(one, []bool{false, true}, setSync))
	if len(ds) > 1 {
		cs = append(cs, vary(one, []string{"adaptive", "first-idle", "round-robin"}, setScheduler)...)
	}
	if base.canonical().Devices == "auto" {
		for _, d := range ds {
			if !onHost(d) {
				cs = append(cs, vary(one, []string{"cpu", d.Kind().String()}, setDevices)...)
			}
		}
	}
	return distinct(cs)
}

// defaultBatches returns auto and up to five powers of 8, the largest that make two batches or more.
func defaultBatches(items int) []int {
	if items < 0 {
		items = 1 << 16
	}
	var sizes []int
	for n := 1; n <= min(items/2, 1<<21); n *= 8 {
		sizes = append(sizes, n)
	}
	return append([]int{0}, sizes[max(0, len(sizes)-5):]...)
}
