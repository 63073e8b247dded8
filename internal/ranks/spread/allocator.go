package spread

import (
	"math"

	"github.com/fanfold/fanfold/internal/ranges"
)

const (
	// A claim takes at most 1/taper of its rank's share of what is left, so that all ranks finish
	// together although each can hold two claims, and may turn out slower than it has been.
	taper = 3
	// unreadClaims is how many finished claims of one rank may wait for a paced reader.
	unreadClaims = 8
)

// A request asks the allocator for a claim.
type request struct {
	want, least int     // the items wanted, and the fewest worth a round trip as the run nears its end
	rate        float64 // the rank's items a second, or 0 if it has finished none
	chunks      int     // the chunks of results that the rank has made
}

// A grant answers a request.
type grant struct {
	ranges.Range
	share int  // roughly how many more items the rank can expect
	last  bool // nothing is left
	held  bool // the request waited for the reader, so its round trip says nothing of the network
}

// An allocator hands out the items of a run in ascending order, on rank 0. It has no clock, lock or
// goroutine, so that a simulation can drive it.
type allocator struct {
	next, total int
	paced       bool // a rank's claims wait while too many of its results are unread
	closing     bool // grant no more, apart from a first claim so that every run makes progress
	ranks       []rankState
	rateSum     float64
	rated       int // the ranks that have given a rate
}

type rankState struct {
	rate   float64
	read   int      // chunks that the reader has finished with
	parked *request // waits for the reader
}

// newAllocator takes a negative total as unknown.
func newAllocator(ranks, total int, paced bool) *allocator {
	if total < 0 {
		total = math.MaxInt
	}
	return &allocator{total: total, paced: paced, ranks: make([]rankState, ranks)}
}

// serve answers a request, or parks it until the reader has caught up with the rank.
func (a *allocator) serve(rank int, r request) (_ grant, answered bool) {
	state := &a.ranks[rank]
	if r.rate > 0 {
		if state.rate == 0 {
			a.rated++
		}
		a.rateSum, state.rate = a.rateSum+r.rate-state.rate, r.rate
	}
	if a.paced && r.chunks-state.read >= unreadClaims {
		state.parked = new(r)
		return grant{}, false
	}
	if a.closing && a.next > 0 {
		a.total = a.next
	}
	left := a.total - a.next
	part := 1 / float64(len(a.ranks))
	if state.rate > 0 { // ranks with no rate yet count as average
		part *= state.rate * float64(a.rated) / max(a.rateSum, state.rate)
	}
	n := min(max(1, min(r.want, max(r.least, items(float64(left)*part/taper)))), left)
	a.next += n
	return grant{Range: ranges.Sized(a.next-n, n), share: items(float64(left-n) * part), last: n == left}, true
}

// markRead counts a chunk of a rank as read, and answers its parked request if that makes room.
func (a *allocator) markRead(rank int) (g grant, answered bool) {
	state := &a.ranks[rank]
	state.read++
	r := state.parked
	if r == nil {
		return g, false
	}
	state.parked = nil
	g, answered = a.serve(rank, *r)
	g.held = true
	return g, answered
}

// items rounds an estimate up to a count that is safe to add to another.
func items(estimate float64) int { return int(min(math.Ceil(estimate), math.MaxInt/4)) }
