package spread

import (
	"math"

	"github.com/fanfold/fanfold/internal/ranges"
)

const (
	// A claim takes at most 1/taper of its rank's share of what is left. A rank can hold two, and
	// may turn out slower than it has been.
	taper = 3
	// unreadClaims is how many finished claims of one rank may wait for a paced reader.
	unreadClaims = 8
)

// A request asks the ledger for a claim.
type request struct {
	want, least int     // the sizes far from the end, and at the very end
	rate        float64 // the rank's items a second, or 0 if it has finished none
	shipped     int     // the parcels that the rank has made
}

// A grant answers a request.
type grant struct {
	ranges.Range
	share int  // roughly what the rank can expect after this
	last  bool // nothing is left
	held  bool // the request waited for the reader, so its round trip says nothing of the network
}

// A ledger hands out the items of a run in ascending order. It has no clock, lock or goroutine.
type ledger struct {
	next, total int
	paced       bool // a rank's claims wait while too many of its results are unread
	closing     bool // grant no more, once there has been a first grant
	accounts    []account
	rateSum     float64
	rated       int // the ranks that have given a rate
}

type account struct {
	rate   float64
	read   int // parcels
	parked *request
}

// newLedger takes a negative total as unknown.
func newLedger(ranks, total int, paced bool) *ledger {
	if total < 0 {
		total = math.MaxInt
	}
	return &ledger{total: total, paced: paced, accounts: make([]account, ranks)}
}

// serve answers a request, or parks it until the reader has caught up with the rank.
func (l *ledger) serve(rank int, r request) (_ grant, answered bool) {
	a := &l.accounts[rank]
	if r.rate > 0 {
		if a.rate == 0 {
			l.rated++
		}
		l.rateSum, a.rate = l.rateSum+r.rate-a.rate, r.rate
	}
	if l.paced && r.shipped-a.read >= unreadClaims {
		a.parked = new(r)
		return grant{}, false
	}
	if l.closing && l.next > 0 {
		l.total = l.next
	}
	left := l.total - l.next
	part := 1 / float64(len(l.accounts))
	if a.rate > 0 { // ranks with no rate yet count as average
		part *= a.rate * float64(l.rated) / max(l.rateSum, a.rate)
	}
	n := min(max(1, min(r.want, max(r.least, items(float64(left)*part/taper)))), left)
	l.next += n
	return grant{Range: ranges.Sized(l.next-n, n), share: items(float64(left-n) * part), last: n == left}, true
}

// markRead counts a parcel of a rank as read, and answers its parked request if that makes room.
func (l *ledger) markRead(rank int) (g grant, answered bool) {
	a := &l.accounts[rank]
	a.read++
	r := a.parked
	if r == nil {
		return g, false
	}
	a.parked = nil
	g, answered = l.serve(rank, *r)
	g.held = true
	return g, answered
}

// items rounds an estimate up to a count that is safe to add to another.
func items(estimate float64) int { return int(min(math.Ceil(estimate), math.MaxInt/4)) }
