package job

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/ranges"
)

// A round is one run of the dispatcher, over what a sweep point lacks. It ends early for a stop or a
// checkpoint: first no more batches start, and then those that still run are cut short.
type round struct {
	deadline   time.Time // zero for none
	stop, save <-chan struct{}

	saveAsked      atomic.Bool
	endedElsewhere atomic.Bool   // on another rank
	cut            chan struct{} // closed to cut the running batches short

	mu   sync.Mutex
	done ranges.Set // the items whose outputs are written and whose tallies count
}

func newRound(o Options, deadline time.Time) *round {
	return &round{deadline: deadline, stop: o.Stop, save: o.Save, cut: make(chan struct{})}
}

// saving reports whether a checkpoint has been asked for.
func (r *round) saving() bool {
	select {
	case _, open := <-r.save:
		r.saveAsked.CompareAndSwap(false, open)
	default:
	}
	return r.saveAsked.Load()
}

// ending reports whether the round should start no more batches.
func (r *round) ending() bool {
	return r.saving() || r.endedElsewhere.Load() || closed(r.stop) || !r.deadline.IsZero() && !time.Now().Before(r.deadline)
}

func (r *round) finish(items ranges.Range) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done.Add(items)
}

// A roundResult is what a round came to on one rank, or on all.
type roundResult struct {
	Done       ranges.Set
	Stop, Save bool // whether they were asked for
}

func (r *round) result() roundResult { return roundResult{r.done, closed(r.stop), r.saving()} }

func mergeResults(all []roundResult) (whole roundResult) {
	for _, r := range all {
		whole.Stop, whole.Save = whole.Stop || r.Stop, whole.Save || r.Save
		for _, items := range r.Done {
			whole.Done.Add(items)
		}
	}
	return whole
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
