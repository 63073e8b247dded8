package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// An inbox matches receives with messages. Its lock spans a probe and the start of the receive that
// follows, so a message leaves MPI's queue only for a receive that is known to have room for it.
type inbox struct {
	sync.Mutex
	parcels []parcel      // matched before anything in MPI's queue
	serial  uint64        // of the latest parcel
	changed chan struct{} // made by a receive that has no MPI to poll
}

// A parcel is a message outside MPI's queue: one that this rank sent itself, or that a receive gave back.
type parcel struct {
	mpi.Envelope
	serial  uint64 // keeps parcels in order when they are given back
	data    []byte
	pooled  bool
	arrival *mpi.Call // the request that is still filling data, if any
}

func (in *inbox) append(p parcel) {
	in.Lock()
	in.serial++
	p.serial = in.serial
	in.parcels = append(in.parcels, p)
	in.Unlock()
	in.wake()
}

func (in *inbox) giveBack(p parcel) {
	in.Lock()
	at, _ := slices.BinarySearchFunc(in.parcels, p, func(a, b parcel) int { return cmp.Compare(a.serial, b.serial) })
	in.parcels = slices.Insert(in.parcels, at, p)
	in.Unlock()
	in.wake()
}

// discard drops the messages of a closed communicator.
func (in *inbox) discard() {
	in.Lock()
	defer in.Unlock()
	for _, p := range in.parcels {
		if p.arrival != nil {
			orphans.adopt(p.arrival)
		}
	}
	in.parcels = nil
}

func (in *inbox) wake() {
	in.Lock()
	defer in.Unlock()
	if in.changed != nil {
		close(in.changed)
		in.changed = nil
	}
}

// A want is what a receive asks for.
type want struct {
	source, tag int
	width       int // of an element, in bytes
	into        destination
	dst         []byte
}

type destination int

const (
	intoDst destination = iota
	intoPool
	nowhere // a probe
)

func (w *want) matches(p parcel) bool {
	return (w.source == AnySource || w.source == p.Source) && (w.tag == AnyTag || w.tag == p.Tag)
}

func (w *want) refuse(e mpi.Envelope) error {
	switch {
	case e.Bytes%w.width != 0:
		return fmt.Errorf("the message from rank %d with tag %d has %d bytes, which are not whole elements of %d",
			e.Source, e.Tag, e.Bytes, w.width)
	case w.into == intoDst && e.Bytes > len(w.dst):
		return fmt.Errorf("%w: the message from rank %d with tag %d has %d elements, and there is room for %d",
			io.ErrShortBuffer, e.Source, e.Tag, e.Bytes/w.width, len(w.dst)/w.width)
	}
	return nil
}

// eagerBytes is a size that every transport delivers together with the envelope, so that receiving
// it after a probe does not wait for the sender.
const eagerBytes = 128

// receive waits for a message and takes it. After an error the message is still there to be received.
func (c *Comm) receive(ctx context.Context, w *want) (p parcel, err error) {
	if err := c.enter(); err != nil {
		return p, err
	}
	defer c.leave()
	if err := c.checkWant(ctx, w); err != nil {
		return p, err
	}
	var call *mpi.Call
	if c.lib != nil {
		call = c.lib.NewCall()
		defer call.Release()
	}
	if p, err = c.match(ctx, call, w); err != nil || w.into == nowhere {
		return p, err
	}
	if p.arrival != nil {
		if err := await(ctx, p.arrival, p.Bytes, grace); err != nil {
			if isAbandoned(err) {
				c.inbox.giveBack(p)
			} else {
				orphans.adopt(p.arrival)
			}
			if p.pooled {
				err = private(err)
			}
			return parcel{Envelope: p.Envelope}, err
		}
		p.arrival.Release()
		p.arrival = nil
	}
	switch {
	case w.into == intoPool && !p.pooled:
		p.data, p.pooled = buffers.clone(p.data), true
	case w.into == intoDst && p.Bytes > 0 && &p.data[0] != &w.dst[0]:
		copy(w.dst, p.data)
	}
	if w.into == intoDst && p.pooled {
		buffers.put(p.data)
	}
	return p, nil
}

func (c *Comm) checkWant(ctx context.Context, w *want) error {
	if w.source != AnySource {
		if err := c.checkRank("source", w.source); err != nil {
			return err
		}
	}
	if w.tag != AnyTag {
		if err := checkTag(w.tag); err != nil {
			return err
		}
	}
	return ended(ctx)
}

func (c *Comm) match(ctx context.Context, call *mpi.Call, w *want) (p parcel, err error) {
	pace := pacer{bytes: len(w.dst)}
	for {
		c.inbox.Lock()
		found, err := c.tryMatch(call, w, &p)
		if !found && call == nil && c.inbox.changed == nil {
			c.inbox.changed = make(chan struct{})
		}
		changed := c.inbox.changed
		c.inbox.Unlock()
		switch {
		case found || err != nil:
			return p, err
		case call != nil && !pace.due():
		case c.closed():
			return p, ErrClosed
		case ctx.Err() != nil:
			return p, ended(ctx)
		case call != nil:
			pace.pause()
		default:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// glance makes one attempt at a probe.
func (c *Comm) glance(w *want) (p parcel, found bool, err error) {
	if err := c.enter(); err != nil {
		return p, false, err
	}
	defer c.leave()
	if err := c.checkWant(context.Background(), w); err != nil {
		return p, false, err
	}
	var call *mpi.Call
	if c.lib != nil {
		call = c.lib.NewCall()
		defer call.Release()
	}
	c.inbox.Lock()
	defer c.inbox.Unlock()
	found, err = c.tryMatch(call, w, &p)
	return p, found, err
}

// tryMatch runs under the inbox's lock.
func (c *Comm) tryMatch(call *mpi.Call, w *want, p *parcel) (found bool, err error) {
	if i := slices.IndexFunc(c.inbox.parcels, w.matches); i >= 0 {
		*p = c.inbox.parcels[i]
		if err = w.refuse(p.Envelope); err == nil && w.into != nowhere {
			c.inbox.parcels = slices.Delete(c.inbox.parcels, i, i+1)
		}
		return true, err
	}
	if call == nil {
		return false, nil
	}
	if p.Envelope, found, err = call.Probe(c.handle, w.source, w.tag); !found {
		return false, err
	}
	if err := w.refuse(p.Envelope); err != nil || w.into == nowhere {
		return true, err
	}
	c.balance.Add(-1)
	c.inbox.serial++
	p.serial = c.inbox.serial
	if p.pooled = w.into == intoPool; p.pooled {
		p.data = buffers.get(p.Bytes)
	} else {
		p.data = w.dst[:p.Bytes]
	}
	if p.Bytes <= eagerBytes {
		return true, call.Recv(c.handle, p.data, p.Source, p.Tag)
	}
	p.arrival = c.lib.NewCall()
	return true, p.arrival.StartRecv(c.handle, p.data, p.Source, p.Tag)
}
