package dispatcher

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// deviceLanes is what the dispatcher keeps for a device beside its scheduler.DeviceState.
type deviceLanes[I, O any] struct {
	idle           []*worker[I, O] // the last to finish is on top: its core is awake and its cache warm
	device         device.Device
	locked         bool // its lanes are tied to threads
	exclusive      bool // its one running batch is to stay the only one
	failuresInARow int
	lastErr        error // why it was retired
}

// addWorkers makes a worker for each lane, all idle.
func (d *WorkDispatcher[I, O]) addWorkers(devices []device.Device, all []*lanes.Lane) {
	d.states = make([]scheduler.DeviceState, len(devices))
	d.syncView = make([]scheduler.DeviceState, len(devices))
	d.devices = make([]deviceLanes[I, O], len(devices))
	d.workers, d.lanes = make([]*worker[I, O], len(all)), make([]*pool.Lane, len(all))
	d.busy = len(all)
	for i, l := range slices.Backward(all) { // so that a device's first lane is the first to be used
		d.lanes[i] = poolbridge.PublicLane(l)
		dev := slices.Index(devices, d.lanes[i].Device())
		d.devices[dev].device, d.devices[dev].locked = devices[dev], l.Locked()
		d.states[dev].Lanes++
		d.addWorker(l, dev)
	}
}

// addWorker gives a lane that counts as busy a new worker, and releases it.
func (d *WorkDispatcher[I, O]) addWorker(l *lanes.Lane, dev int) *worker[I, O] {
	w := &worker[I, O]{d: d, lane: l, device: dev, wake: make(chan struct{}, 1)}
	w.batch.lane = d.lanes[l.ID()]
	if d.labels || len(d.observers) > 0 {
		w.batch.watch = &stopwatch{lane: l, public: w.batch.lane}
	}
	d.workers[l.ID()] = w
	d.release(w, 0)
	return w
}

// occupy takes an idle lane of a device for a batch of n items.
func (d *WorkDispatcher[I, O]) occupy(dev, n int) *worker[I, O] {
	idle := &d.devices[dev].idle
	w := (*idle)[len(*idle)-1]
	*idle = (*idle)[:len(*idle)-1]
	d.states[dev].Idle--
	d.states[dev].Load += n
	d.idle--
	d.busy++
	return w
}

// release undoes occupy. The lane is the next one to be taken.
func (d *WorkDispatcher[I, O]) release(w *worker[I, O], n int) {
	d.devices[w.device].idle = append(d.devices[w.device].idle, w)
	d.busy--
	d.lastFreed = w.device
	w.run = nil
	if s := w.current(); s == laneRunning || s == laneFetching { // one whose offer was withdrawn may be parked
		w.state = laneIdle
	}
	state := &d.states[w.device]
	state.Load -= n
	if !state.Retired {
		state.Idle++
		d.idle++
	}
}

// showIdle shows a device's idle lanes to the policy, or hides them.
func (d *WorkDispatcher[I, O]) showIdle(dev int, shown bool) {
	n := 0
	if shown && !d.states[dev].Retired {
		n = len(d.devices[dev].idle)
	}
	d.idle += n - d.states[dev].Idle
	d.states[dev].Idle = n
}

// checkDevices readies the devices for a run. Those that were retired for failing get one more
// chance, since what made them fail may have been the last run's work.
func (d *WorkDispatcher[I, O]) checkDevices() error {
	for i := range d.devices {
		dev := &d.devices[i]
		switch err := dev.device.Err(); {
		case err != nil && !d.tolerant():
			return fmt.Errorf("dispatcher: %v: %w", dev.device, err)
		case err != nil:
			d.setRetired(i, err)
		}
	}
	if d.tolerant() && (len(d.runs) == 0 || d.checkSomeDeviceLeft() != nil) {
		d.reinstate()
	}
	return d.endRunsIfNoDevice()
}

// endRunsIfNoDevice ends every run if all devices are retired, and returns the error that it gave them.
func (d *WorkDispatcher[I, O]) endRunsIfNoDevice() error {
	err := d.checkSomeDeviceLeft()
	if err != nil {
		d.endRuns(err)
	}
	return err
}

func (d *WorkDispatcher[I, O]) setRetired(dev int, why error) {
	d.devices[dev].lastErr, d.states[dev].Retired = why, why != nil
	d.showIdle(dev, true)
}

func (d *WorkDispatcher[I, O]) checkSomeDeviceLeft() error {
	if slices.ContainsFunc(d.states, func(s scheduler.DeviceState) bool { return !s.Retired }) {
		return nil
	}
	all := []error{ErrNoDevices}
	for _, dev := range d.devices {
		all = append(all, fmt.Errorf("%v: %w", dev.device, dev.lastErr))
	}
	return errors.Join(all...)
}

// countFailure counts a failure against a device, and returns the devices that this retires. While every
// device is failing, either the work is to blame or the wrong device was retired: all stay in use,
// and the batch's retries decide.
func (d *WorkDispatcher[I, O]) countFailure(dev int, failure error, movable bool) (retired []int) {
	if d.states[dev].Retired {
		return nil
	}
	if d.devices[dev].device.Err() != nil {
		return d.retireLost()
	}
	d.devices[dev].failuresInARow++
	if !movable || d.retireAfter == 0 || d.devices[dev].failuresInARow < d.retireAfter {
		return nil
	}
	for other := range d.devices {
		if d.devices[other].failuresInARow == 0 && !d.states[other].Retired {
			d.setRetired(dev, failure)
			return []int{dev}
		}
	}
	d.reinstate()
	return nil
}

// retireLost retires every device that is lost, since a GPU takes all its logical devices with it.
func (d *WorkDispatcher[I, O]) retireLost() (retired []int) {
	for i := range d.devices {
		if lost := d.devices[i].device.Err(); lost != nil && !d.states[i].Retired {
			d.setRetired(i, lost)
			retired = append(retired, i)
		}
	}
	if d.checkSomeDeviceLeft() != nil {
		d.reinstate()
	}
	return retired
}

// reinstate gives the devices that were retired for failing, but are not lost, one more chance.
func (d *WorkDispatcher[I, O]) reinstate() {
	for i := range d.devices {
		if d.states[i].Retired && d.devices[i].device.Err() == nil {
			d.devices[i].failuresInARow = d.retireAfter - 1
			d.setRetired(i, nil)
		}
	}
}

// announceRetired tells the observers, and ends the runs that have no device left.
func (d *WorkDispatcher[I, O]) announceRetired(r *run[I, O], dev int) {
	_ = d.endRunsIfNoDevice() // the runs return it
	r.guarded(StageObserve, func() {
		r.emit(Event{Kind: DeviceRetired, Start: time.Now(), Device: d.devices[dev].device, Err: d.devices[dev].lastErr})
	})
}
