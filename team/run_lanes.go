package team

import (
	"context"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

// isAccelerator is true of the devices that workers prefer: those with memory of their own.
func isAccelerator(d device.Device) bool { return !bridge.Device(d).Info().HostAddressable }

// runOnLanes runs a team whose workers are all in this process.
func runOnLanes(ctx context.Context, c config, controller func(context.Context, *Team) error) (err error) {
	opened, err := device.Open(c.devices)
	if err != nil {
		return addError(nil, err)
	}
	defer func() { err = addError(err, device.CloseAll(opened)) }()
	devices := slices.SortedFunc(slices.Values(opened), device.Compare)
	if strings.EqualFold(strings.TrimSpace(c.devices), "auto") {
		devices = devices[max(0, slices.IndexFunc(devices, isAccelerator)):]
	}
	l, err := c.layout(len(devices))
	if err != nil {
		return addError(nil, err)
	}
	t := newTeam(ctx, l, registeredNow())
	defer t.cancel(ErrEnded)
	if t.local, err = startWorkers(t.ctx, devices, 0, l, t.functions, t); err != nil {
		return addError(nil, err)
	}
	shared, err := connectLanes(t.local.workers, l, c.reproducible)
	defer func() {
		for _, r := range shared {
			err = addError(err, r.group.Close())
		}
	}()
	if err != nil {
		return addError(addError(nil, err), t.local.stop())
	}
	return t.control(controller, func(outcome error) error { return addError(outcome, t.local.wait()) })
}

// connectLanes gives the workers their communicators. The caller closes what it returns, after an error too.
func connectLanes(workers []*Worker, l layout, reproducible bool) (shared []*rendezvous, err error) {
	var opts []collective.Option
	if reproducible {
		opts = append(opts, collective.Reproducible())
	}
	for s := range partitionCount {
		size := l.place(s, 0).size
		if s != wholeTeam && size == l.workers {
			for _, w := range workers {
				w.comms[s] = w.comms[wholeTeam]
			}
			continue
		}
		members := make([][]device.Device, l.workers/size)
		for _, w := range workers {
			i := l.place(s, w.id).comm
			members[i] = append(members[i], w.Device())
		}
		first := len(shared)
		for _, devices := range members {
			group, err := collective.NewGroup(devices, opts...)
			if err != nil {
				return shared, err
			}
			shared = append(shared, &rendezvous{group: group})
		}
		for _, w := range workers {
			at := l.place(s, w.id)
			w.comms[s] = laneComm{shared[first+at.comm], at.rank}
		}
	}
	return shared, nil
}
