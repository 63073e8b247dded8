package spread

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A Failure is a batch that failed on some rank.
type Failure struct {
	Rank        int
	Offset, Len int
	Err         error
}

// Failures lists the failed batches of all ranks, in item order. It takes the error of a plain
// dispatcher too.
func Failures(err error) (all []Failure) {
	e, ok := errors.AsType[*runError](err)
	if !ok {
		return ownFailures(0, err)
	}
	for rank, t := range e.troubles {
		if rank == e.rank {
			all = append(all, ownFailures(rank, e.own)...)
			continue
		}
		for _, b := range t.Batches {
			all = append(all, Failure{rank, b.Lo, b.Len(), b.Cause.revive(&cluster.RankError{Rank: rank, Message: b.Cause.Message})})
		}
	}
	slices.SortStableFunc(all, func(a, b Failure) int { return cmp.Compare(a.Offset, b.Offset) })
	return all
}

func ownFailures(rank int, err error) (all []Failure) {
	for _, f := range dispatcher.Failures(err) {
		all = append(all, Failure{rank, f.Offset, f.Len, f})
	}
	return all
}

func isPartial(err error) bool { return errors.Is(err, dispatcher.ErrPartial) }

// echoes reports whether err only says that the run was stopped.
func echoes(err error) bool {
	return errors.Is(err, errStopped) && len(dispatcher.Failures(err)) == 0
}

// sentinels are the errors that errors.Is still finds on another rank. A program must take the same
// turn on every rank, or its next collective hangs.
var sentinels = []error{context.Canceled, context.DeadlineExceeded, device.ErrOutOfMemory, device.ErrLost,
	dispatcher.ErrClosed, dispatcher.ErrNoDevices, cluster.ErrMismatch}

// A cause is an error in a form that travels.
type cause struct {
	Message     string
	Matches     []int // indices of sentinels
	Recoverable bool
}

func describe(err error) cause {
	c := cause{Message: err.Error(), Recoverable: dispatcher.IsRecoverable(err)}
	for i, s := range sentinels {
		if errors.Is(err, s) {
			c.Matches = append(c.Matches, i)
		}
	}
	return c
}

// revive gives err, which has the text, the rest of what the original error could be tested for.
func (c cause) revive(err error) error {
	if err = (&remoteError{err, c.Matches}); c.Recoverable {
		return dispatcher.Recoverable(err)
	}
	return err
}

type remoteError struct {
	error
	matches []int
}

func (e *remoteError) Unwrap() error { return e.error }

func (e *remoteError) Is(target error) bool {
	return slices.ContainsFunc(e.matches, func(i int) bool { return sentinels[i] == target })
}

// A trouble is how a call ended on one rank.
type trouble struct {
	Failed, Partial bool
	Cause           cause
	Batches         []failedBatch
}

type failedBatch struct {
	ranges.Range
	Cause cause
}

// share is a collective that joins the ranks' errors, of which there is at least one.
func (g *Group) share(ctx context.Context, own error) error {
	var t trouble
	if own != nil {
		t = trouble{Failed: true, Partial: isPartial(own), Cause: describe(own)}
		for _, f := range dispatcher.Failures(own) {
			t.Batches = append(t.Batches, failedBatch{ranges.Sized(f.Offset, f.Len), describe(f)})
		}
	}
	troubles, err := cluster.AllGatherValues(ctx, g.comm, t)
	if err != nil {
		return errors.Join(own, err)
	}
	return &runError{g.Rank(), own, troubles}
}

// A runError is the error of a call that failed on some ranks. It reads the same on all.
type runError struct {
	rank     int
	own      error
	troubles []trouble // by rank
}

// ranksShown bounds the message, since a thousand ranks may fail alike.
const ranksShown = 4

func (e *runError) Error() string {
	var lines, shown []string
	more := 0
	for rank, t := range e.troubles {
		switch {
		case !t.Failed:
		case len(shown) == ranksShown || slices.Contains(shown, t.Cause.Message):
			more++
		default:
			shown, lines = append(shown, t.Cause.Message), append(lines, fmt.Sprintf("rank %d: %s", rank, t.Cause.Message))
		}
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more of the %d ranks", more, len(e.troubles)))
	}
	return strings.Join(lines, "\n")
}

func (e *runError) partial() bool {
	return !slices.ContainsFunc(e.troubles, func(t trouble) bool { return t.Failed && !t.Partial })
}

func (e *runError) Is(target error) bool { return target == dispatcher.ErrPartial && e.partial() }

func (e *runError) Unwrap() (all []error) {
	for rank, t := range e.troubles {
		switch {
		case !t.Failed:
		case rank == e.rank && t.Partial && !e.partial(): // this rank reached its end, but the run did not
			for _, f := range dispatcher.Failures(e.own) {
				all = append(all, f)
			}
		case rank == e.rank:
			all = append(all, e.own)
		case e.own != nil: // cluster.Main takes a RankError to mean that this rank has nothing to say
			all = append(all, t.Cause.revive(errors.New(t.Cause.Message)))
		default:
			all = append(all, t.Cause.revive(&cluster.RankError{Rank: rank, Message: t.Cause.Message}))
		}
	}
	return all
}
