package liveness

import (
	"encoding/binary"
	"time"
)

// A heartbeat is what a rank says of itself, and what rank 0 says of the job.
type heartbeat struct {
	Serial int // counts the heartbeats from one rank to another
	Flags  flags
	Epoch  int // changes whenever a long wait begins or ends
	Host   string
	Text   string // the calls that the rank waits in; from rank 0, the latest verdict

	// Only rank 0 sets these.
	Timeout   time.Duration
	Deadlocks int    // found so far
	Finished  []byte // the ranks that have, as the bits of a big.Int
}

type flags int

const (
	isWaiting     flags = 1 << iota // in some long wait
	isJoining                       // in one that is more than a receive, which may just be listening
	isBlocked                       // and nothing else in the process can run
	isDormant                       // or only what sleeps on the side, such as a ticker or a server
	isQuiet                         // or what waits on a channel or a lock, which a timer may release
	isFinished                      // its only wait is in Finalize
	isHurried                       // it has been told to stop
	isLeaving                       // it is ready to end the watch
	isLast                          // no heartbeat follows
	wantsIdleness                   // from rank 0: all ranks are waiting, so say whether you are blocked or dormant
	hasLost                         // from rank 0: a rank has been given up
)

func (h heartbeat) has(f flags) bool { return h.Flags&f != 0 }

func (h heartbeat) encode() []byte {
	data := make([]byte, 0, 128)
	for _, n := range [...]int{h.Serial, int(h.Flags), h.Epoch, int(h.Timeout.Milliseconds()), h.Deadlocks, len(h.Host), len(h.Finished)} {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return append(append(append(data, h.Host...), h.Finished...), h.Text...)
}

func decodeHeartbeat(data []byte) (h heartbeat) {
	next := func() int {
		n, length := binary.Uvarint(data)
		data = data[max(0, length):]
		return int(n)
	}
	h.Serial, h.Flags, h.Epoch, h.Timeout, h.Deadlocks = next(), flags(next()), next(), time.Duration(next())*time.Millisecond, next()
	take := func(length int) (field []byte) {
		length = max(0, min(length, len(data)))
		field, data = data[:length], data[length:]
		return field
	}
	hostLength, finishedLength := next(), next()
	h.Host, h.Finished = string(take(hostLength)), take(finishedLength)
	h.Text = string(data)
	return h
}
