package team

import (
	"context"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranks/remote"
)

// Rank 0 sends each other rank batches of commands, then tagEnd, and at the very last tagOutcome.
// Each of those sends back answers and failures, and then tagDone. Every message is received, so
// nothing is pending when the communicator is freed.
const (
	tagCommands = iota // what pack returns
	tagEnd             // empty
	tagOutcome         // an encoded finalStatus
	tagAnswer          // the request's number, followed by tagData
	tagData            // the answer's bytes
	tagFailure         // an encoded sentFailure
	tagDone            // an encoded finalStatus
)

// A finalStatus is the last message between two ranks.
type finalStatus struct {
	Err *remote.Error
	// GaveUp says that the sender has stopped waiting for other ranks, so none may wait for it.
	GaveUp bool
}

const (
	// maxFinalText keeps a finalStatus so short that MPI sends it without waiting for the receiver.
	maxFinalText = 2 << 10
	// finalTimeout is how long a rank that has given up still tries to say so.
	finalTimeout = time.Second
)

// sendFinalStatus sends a finalStatus with err, which may be nil, to the ranks from lo up to hi.
func (r *rank) sendFinalStatus(err error, tag, lo, hi int) error {
	ctx, f := r.commCtx, finalStatus{GaveUp: r.commCtx.Err() != nil}
	if f.GaveUp {
		if err == nil {
			err = context.Cause(ctx)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), finalTimeout)
		defer cancel()
	}
	if err != nil {
		if f.Err = remote.From(err); len(f.Err.Text) > maxFinalText {
			f.Err.Text = f.Err.Text[:maxFinalText] + "..."
		}
	}
	data, err := encode(f)
	if err != nil {
		return err
	}
	return r.send(ctx, data, tag, lo, hi)
}

// send sends data to the ranks from lo up to hi.
func (r *rank) send(ctx context.Context, data []byte, tag, lo, hi int) error {
	for to := lo; to < hi; to++ {
		if err := cluster.Send(ctx, r.control, data, to, tag); err != nil {
			return err
		}
	}
	return nil
}

// A sentFailure is a WorkerError as it travels; its sender is the worker.
type sentFailure struct {
	Device, Step string
	Err          *remote.Error
}
