package spread

import (
	"fmt"
	"iter"
	"sort"
	"sync"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A Result is the output of the batch that holds the items of Range.
type Result[O any] struct {
	ranges.Range
	Out O
}

// Deliver is a collective that runs local, the stream of this rank's dispatcher, and on rank 0 passes
// the results of all ranks to use, in order. If use returns false the run is stopped. Deliver
// returns whether use has seen the whole run, and this rank's error, for [Run.End].
//
// Rank 0 knows from the ledger whose claim is next, and receives from that rank alone. So results
// wait on the rank that made them, and nothing is sorted.
func Deliver[O any](r *Run, local iter.Seq2[Result[O], error], use func(out O, claim ranges.Range) bool) (whole bool, err error) {
	s := &shipper[O]{run: r, wake: make(chan struct{}, 1)}
	var helper sync.WaitGroup
	if r.ledger == nil {
		helper.Go(s.send)
		defer helper.Wait()
		return false, s.pack(local)
	}
	rd := &reader[O]{run: r, own: s, ended: make([]bool, r.group.comm.Size()), ahead: map[int]parcel[O]{}}
	var ownErr error
	helper.Go(func() { guard.Then(func() error { return s.pack(local) }, func(err error) { ownErr = err }) })
	defer func() { // also when use panics
		if !whole {
			r.Stop()
		}
		helper.Wait()
		rd.discardRest()
		if rd.err != nil && (ownErr == nil || echoes(ownErr) || isPartial(ownErr)) {
			ownErr = rd.err
		}
		err = ownErr
	}()
	return rd.readAll(use), nil
}

// A shipper packs a rank's results by claim, and queues the parcels. The run's lock guards the queues.
type shipper[O any] struct {
	run     *Run
	plain   []parcel[O] // on rank 0
	encoded [][]byte    // on the others
	wake    chan struct{}
}

func (s *shipper[O]) pack(local iter.Seq2[Result[O], error]) (err error) {
	whole := false
	defer func() {
		if !whole {
			s.run.Stop()
		}
		_ = s.ship(parcel[O]{Last: true, Whole: whole}) // it has no results to encode
	}()
	var open parcel[O]
	flush := func(whole bool) error {
		p := open
		if p.Whole, open = whole, (parcel[O]{}); len(p.Results) == 0 {
			return nil
		}
		return s.ship(p)
	}
	for result, runErr := range local {
		if runErr != nil {
			s.run.Locate(runErr)
			err = runErr
			break
		}
		if result.Lo >= open.Claim.Hi { // the end of the open claim has failed, if there is one
			if err := flush(true); err != nil {
				return err
			}
			open.Claim = s.run.claimOf(result.Lo)
		}
		if open.Results = append(open.Results, result.Out); result.Hi == open.Claim.Hi {
			if err := flush(true); err != nil {
				return err
			}
		}
	}
	reachedEnd := err == nil || isPartial(err)
	if flushErr := flush(reachedEnd); flushErr != nil && reachedEnd {
		return flushErr
	}
	whole = reachedEnd
	return err
}

func (r *Run) claimOf(item int) ranges.Range {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.claims[sort.Search(len(r.claims), func(i int) bool { return r.claims[i].Hi > item })].Range
}

func (s *shipper[O]) ship(p parcel[O]) (err error) {
	r := s.run
	var data []byte
	if r.ledger == nil {
		if data, err = p.encode(); err != nil {
			return fmt.Errorf("the results of items [%d, %d) cannot travel to rank 0: %w", p.Claim.Lo, p.Claim.Hi, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shipped++; r.ledger != nil {
		s.plain = append(s.plain, p)
		return nil
	}
	if s.encoded = append(s.encoded, data); !p.Last {
		r.claimant.weigh(p.Claim.Len(), len(data))
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return nil
}

// send passes the queued parcels to rank 0, up to the last.
func (s *shipper[O]) send() {
	r := s.run
	for range s.wake {
		for {
			var data []byte
			r.locked(func() { data, _ = pop(&s.encoded) })
			if data == nil {
				break
			}
			if err := cluster.Send(r.patient, r.group.comm, data, 0, tagParcel); err != nil {
				r.locked(func() { r.failed(err) })
				return
			}
			if isLast(data) {
				return
			}
		}
	}
}

func pop[T any](queue *[]T) (front T, found bool) {
	if len(*queue) == 0 {
		return front, false
	}
	front, (*queue)[0] = (*queue)[0], front
	*queue = (*queue)[1:]
	return front, true
}

// A reader takes the parcels of all ranks in the order of the ledger, on rank 0.
type reader[O any] struct {
	run   *Run
	own   *shipper[O]
	ended []bool            // by rank: its last parcel has been received
	ahead map[int]parcel[O] // by rank: received while looking for an earlier claim, which had no results
	err   error
}

// readAll reports whether it reached the end of the run.
func (rd *reader[O]) readAll(use func(O, ranges.Range) bool) bool {
	r := rd.run
	for {
		var next owned
		found := false
		// Rank 0 asks for claims until there are none, so after its last parcel none of use will come.
		err := r.await(r.ctx, false, func() bool {
			next, found = pop(&r.unread)
			return found || rd.ended[0] || len(rd.own.plain) > 0
		})
		if err != nil {
			return false
		}
		if !found {
			break
		}
		p, ok := rd.peek(next.rank)
		if !ok {
			return false
		}
		if p.Last && !p.Whole {
			return false
		}
		if p.Last || p.Claim != next.Range {
			continue
		}
		delete(rd.ahead, next.rank)
		for _, result := range p.Results {
			if r.parent.Err() != nil {
				rd.err = cancellation(r.parent)
				return false
			}
			if !use(result, p.Claim) {
				return false
			}
		}
		if !p.Whole {
			return false
		}
		r.locked(func() {
			if g, answered := r.ledger.markRead(next.rank); answered && !r.stopped {
				r.answer(next.rank, g)
			}
		})
	}
	return rd.readLasts()
}

// readLasts waits for every rank's last parcel, and reports whether all ranks reached the end.
func (rd *reader[O]) readLasts() bool {
	for rank := range rd.ended {
		p, ok := rd.peek(rank)
		if ok && !p.Last {
			rd.err = fmt.Errorf("%w: the generator of rank %d goes on after that of rank 0 has ended", cluster.ErrMismatch, rank)
		}
		if !ok || !p.Last || !p.Whole {
			return false
		}
	}
	return true
}

// peek returns a rank's first unread parcel, waiting for it if need be.
func (rd *reader[O]) peek(rank int) (p parcel[O], ok bool) {
	if p, ok = rd.ahead[rank]; ok {
		return p, true
	}
	r := rd.run
	if rank == 0 {
		if r.await(r.patient, false, func() bool { p, ok = pop(&rd.own.plain); return ok }) != nil {
			return p, false
		}
		rd.ended[0] = p.Last
	} else {
		m := rd.receive(rank)
		if m == nil {
			return p, false
		}
		defer m.Release()
		var err error
		if p, err = decodeParcel[O](m.Data); err != nil {
			rd.err = fmt.Errorf("the results of rank %d: %w", rank, err)
			return p, false
		}
		if !p.Last { // rank 0 encodes nothing, so it sizes its claims by the results of others
			r.locked(func() { r.claimant.weigh(p.Claim.Len(), len(m.Data)) })
		}
	}
	rd.ahead[rank] = p
	return p, true
}

// receive returns another rank's next parcel, or nil if that rank is out of reach.
func (rd *reader[O]) receive(rank int) (m *cluster.Message[byte]) {
	r := rd.run
	var idle bool
	r.locked(func() { idle = r.claimant.exhausted && r.claimant.held == 0 })
	err := r.await(r.patient, idle, func() bool {
		_, found, err := r.group.comm.TryProbe(rank, tagParcel)
		r.failed(err)
		return found
	})
	if err == nil {
		m, err = cluster.RecvMessage[byte](r.patient, r.group.comm, rank, tagParcel)
	}
	if err != nil {
		r.locked(func() { r.failed(err) })
		return nil
	}
	rd.ended[rank] = isLast(m.Data)
	return m
}

// discardRest leaves no parcel of this run for the next to find.
func (rd *reader[O]) discardRest() {
	for rank := 1; rank < len(rd.ended); rank++ {
		for !rd.ended[rank] {
			m := rd.receive(rank)
			if m == nil {
				return
			}
			m.Release()
		}
	}
}
