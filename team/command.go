package team

import (
	"context"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/elem"
)

// A registerID names a register, the same one on every worker. They start at 1.
type registerID uint64

// allWorkers, as the target of a command, stands for every worker.
const allWorkers = -1

// A command is one instruction to the workers, who share it and do not change it.
type command struct {
	Kind     kind
	Target   int   // a worker, or allWorkers
	Request  int64 // if not 0, each target replies under this number
	Dst, Src registerID
	Function string
	Args     []operand
	Data     []byte // an encoded value, or the bytes of a buffer
	Bytes    int    // to allocate

	// For collectives.
	Partition partition
	Root      int
	Op        elem.Op
	Type      elem.Type
	Width     int // of an element, in bytes

	// These do not go to other ranks.
	reduce func(context.Context, *collective.Group, *command, []bufferPair) error // runs a reduction in this process, with its Go type
	direct *value                                                                 // for worker 0, which shares the process, in place of Data
	reads  *registerName                                                          // Src, if a caller waits for its value; it is checked again as the command is queued
}

// An operand is an argument of a function: a register, or else an encoded value.
type operand struct {
	Register registerID
	Data     []byte
}

// retainedBytes is the bytes that the command keeps alive while it is queued.
func (c *command) retainedBytes() int {
	n := len(c.Data)
	for _, a := range c.Args {
		n += len(a.Data)
	}
	return n
}

// step names the command in errors.
func (c *command) step() string {
	if c.Kind == kindCall {
		return c.Function
	}
	return c.Kind.String()
}

type kind uint8

const (
	kindCall kind = iota
	kindSync
	kindSet
	kindReplace
	kindFree
	kindFetch
	kindAlloc
	kindUpload
	kindDownload

	// The collectives.
	kindAllReduce
	kindReduce
	kindReduceScatter
	kindBroadcast
	kindAllGather
	kindGather
	kindScatter
	kindAllToAll
	kindSendNext
)

func (k kind) collective() bool { return k >= kindAllReduce }

func (k kind) String() string {
	return [...]string{
		"Call", "Sync", "Set", "Replace", "Free", "Fetch", "Alloc", "Upload", "Download",
		"AllReduce", "Reduce", "ReduceScatter", "Broadcast", "AllGather", "Gather", "Scatter", "AllToAll", "SendNext",
	}[k]
}

// A reply answers a command's request.
type reply struct {
	request int64
	worker  int
	data    []byte
	held    any // from worker 0, the value itself in place of data
}

// A replySink takes a worker's replies and failures to the controller.
type replySink interface {
	answer(reply)
	// fail ends the team.
	fail(error)
}
