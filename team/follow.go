package team

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranks/remote"
)

// An uplink is the listener of a worker on a rank other than 0.
type uplink struct {
	*rank
	cancel context.CancelCauseFunc // of the worker's functions

	mu     sync.Mutex // keeps the two messages of an answer together
	closed bool
}

// follow runs the worker of a rank other than 0, and returns the outcome that rank 0 announces.
func (r *rank) follow(ctx context.Context, c config, functions registry) error {
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrEnded)
	up := &uplink{rank: r, cancel: cancel}
	crew, err := r.startWorker(working, c, functions, up)
	if err != nil {
		return also(nil, err)
	}
	w := crew.workers[0]
	defer context.AfterFunc(ctx, func() { up.fail(w.failure("Run", context.Cause(ctx))) })()

	verdict := make(chan error, 1)
	go func() {
		end := sync.OnceFunc(func() {
			cancel(ErrEnded)
			close(w.commands)
		})
		defer end()
		verdict <- r.receiveCommands(w.commands, end)
	}()
	err = errors.Join(crew.wait(), w.failure("ending", r.closeDevices()))
	up.close()
	if err := r.sayFarewell(err, tagDone, 0, 1); err != nil {
		r.giveUp(err)
	}
	return <-verdict
}

// receiveCommands fills the worker's queue, which always has room, and so hears of the end at once.
func (r *rank) receiveCommands(queue chan<- *command, end func()) error {
	for {
		m, err := cluster.RecvMessage[byte](r.patient, r.control, 0, cluster.AnyTag)
		if err != nil {
			r.giveUp(err)
			return also(nil, err)
		}
		switch m.Tag {
		case tagCommands:
			var batch []*command
			batch, err = unpack(m.Data)
			for _, c := range batch {
				queue <- c
			}
		case tagEnd:
			end()
		case tagVerdict:
			var f farewell
			if f, err = decode[farewell](m.Data); err == nil {
				return r.accept(f)
			}
		}
		if err != nil {
			r.giveUp(err)
			return also(nil, err)
		}
	}
}

func (r *rank) accept(verdict farewell) error {
	if verdict.Err == nil {
		return nil
	}
	err := verdict.Err.Behind(&cluster.RankError{Rank: 0, Message: verdict.Err.Text})
	if verdict.GaveUp {
		r.giveUp(err)
	}
	return err
}

func (u *uplink) answer(a reply) {
	u.transmit(func() error {
		if err := u.send(u.patient, binary.LittleEndian.AppendUint64(nil, uint64(a.request)), tagAnswer, 0, 1); err != nil {
			return err
		}
		return u.send(u.patient, a.data, tagData, 0, 1)
	})
}

func (u *uplink) fail(err error) {
	u.cancel(err)
	e, _ := errors.AsType[*WorkerError](err)
	u.transmit(func() error {
		data, err := encode(sentFailure{e.Device, e.Step, remote.From(e.Err)})
		if err != nil {
			return err
		}
		return u.send(u.patient, data, tagFailure, 0, 1)
	})
}

func (u *uplink) transmit(send func() error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return
	}
	if err := send(); err != nil {
		u.giveUp(err)
	}
}

// close keeps anything from following the farewell.
func (u *uplink) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
}
