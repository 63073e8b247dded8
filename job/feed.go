package job

import (
	"context"
	"io"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/hint"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A feed generates the remaining items of a sweep point, and ends early at a deadline or a stop. Unlike
// a cancelled run, that lets every batch finish, so the items that it gave are exactly those done.
type feed struct {
	todo     ranges.Set
	given    ranges.Set
	deadline time.Time // zero for none
	stop     <-chan struct{}
	maxBatch int // 0 for no limit
}

func (f *feed) Next(_ context.Context, n int) (ranges.Range, int, error) {
	// The deadline spares the first batch, so that every run makes progress.
	due := len(f.given) > 0 && f.overdue()
	if len(f.todo) == 0 || due || closed(f.stop) {
		return ranges.Range{}, 0, io.EOF
	}
	if f.maxBatch > 0 {
		n = min(n, f.maxBatch)
	}
	s := f.give(n)
	return s, s.Len(), nil
}

func (f *feed) overdue() bool { return !f.deadline.IsZero() && !time.Now().Before(f.deadline) }

// give moves up to n adjacent items from todo to given.
func (f *feed) give(n int) ranges.Range {
	var items ranges.Range
	if items, f.todo[0] = f.todo[0].Cut(n); f.todo[0].Len() == 0 {
		f.todo = f.todo[1:]
	}
	f.given.Add(items)
	return items
}

func (f *feed) Remaining() int { return f.todo.Count() }

func (*feed) Split(items ranges.Range, at int) (head, tail ranges.Range) { return items.Cut(at) }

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
			if offset < s.Len() {
				return s.Lo + offset
			}
			offset -= s.Len()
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
