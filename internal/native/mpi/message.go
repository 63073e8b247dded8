package mpi

import (
	"cmp"
	"sync/atomic"
)

var testSegment atomic.Int64 // heartbeats read it at any time

// Segment is the most bytes that one count describes, since MPI's counts have 32 bits.
// It is a multiple of every element's size.
func Segment() int { return int(cmp.Or(testSegment.Load(), 1<<30)) }

// SetSegment lets tests send small inputs down the large paths.
func SetSegment(bytes int) { testSegment.Store(int64(bytes)) }

// An Envelope describes a message that has arrived.
type Envelope struct{ Source, Tag, Bytes int }

// Probe looks for a message without receiving it. A negative source or tag matches any.
func (c *Call) Probe(comm Handle, source, tag int) (e Envelope, found bool, err error) {
	l := c.lib
	from, tagged := uintptr(source), uintptr(tag)
	if source < 0 {
		from = l.values[anySource]
	}
	if tag < 0 {
		tagged = l.values[anyTag]
	}
	c.word = 0
	if err := c.do(fnIprobe, from, tagged, comm, address(&c.word), address(&c.status)); err != nil || c.word == 0 {
		return e, false, err
	}
	e.Source, e.Tag = c.status.envelope(l.Family)
	var known bool
	if e.Bytes, known = c.status.bytes(l.Family); !known {
		var n uintptr
		n, err = c.ask(fnGetElements, address(&c.status), l.values[byteType])
		e.Bytes = int(n)
	}
	return e, err == nil, err
}

// StartSend starts a request that sends data as one message, whatever its size.
func (c *Call) StartSend(comm Handle, data []byte, to, tag int) error {
	return c.startMessage(fnIsend, comm, data, to, tag)
}

// StartRecv starts a request that receives one message.
func (c *Call) StartRecv(comm Handle, data []byte, from, tag int) error {
	return c.startMessage(fnIrecv, comm, data, from, tag)
}

// Recv blocks until it has received a message of at most Segment bytes.
func (c *Call) Recv(comm Handle, data []byte, from, tag int) error {
	return c.do(fnRecv, hold(c, data), uintptr(len(data)), c.lib.values[byteType], uintptr(from), uintptr(tag), comm, address(&c.status))
}

func (c *Call) startMessage(f function, comm Handle, data []byte, peer, tag int) (err error) {
	count, datatype := len(data), c.lib.values[byteType]
	if size := Segment(); count > size {
		if datatype, err = c.largeType(count, size); err != nil {
			return err
		}
		defer c.freeType(datatype) // the request keeps it alive
		count = 1
	}
	return c.do(f, hold(c, data), uintptr(count), datatype, uintptr(peer), uintptr(tag), comm, address(&c.request))
}

// largeType describes n bytes as segments of a size and a remainder. A large message so stays a single
// message, which no other receive can take a part of.
func (c *Call) largeType(n, size int) (Handle, error) {
	oneByte := c.lib.values[byteType]
	segment, err := c.ask(fnTypeContiguous, uintptr(size), oneByte)
	if err != nil {
		return 0, err
	}
	defer c.freeType(segment)
	types := hold(c, []Handle{segment, oneByte})
	if c.lib.Family == MPICH {
		types = hold(c, []uint32{uint32(segment), uint32(oneByte)})
	}
	whole, err := c.ask(fnTypeCreateStruct, 2,
		hold(c, []int32{int32(n / size), int32(n % size)}), hold(c, []int{0, n - n%size}), types)
	if err != nil {
		return 0, err
	}
	return whole, c.update(fnTypeCommit, whole)
}

// freeType has no error to give: failing only leaks a description.
func (c *Call) freeType(datatype Handle) { _ = c.update(fnTypeFree, datatype) }
