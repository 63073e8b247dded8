package bench

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/fanfold/fanfold/internal/schedulers"
)

// A Config is one way to run the work. Its fields mean what the job-file keys of the same names do.
type Config struct {
	// Devices is a spec for [github.com/fanfold/fanfold/device.Open].
	Devices string `json:"devices"`
	// Scheduler is adaptive, first-idle, round-robin or simple.
	Scheduler string `json:"scheduler"`
	// Batch is the items in a batch, and Lanes the lanes of each device. Zero is auto.
	Batch int  `json:"batch"`
	Lanes int  `json:"lanes"`
	Sync  bool `json:"sync"`
}

// canonical spells alike the configurations that run alike.
func (c Config) canonical() Config {
	c.Devices = cmp.Or(strings.Join(strings.Fields(c.Devices), ""), "auto")
	c.Scheduler = schedulers.Resolve(c.Scheduler, c.Batch)
	if c.Sync {
		c.Lanes = 0
	}
	return c
}

// String names the configuration as a Go sub-benchmark, such as
// "devices=cpu/scheduler=adaptive/batch=auto/lanes=2/mode=async".
func (c Config) String() string {
	return fmt.Sprintf("devices=%s/scheduler=%s/batch=%s/lanes=%s/mode=%s",
		c.Devices, c.Scheduler, countOrAuto(c.Batch), countOrAuto(c.Lanes), c.mode())
}

// JobLines returns the configuration as lines for a job file.
func (c Config) JobLines() string {
	c = c.canonical()
	return fmt.Sprintf("devices: %s\nscheduler: %s\nbatch: %s\nlanes: %s\nsync: %t\n",
		c.Devices, c.Scheduler, countOrAuto(c.Batch), countOrAuto(c.Lanes), c.Sync)
}

// cells are the columns that name a configuration in a table.
func (c Config) cells() []string {
	return []string{c.Devices, c.Scheduler, countOrAuto(c.Batch), countOrAuto(c.Lanes), c.mode()}
}

var configHeadings = []string{"devices", "scheduler", "batch", "lanes", "mode"}

// phrase names a configuration in a sentence.
func (c Config) phrase() string {
	return fmt.Sprintf("%s, %s, batch %s, lanes %s, %s", c.Devices, c.Scheduler, countOrAuto(c.Batch), countOrAuto(c.Lanes), c.mode())
}

func (c Config) mode() string {
	if c.Sync {
		return "sync"
	}
	return "async"
}

func countOrAuto(n int) string {
	if n == 0 {
		return "auto"
	}
	return strconv.Itoa(n)
}
