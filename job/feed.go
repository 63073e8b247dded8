package job

import (
	"context"
	"io"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/hint"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A span is a range of items of one sweep point.
type span = ranges.Range

// A feed generates the items that are still to do, until it is time to stop. Ending the run that
// way lets every batch finish, so the items that it gave out are exactly those that are done.
type feed struct {
	todo     ranges.Set
	given    ranges.Set
	deadline time.Time // zero for none
	stop     <-chan struct{}
	most     int // the largest batch, or 0 for any
}

func (f *feed) Next(_ context.Context, n int) (span, int, error) {
	// The deadline spares the first batch, so that every run makes progress.
	due := len(f.given) > 0 && f.overdue()
	if len(f.todo) == 0 || due || closed(f.stop) {
		return span{}, 0, io.EOF
	}
	if f.most > 0 {
		n = min(n, f.most)
	}
	s := f.give(n)
	return s, s.Hi - s.Lo, nil
}

func (f *feed) overdue() bool { return !f.deadline.IsZero() && !time.Now().Before(f.deadline) }

// give moves up to n adjacent items from todo to given.
func (f *feed) give(n int) span {
	next := &f.todo[0]
	s := span{Lo: next.Lo, Hi: next.Lo + min(n, next.Hi-next.Lo)}
	if next.Lo = s.Hi; next.Lo == next.Hi {
		f.todo = f.todo[1:]
	}
	f.given.Add(s)
	return s
}

func (f *feed) Remaining() int { return f.todo.Count() }

func (*feed) Split(s span, at int) (head, tail span) {
	return span{Lo: s.Lo, Hi: s.Lo + at}, span{Lo: s.Lo + at, Hi: s.Hi}
}

func (*feed) InMemory(hint.Token)      {}
func (*feed) Interruptible(hint.Token) {}

// locate numbers the failures in the error of a run as items of the job.
func (f *feed) locate(err error) {
	for _, failure := range dispatcher.Failures(err) {
		failure.Offset = f.index(failure.Offset)
	}
}

// index turns an offset in the dispatcher's run into the item's number in the job.
func (f *feed) index(offset int) int {
	for _, set := range []ranges.Set{f.given, f.todo} {
		for _, s := range set {
			if offset < s.Hi-s.Lo {
				return s.Lo + offset
			}
			offset -= s.Hi - s.Lo
		}
	}
	return offset
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
