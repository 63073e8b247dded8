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
	// It loses little by waiting, and a batch in stock might be one that another rank lacks.
	idleTrips = 32
	// parcelBytes is what the results of one claim should come to at most.
	parcelBytes = 4 << 20
)

// A claimant holds one rank's stock of items, and decides when to ask for how many more. It has no
// clock, lock or goroutine.
type claimant struct {
	ranks, width int // width is how many lanes may share the stock
	stock        []ranges.Range
	held, share  int // the items in stock, and those to expect after them
	batch        int // the size that the scheduler last asked for
	starved      bool
	exhausted    bool // the ledger has no more
	most         int  // the items whose results fill a parcel, or 0 for no limit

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

func (c *claimant) period() time.Duration {
	return max(claimTime, claimTrips*c.trip, timePerRank*time.Duration(c.ranks))
}

func (c *claimant) itemsIn(d time.Duration) int { return items(c.rate * d.Seconds()) }
func (c *claimant) reserve() int                { return c.itemsIn(2*c.trip + leadMargin) }

// observe takes in how many items the rank has finished so far. The rate changes only when that
// number does, so that it holds steady through a long batch.
func (c *claimant) observe(now time.Duration, done int) {
	if done == c.newer.done || now <= c.older.at {
		return
	}
	c.rate = float64(done-c.older.done) / (now - c.older.at).Seconds()
	if now-c.newer.at >= c.period() {
		c.older, c.newer = c.newer, sample{now, done}
	}
}

// take returns up to n items from the stock, or none.
func (c *claimant) take(n int) ranges.Range {
	c.batch = n
	if c.starved = c.held == 0; c.starved {
		return ranges.Range{}
	}
	// The scheduler does not know where the run ends, so keep one lane from taking all of the rest.
	n = min(n, max(1, max(c.held+c.share, c.reserve())/c.width))
	r, rest := c.stock[0].Cut(n)
	if c.stock[0] = rest; rest.Len() == 0 {
		c.stock = c.stock[1:]
	}
	c.held -= r.Len()
	return r
}

// ask returns the request that is due, if any. There is one at a time.
func (c *claimant) ask(now time.Duration) (_ request, due bool) {
	if c.asking || c.exhausted || !c.starved && !c.runningLow() {
		return request{}, false
	}
	c.asking, c.askedAt = true, now
	want := c.itemsIn(c.period())
	if c.most > 0 {
		want = min(want, c.most)
	}
	want = max(1, (want+c.batch-1)/c.batch) * c.batch
	return request{want: want, least: c.reserve(), rate: c.rate}, true
}

func (c *claimant) runningLow() bool {
	reserve := c.reserve()
	if c.most > 0 {
		reserve = min(reserve, c.most)
	}
	next := min(c.batch, max(1, (c.held+c.share)/c.width))
	return c.held < reserve+next && c.rate*idleTrips*c.trip.Seconds() >= float64(next)
}

// receive takes in the answer to the last request.
func (c *claimant) receive(now time.Duration, g grant) {
	if !g.held {
		c.trip = max(now-c.askedAt, c.trip-c.trip/4)
	}
	c.asking, c.starved, c.exhausted, c.share = false, false, g.last, g.share
	if g.Len() > 0 {
		c.stock = append(c.stock, g.Range)
		c.held += g.Len()
	}
}

// weigh takes in the encoded size of the results of n items.
func (c *claimant) weigh(n, bytes int) {
	c.most = items(parcelBytes * float64(n) / float64(bytes))
}
