package liveness

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// Tag marks heartbeats. It lies just above the tags of package cluster, and far below any library's limit.
const Tag = 1 << 15

// A link carries heartbeats between rank 0 and the other ranks. They go on the world until there is a
// communicator for them, since making one takes a collective, which ranks in C would not join.
type link struct {
	lib     *mpi.Library
	private atomic.Uintptr
	heard   atomic.Bool
	peers   []*peer // all other ranks on rank 0, and rank 0 on the others

	intake    sync.Mutex // spans a probe and the start of its receive, and guards transfers
	transfers []transfer
}

type peer struct {
	rank                    int
	latest                  heartbeat
	silence                 time.Duration
	sent, sending, received int
	toldLeaving, toldLast   bool
}

func (p *peer) String() string {
	if p.latest.Host == "" {
		return fmt.Sprint("rank ", p.rank)
	}
	return fmt.Sprintf("rank %d on %s", p.rank, p.latest.Host)
}

// A transfer is a heartbeat on its way.
type transfer struct {
	call     *mpi.Call
	peer     *peer
	incoming []byte // nil for a send
}

func newLink(c Config) link {
	peers := []*peer{{rank: 0}}
	if c.Rank == 0 {
		peers = make([]*peer, c.Size-1)
		for i := range peers {
			peers[i] = &peer{rank: i + 1}
		}
	}
	return link{lib: c.Library, peers: peers}
}

// send ignores errors, as does all of this file: they show as silence.
func (l *link) send(to *peer, h heartbeat) {
	comm := l.private.Load()
	if comm == 0 {
		comm = l.lib.Value(mpi.CommWorld)
	}
	h.Serial = to.sent + 1
	if call := l.lib.NewCall(); call.StartSend(comm, h.encode(), to.rank, Tag) == nil {
		to.sent, to.sending = h.Serial, to.sending+1
		l.intake.Lock()
		defer l.intake.Unlock()
		l.transfers = append(l.transfers, transfer{call: call, peer: to})
	}
}

// Intercept takes a heartbeat that a probe for any tag has found, and reports whether it was one.
func Intercept(comm mpi.Handle, e mpi.Envelope) bool {
	w := current.Load()
	if e.Tag != Tag || w == nil || comm != w.lib.Value(mpi.CommWorld) || !w.allWatched() && !w.heard.Load() {
		return false
	}
	w.accept(comm)
	return true
}

// accept starts to receive the heartbeats that have arrived on a communicator.
func (l *link) accept(comm mpi.Handle) {
	l.intake.Lock()
	defer l.intake.Unlock()
	// One probe may only make MPI take a message in, for the next to find.
	for misses := 0; misses < 2; {
		call := l.lib.NewCall()
		e, found, _ := call.Probe(comm, -1, Tag)
		if !found {
			call.Release()
			misses++
			continue
		}
		t := transfer{call, l.peers[min(max(e.Source-1, 0), len(l.peers)-1)], make([]byte, e.Bytes)}
		if call.StartRecv(comm, t.incoming, e.Source, Tag) != nil {
			return
		}
		l.heard.Store(true)
		l.transfers = append(l.transfers, t)
	}
}

// exchange moves heartbeats on, and records those that have come in.
func (l *link) exchange() {
	l.accept(l.lib.Value(mpi.CommWorld))
	if comm := l.private.Load(); comm != 0 {
		l.accept(comm)
	}
	l.intake.Lock()
	defer l.intake.Unlock()
	l.transfers = slices.DeleteFunc(l.transfers, func(t transfer) bool {
		if done, _ := t.call.Test(); !done {
			return false
		}
		t.call.Release()
		if t.incoming == nil {
			t.peer.sending--
			return true
		}
		t.peer.received, t.peer.silence = t.peer.received+1, 0
		if h := decodeHeartbeat(t.incoming); h.Serial > t.peer.latest.Serial {
			t.peer.latest = h
		}
		return true
	})
}
