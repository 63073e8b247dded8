package team

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranks/remote"
)

// An uplink is the replySink of a worker on a rank other than 0: it sends to rank 0.
type uplink struct {
	*rank
	cancel context.CancelCauseFunc // of the worker's functions

	mu     sync.Mutex // keeps the two messages of an answer together
	closed bool
}

// runNonRoot runs the worker of a rank other than 0, and returns the outcome that rank 0 announces.
func (r *rank) runNonRoot(ctx context.Context, c config, functions registry) error {
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrEnded)
	up := &uplink{rank: r, cancel: cancel}
	local, err := r.startWorker(working, c, functions, up)
	if err != nil {
		return addError(nil, err)
	}
	w := local.workers[0]
	defer context.AfterFunc(ctx, func() { up.fail(w.failure("Run", context.Cause(ctx))) })()

	outcome := make(chan error, 1)
	go func() {
		end := sync.OnceFunc(func() {
			cancel(ErrEnded)
			close(w.commands)
		})
		defer end()
		outcome <- r.receiveCommands(w.commands, end)
	}()
	err = errors.Join(local.wait(), w.failure("ending", r.closeDevices()))
	up.close()
	if err := r.sendFinalStatus(err, tagDone, 0, 1); err != nil {
		r.giveUp(err)
	}
	return <-outcome
}

// receiveCommands fills the worker's queue, which always has room, so it never blocks there and
// hears of the end at once. It returns the team's outcome.
func (r *rank) receiveCommands(queue chan<- *command, end func()) error {
	for {
		m, err := cluster.RecvMessage[byte](r.commCtx, r.control, 0, cluster.AnyTag)
		if err != nil {
			r.giveUp(err)
			return addError(nil, err)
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
		case tagOutcome:
			var f finalStatus
			if f, err = decode[finalStatus](m.Data); err == nil {
				return r.accept(f)
			}
		}
		if err != nil {
			r.giveUp(err)
			return addError(nil, err)
		}
	}
}

// accept turns rank 0's last message into this rank's result.
func (r *rank) accept(outcome finalStatus) error {
	if outcome.Err == nil {
		return nil
	}
	err := &cluster.RankError{Rank: 0, Message: outcome.Err.Text, Err: outcome.Err.Unwrap()}
	if outcome.GaveUp {
		r.giveUp(err)
	}
	return err
}

func (u *uplink) answer(a reply) {
	u.transmit(func() error {
		if err := u.send(u.commCtx, binary.LittleEndian.AppendUint64(nil, uint64(a.request)), tagAnswer, 0, 1); err != nil {
			return err
		}
		return u.send(u.commCtx, a.data, tagData, 0, 1)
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
		return u.send(u.commCtx, data, tagFailure, 0, 1)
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

// close keeps anything from following the finalStatus.
func (u *uplink) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
}
