package spread

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/remote"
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
	for rank, o := range e.outcomes {
		if rank == e.rank {
			all = append(all, ownFailures(rank, e.own)...)
			continue
		}
		for _, b := range o.Batches {
			all = append(all, Failure{rank, b.Lo, b.Len(), b.Cause.from(rank)})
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

// onlyStopped reports whether err only says that the run was stopped.
func onlyStopped(err error) bool {
	return errors.Is(err, errStopped) && len(dispatcher.Failures(err)) == 0
}

// A cause is an error as it travels, with what dispatcher.IsRecoverable says of it.
type cause struct {
	Err         *remote.Error
	Recoverable bool
}

func causeOf(err error) cause { return cause{remote.From(err), dispatcher.IsRecoverable(err)} }

// from returns the cause as a cluster.RankError of the given rank.
func (c cause) from(rank int) error {
	return c.marked(&cluster.RankError{Rank: rank, Message: c.Err.Text, Err: c.Err.Unwrap()})
}

func (c cause) marked(err error) error {
	if c.Recoverable {
		return dispatcher.Recoverable(err)
	}
	return err
}

// An outcome is how a call ended on one rank.
type outcome struct {
	Failed, Partial bool
	Cause           cause
	Batches         []failedBatch
}

type failedBatch struct {
	ranges.Range
	Cause cause
}

// shareErrors is a collective that joins the ranks' errors, of which there is at least one.
func (g *Group) shareErrors(ctx context.Context, own error) error {
	var o outcome
	if own != nil {
		o = outcome{Failed: true, Partial: isPartial(own), Cause: causeOf(own)}
		o.Cause.Err = o.Cause.Err.Without(dispatcher.ErrPartial) // runError.Is answers for all ranks
		for _, f := range dispatcher.Failures(own) {
			o.Batches = append(o.Batches, failedBatch{ranges.Sized(f.Offset, f.Len), causeOf(f)})
		}
	}
	outcomes, err := cluster.AllGatherValues(ctx, g.comm, o)
	if err != nil {
		return errors.Join(own, err)
	}
	return &runError{g.Rank(), own, outcomes}
}

// A runError is the error of a call that failed on some ranks. It reads the same on all.
type runError struct {
	rank     int
	own      error
	outcomes []outcome // by rank
}

// ranksShown bounds the message, since a thousand ranks may fail alike.
const ranksShown = 4

func (e *runError) Error() string {
	var lines, shown []string
	more := 0
	for rank, o := range e.outcomes {
		switch {
		case !o.Failed:
		case len(shown) == ranksShown || slices.Contains(shown, o.Cause.Err.Text):
			more++
		default:
			shown, lines = append(shown, o.Cause.Err.Text), append(lines, fmt.Sprintf("rank %d: %s", rank, o.Cause.Err.Text))
		}
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more of the %d ranks", more, len(e.outcomes)))
	}
	return strings.Join(lines, "\n")
}

func (e *runError) partial() bool {
	return !slices.ContainsFunc(e.outcomes, func(o outcome) bool { return o.Failed && !o.Partial })
}

func (e *runError) Is(target error) bool { return target == dispatcher.ErrPartial && e.partial() }

func (e *runError) Unwrap() (all []error) {
	for rank, o := range e.outcomes {
		switch {
		case !o.Failed:
		case rank == e.rank && o.Partial && !e.partial(): // this rank reached its end, but the run did not
			for _, f := range dispatcher.Failures(e.own) {
				all = append(all, f)
			}
		case rank == e.rank:
			all = append(all, e.own)
		case e.own != nil: // cluster.Main takes a RankError to mean that this rank has nothing to say
			all = append(all, o.Cause.marked(o.Cause.Err))
		default:
			all = append(all, o.Cause.from(rank))
		}
	}
	return all
}
