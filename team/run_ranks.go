package team

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/ranks/nodeshare"
	"github.com/fanfold/fanfold/internal/ranks/ranklink"
)

// A rank is this process's part in a team of ranks.
type rank struct {
	// patient is the context of all MPI calls. It outlasts the caller's, so that the ranks can end
	// together and leave nothing pending.
	patient context.Context
	giveUp  context.CancelCauseFunc

	control *cluster.Comm // for commands and replies
	comms   []*cluster.Comm
	devices []device.Device
	layout  layout
	localID int
}

// runOnRanks runs this rank's worker, and on rank 0 the controller too.
func runOnRanks(ctx context.Context, world *cluster.Comm, c config, controller func(context.Context, *Team) error) (err error) {
	r := &rank{}
	r.patient, r.giveUp = context.WithCancelCause(context.WithoutCancel(ctx))
	defer r.giveUp(nil)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(2 * backend.Grace()): // a busy GPU alone may take the grace
			r.giveUp(fmt.Errorf("the other ranks did not end in time: %w", context.Cause(ctx)))
		case <-r.patient.Done():
		}
	})()
	defer func() { err = also(err, r.close()) }()

	functions := registeredNow()
	if err := r.open(world, c, functions); err != nil {
		return also(nil, err)
	}
	if world.Rank() != 0 {
		return r.follow(ctx, c, functions)
	}
	t := newTeam(ctx, r.layout, functions)
	defer t.cancel(ErrEnded)
	if t.crew, err = r.startWorker(t.ctx, c, functions, t); err != nil {
		return also(nil, err)
	}
	return t.control(controller, r.lead(t))
}

// terms are what all ranks must have alike.
type terms struct {
	Groups       int
	Reproducible bool
	Functions    map[string]string
}

func (r *rank) open(world *cluster.Comm, c config, functions registry) (err error) {
	if r.control, err = r.split(world, 0); err != nil {
		return err
	}
	root, err := cluster.BroadcastValue(r.patient, r.control, terms{c.groups, c.reproducible, functions.signatures()}, 0)
	if err != nil {
		return err
	}
	if root.Groups != c.groups || root.Reproducible != c.reproducible {
		err = errors.New("the Groups and Reproducible options differ from those of rank 0")
	} else if err = functions.match(root.Functions); err == nil {
		r.layout, err = c.layout(world.Size())
	}
	if err := r.control.Agree(r.patient, err); err != nil {
		return err
	}
	node, err := world.Node(r.patient) // made once, however many teams there are
	if err != nil {
		return err
	}
	r.localID = node.Rank()
	r.devices, err = nodeshare.Open(r.patient, world, c.devices)
	return err
}

// split makes a communicator that lasts as long as the team, whatever the parent's settings.
func (r *rank) split(parent *cluster.Comm, color int) (*cluster.Comm, error) {
	comm, err := parent.Split(r.patient, color, parent.Rank())
	if err == nil {
		comm.SetChecking(true)
		r.comms = append(r.comms, comm)
	}
	return comm, err
}

func (r *rank) startWorker(ctx context.Context, c config, functions registry, to listener) (*crew, error) {
	d := r.devices[max(0, slices.IndexFunc(r.devices, isGPU))]
	crew, err := startCrew(ctx, []device.Device{d}, r.control.Rank(), r.layout, functions, to)
	err = r.control.Agree(r.patient, err)
	for s := wholeTeam; s < spans && err == nil; s++ {
		w := crew.workers[0]
		w.localID = r.localID
		err = r.control.Agree(r.patient, r.connect(w, s, ranklink.Options{Reproducible: c.reproducible, Interrupt: ctx}))
	}
	if err != nil && crew != nil {
		return nil, errors.Join(err, crew.dismiss())
	}
	return crew, err
}

// connect gives the worker its circle for a span.
func (r *rank) connect(w *Worker, s span, o ranklink.Options) (err error) {
	seat := r.layout.seat(s, w.id)
	if s != wholeTeam && seat.size == r.layout.workers {
		w.circles[s] = w.circles[wholeTeam]
		return nil
	}
	comm := cluster.Self()
	if seat.size > 1 {
		if comm, err = r.split(r.control, seat.circle); err != nil {
			return err
		}
	}
	link, err := ranklink.Open(r.patient, comm, w.lane.Device(), o)
	if err == nil {
		w.circles[s] = &rankCircle{patient: r.patient, comm: comm, link: link}
	}
	return err
}

func (r *rank) closeDevices() error {
	devices := r.devices
	r.devices = nil
	return device.CloseAll(devices)
}

// close keeps the communicators of a team that was given up: MPI would use their numbers again, and
// deliver what is still pending on them to others.
func (r *rank) close() error {
	err := r.closeDevices()
	if r.patient.Err() == nil {
		for _, comm := range r.comms {
			err = errors.Join(err, comm.Close())
		}
	}
	return err
}
