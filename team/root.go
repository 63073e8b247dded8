package team

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/fanfold/fanfold/cluster"
)

// startRoot starts the traffic of rank 0 with the other ranks, on goroutines of its own so that neither
// the controller nor worker 0 can hold it up. finish ends it, and sends the ranks the outcome.
func (r *rank) startRoot(t *Team) (finish func(outcome error) error) {
	var traffic sync.WaitGroup
	var sendErr, receiveErr, endErr error
	failOn := func(err error) error {
		if err != nil {
			t.fail(err)
			r.giveUp(err)
		}
		return err
	}
	if r.layout.workers > 1 {
		t.remote = make(chan *command, queueCapacity)
		traffic.Go(func() { sendErr = failOn(r.sendCommands(t.remote)) })
		traffic.Go(func() { receiveErr = failOn(r.receiveReplies(t, &endErr)) })
	}
	return func(outcome error) error {
		outcome = addError(addError(outcome, t.local.wait()), r.closeDevices())
		traffic.Wait()
		if receiveErr == nil {
			receiveErr = sendErr
		}
		outcome = addError(addError(outcome, endErr), receiveErr)
		return addError(outcome, r.sendFinalStatus(outcome, tagOutcome, 1, r.layout.workers))
	}
}

// sendCommands forwards commands until there are no more. Those that are waiting share a message, if
// they have the same target.
func (r *rank) sendCommands(commands <-chan *command) error {
	var batch []*command
	for c := range commands {
		if len(batch) > 0 && batch[0].Target != c.Target {
			if err := r.sendBatch(batch); err != nil {
				return err
			}
			batch = nil
		}
		if batch = append(batch, c); len(commands) == 0 {
			if err := r.sendBatch(batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	return r.send(r.commCtx, nil, tagEnd, 1, r.layout.workers)
}

func (r *rank) sendBatch(batch []*command) error {
	data := pack(batch)
	if to := batch[0].Target; to != allWorkers {
		return r.send(r.commCtx, data, tagCommands, to, to+1)
	}
	return r.send(r.commCtx, data, tagCommands, 1, r.layout.workers)
}

// receiveReplies serves the other ranks until all are done, and adds to endErr the errors
// that they had in shutting down.
func (r *rank) receiveReplies(t *Team, endErr *error) error {
	for left := r.layout.workers - 1; left > 0; {
		m, err := cluster.RecvMessage[byte](r.commCtx, r.control, cluster.AnySource, cluster.AnyTag)
		if err != nil {
			return err
		}
		switch m.Tag {
		case tagAnswer:
			body, err := cluster.RecvMessage[byte](r.commCtx, r.control, m.Source, tagData)
			if err != nil {
				return err
			}
			a := reply{request: int64(binary.LittleEndian.Uint64(m.Data)), worker: m.Source}
			if len(body.Data) > 0 {
				a.data = body.Data
			}
			t.answer(a)
		case tagFailure:
			f, err := decode[sentFailure](m.Data)
			if err != nil {
				return err
			}
			t.fail(&WorkerError{Worker: m.Source, Device: f.Device, Step: f.Step, Err: f.Err})
		case tagDone:
			f, err := decode[finalStatus](m.Data)
			if err != nil {
				return err
			}
			if f.GaveUp {
				return fmt.Errorf("rank %d has left: %w", m.Source, f.Err)
			}
			if left--; f.Err != nil {
				*endErr = errors.Join(*endErr, f.Err)
			}
		}
		m.Release()
	}
	return nil
}
