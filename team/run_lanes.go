package team

import (
	"context"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
)

func isGPU(d device.Device) bool { return d.Kind() != device.CPU }

// runOnLanes runs a team whose workers are all in this process.
func runOnLanes(ctx context.Context, c config, controller func(context.Context, *Team) error) (err error) {
	opened, err := device.Open(c.devices)
	if err != nil {
		return also(nil, err)
	}
	defer func() { err = also(err, device.CloseAll(opened)) }()
	devices := slices.SortedFunc(slices.Values(opened), device.Compare)
	if strings.EqualFold(strings.TrimSpace(c.devices), "auto") {
		devices = devices[max(0, slices.IndexFunc(devices, isGPU)):]
	}
	l, err := c.layout(len(devices))
	if err != nil {
		return also(nil, err)
	}
	t := newTeam(ctx, l, registeredNow())
	defer t.cancel(ErrEnded)
	if t.crew, err = startCrew(t.ctx, devices, 0, l, t.functions, t); err != nil {
		return also(nil, err)
	}
	rooms, err := makeRooms(t.crew.workers, l, c.reproducible)
	defer func() {
		for _, r := range rooms {
			err = also(err, r.group.Close())
		}
	}()
	if err != nil {
		return also(also(nil, err), t.crew.dismiss())
	}
	return t.control(controller, func(outcome error) error { return also(outcome, t.crew.wait()) })
}

// makeRooms gives the workers their circles. It also returns the rooms that it had made when it fails.
func makeRooms(workers []*Worker, l layout, reproducible bool) (rooms []*room, err error) {
	var opts []collective.Option
	if reproducible {
		opts = append(opts, collective.Reproducible())
	}
	for s := range spans {
		size := l.seat(s, 0).size
		if s != wholeTeam && size == l.workers {
			for _, w := range workers {
				w.circles[s] = w.circles[wholeTeam]
			}
			continue
		}
		members := make([][]device.Device, l.workers/size)
		for _, w := range workers {
			i := l.seat(s, w.id).circle
			members[i] = append(members[i], w.Device())
		}
		first := len(rooms)
		for _, devices := range members {
			group, err := collective.NewGroup(devices, opts...)
			if err != nil {
				return rooms, err
			}
			rooms = append(rooms, &room{group: group})
		}
		for _, w := range workers {
			seat := l.seat(s, w.id)
			w.circles[s] = laneCircle{rooms[first+seat.circle], seat.rank}
		}
	}
	return rooms, nil
}
