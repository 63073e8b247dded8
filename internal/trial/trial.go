// Package trial lets package bench run a job again and again, under other settings and with no
// output files. It also holds what the settings of a job file mean, so that both agree.
package trial

import (
	"context"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/kernel"
)

// Settings are the keys of a job file that decide its speed. Zero stands for a key left out.
type Settings struct {
	Devices, Scheduler string
	Batch, Lanes       int
	Sync               bool
}

// Open checks a *job.Job against its files. If items is positive, each sweep point runs no more
// than so many. Package job sets it.
var Open func(job any, items int) (Job, error)

// A Job is a job with its inputs open.
type Job interface {
	Describe() Description
	// OpenDevices returns the devices of a spec with the work compiled for them. Close closes them.
	OpenDevices(ctx context.Context, spec string, warn func(string)) ([]device.Device, error)
	Start(ds []device.Device, s Settings, observers []dispatcher.Observer) (Engine, error)
	Close() error
}

// A Description is what is known of a job before it runs.
type Description struct {
	Path     string
	Settings Settings
	// Items is the number of items at each of the sweep's Points.
	Items, Points int
	// Identity holds the parts that decide the answer.
	Identity map[string]string
	// Results are the outputs and the tallies.
	Results []Array
}

// An Array is an output or a tally, over all sweep points.
type Array struct {
	Name  string
	Type  kernel.Type
	Bytes int64
}

// A Sink takes the bytes of a result from a position on. Many lanes call it at once.
type Sink func(result int, at int64, data []byte) error

// An Engine is a job's dispatcher and reducers.
type Engine interface {
	// Run runs every sweep point. With a nil sink the results are dropped.
	Run(ctx context.Context, to Sink) error
	Close() error
}
