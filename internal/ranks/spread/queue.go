package spread

import (
	"time"

	"github.com/fanfold/fanfold/internal/ranges"
)

const (
	// A claim lasts claimTime, or claimTrips round trips if that is longer. With many ranks it lasts
	// timePerRank for each, which caps the requests that rank 0 serves in a second.
	claimTime   = 50 * time.Millisecond
	claimTrips  = 8
	timePerRank = 500 * time.Microsecond
	// The next claim is asked for two round trips and leadMargin before it is needed.
	leadMargin = time.Millisecond
	// A rank whose batches are more than idleTrips round trips apart asks only when a lane is idle.
	// It loses little by waiting, and a batch that it kept queued might be one that another rank lacks.
	idleTrips = 32
	// chunkBytes is what the results of one claim should come to at most.
	chunkBytes = 4 << 20
)

// A localQueue holds the items that a rank has claimed and not yet started, and decides when to ask
// for how many more. Like the allocator, it has no clock, lock or goroutine.
type localQueue struct {
	ranks, lanes int
	claims       []ranges.Range // what is left of each, kept apart so that no batch spans two
	held, share  int            // the items in claims, and those to expect after them
	batch        int            // the size that the scheduler last asked for
	starved      bool           // the last take found nothing
	exhausted    bool           // the allocator has no more
	most         int            // the items whose results fill a chunk, or 0 for no limit

	asking  bool
	askedAt time.Duration
	trip    time.Duration // a recent maximum of the round trip

	rate         float64 // items a second, since older
	older, newer sample
}

type sample struct {
	at   time.Duration
	done int
}

// period is how long a claim should last.
func (q *localQueue) period() time.Duration {
	return max(claimTime, claimTrips*q.trip, timePerRank*time.Duration(q.ranks))
}

func (q *localQueue) itemsIn(d time.Duration) int { return items(q.rate * d.Seconds()) }

// reserve is the items that last while a request is answered.
func (q *localQueue) reserve() int { return q.itemsIn(2*q.trip + leadMargin) }

// observe records how many items the rank has finished so far. The rate changes only when that
// number does, so that it holds steady through a long batch.
func (q *localQueue) observe(now time.Duration, done int) {
	if done == q.newer.done || now <= q.older.at {
		return
	}
	q.rate = float64(done-q.older.done) / (now - q.older.at).Seconds()
	if now-q.newer.at >= q.period() {
		q.older, q.newer = q.newer, sample{now, done}
	}
}

// take returns up to n items from the queue, or none.
func (q *localQueue) take(n int) ranges.Range {
	q.batch = n
	if q.starved = q.held == 0; q.starved {
		return ranges.Range{}
	}
	// The scheduler does not know where the run ends, so keep one lane from taking all of the rest.
	n = min(n, max(1, max(q.held+q.share, q.reserve())/q.lanes))
	r, rest := q.claims[0].Cut(n)
	if q.claims[0] = rest; rest.Len() == 0 {
		q.claims = q.claims[1:]
	}
	q.held -= r.Len()
	return r
}

// ask returns the request that is due, if any. There is one at a time.
func (q *localQueue) ask(now time.Duration) (_ request, due bool) {
	if q.asking || q.exhausted || !q.starved && !q.runningLow() {
		return request{}, false
	}
	q.asking, q.askedAt = true, now
	want := q.itemsIn(q.period())
	if q.most > 0 {
		want = min(want, q.most)
	}
	want = max(1, (want+q.batch-1)/q.batch) * q.batch
	return request{want: want, least: q.reserve(), rate: q.rate}, true
}

func (q *localQueue) runningLow() bool {
	reserve := q.reserve()
	if q.most > 0 {
		reserve = min(reserve, q.most)
	}
	next := min(q.batch, max(1, (q.held+q.share)/q.lanes))
	return q.held < reserve+next && q.rate*idleTrips*q.trip.Seconds() >= float64(next)
}

// receive records the answer to the last request.
func (q *localQueue) receive(now time.Duration, g grant) {
	if !g.held {
		q.trip = max(now-q.askedAt, q.trip-q.trip/4)
	}
	q.asking, q.starved, q.exhausted, q.share = false, false, g.last, g.share
	if g.Len() > 0 {
		q.claims = append(q.claims, g.Range)
		q.held += g.Len()
	}
}

// observeSize limits later claims, given the encoded size of the results of n items.
func (q *localQueue) observeSize(n, bytes int) {
	q.most = items(chunkBytes * float64(n) / float64(bytes))
}
