package cluster

import (
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/mpi"
)

// MPI reuses the identity of a freed communicator, and hands the new one whatever was sent on the
// old and never received. So a closed communicator keeps its handle until its ranks have learnt
// that nothing is on its way. They compare reports whenever they next make a communicator
// together, which spares Close from waiting for them.
var retired = struct {
	sync.Mutex
	comms map[int64]*Comm // by id
}{comms: map[int64]*Comm{}}

// A closeReport sums what the ranks that have closed a communicator say of it.
type closeReport struct{ ranks, unreceived, broken, lent int64 }

// reportWords is the length of what one rank says of one communicator: see ownReports.
const reportWords = 4

// retire disposes of the handle of a closed communicator that no call is using.
func (c *Comm) retire() error {
	if c.id != 0 {
		retired.Lock()
		defer retired.Unlock()
		retired.comms[c.id] = c
		return nil
	}
	if c.round.broken != nil {
		return nil // an unfinished collective still uses it
	}
	return c.freeHandle()
}

func (c *Comm) freeHandle() error {
	call := c.lib.NewCall()
	defer call.Release()
	if err := call.FreeComm(c.handle); !errors.Is(err, mpi.ErrFinalized) {
		return err
	}
	return nil
}

// identify gives a new communicator the id by which its ranks will know it once it is closed.
func (c *Comm) identify(parent *round) error {
	r := &c.round
	r.ctx, r.checked, r.number[0] = parent.ctx, true, rand.Int64()|1
	err := r.broadcast(elem.Bytes(r.number[:]), 0)
	if r.ctx = nil; err == nil {
		c.id = r.number[0]
	}
	return err
}

// freeRetired is a collective that frees each retired communicator whose ranks are all in this one,
// have all closed it, and have received all that was sent on it.
func (r *round) freeRetired() error {
	all, _, err := gatherParts(r, mpi.AllGatherV, r.comm.rank, nil, ownReports())
	if err != nil {
		return err
	}
	sums := map[int64]closeReport{}
	for i := 0; i < len(all); i += reportWords {
		sum := sums[all[i]]
		sums[all[i]] = closeReport{sum.ranks + 1, sum.unreceived + all[i+1], sum.broken + all[i+2], sum.lent + all[i+3]}
	}
	retired.Lock()
	defer retired.Unlock()
	for i := 0; i < len(all); i += reportWords { // in the same order on every rank
		c, sum := retired.comms[all[i]], sums[all[i]]
		// Native code's messages are not counted, so its communicators might never balance.
		if c == nil || sum.ranks < int64(c.size) || sum.unreceived != 0 && sum.lent == 0 {
			continue
		}
		delete(retired.comms, c.id)
		if sum.broken == 0 { // what an unfinished collective has sent cannot be counted
			_ = c.freeHandle() // failing only leaks the handle
		}
	}
	return nil
}

// ownReports lists each retired communicator's id, balance, and whether it is broken or was lent.
func ownReports() (words []int64) {
	retired.Lock()
	defer retired.Unlock()
	for id, c := range retired.comms {
		c.drain()
		words = append(words, id, c.balance.Load(), oneIf(c.round.broken != nil), oneIf(c.lent.Load()))
	}
	return words
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// drain discards the messages that have arrived on a retired communicator.
func (c *Comm) drain() {
	for {
		call := c.lib.NewCall()
		e, found, _ := call.Probe(c.handle, AnySource, AnyTag)
		if !found || call.StartRecv(c.handle, make([]byte, e.Bytes), e.Source, e.Tag) != nil {
			call.Release()
			return
		}
		c.balance.Add(-1)
		abandoned.add(call)
	}
}
