package mpi

import "github.com/fanfold/fanfold/internal/elem"

// A Pattern is a kind of collective.
type Pattern function

// The patterns. Those that end in V take a count for each rank.
const (
	AllGather  = Pattern(fnAllgather)
	AllGatherV = Pattern(fnAllgatherv)
	AllReduce  = Pattern(fnAllreduce)
	Barrier    = Pattern(fnBarrier)
	Broadcast  = Pattern(fnBcast)
	Gather     = Pattern(fnGather)
	GatherV    = Pattern(fnGatherv)
	Reduce     = Pattern(fnReduce)
	Scatter    = Pattern(fnScatter)
	ScatterV   = Pattern(fnScatterv)
)

// A Collective is one collective call on at most Segment bytes.
type Collective struct {
	Pattern Pattern
	Root    int
	// Own is this rank's part: what it gives to a gather or a reduction, or gets from a scatter.
	// Whole is all the parts, the result of a reduction, or the buffer of a broadcast.
	Own, Whole []byte
	// InPlace says that this rank's part lies in Whole.
	InPlace bool
	// Count is the elements of a reduction, or else the bytes of this rank's part.
	Count           int
	Type            elem.Type // of a reduction; not a half
	Op              elem.Op   // of a reduction; not Mean
	Counts, Offsets []int32   // in bytes
}

// Start starts a collective as a request.
func (c *Call) Start(comm Handle, op *Collective) error {
	n := c.arrange(comm, op)
	c.args[n] = address(&c.request)
	return c.invoke(function(op.Pattern)+1, n+1)
}

// Run runs a collective in its blocking form, which does not match another rank's Start.
func (c *Call) Run(comm Handle, op *Collective) error {
	defer c.dropHeld()
	return c.invoke(function(op.Pattern), c.arrange(comm, op))
}

// arrange lays out the arguments that the two forms share, and counts them.
func (c *Call) arrange(comm Handle, op *Collective) int {
	values := &c.lib.values
	own, whole := hold(c, op.Own), hold(c, op.Whole)
	if op.InPlace {
		own = values[inPlace]
	}
	count, root, bytes := uintptr(op.Count), uintptr(op.Root), values[byteType]
	set := func(args ...uintptr) int { return copy(c.args[:], args) }
	switch op.Pattern {
	case Broadcast:
		return set(whole, count, bytes, root, comm)
	case Reduce:
		return set(own, whole, count, c.lib.datatypes[op.Type], c.lib.operators[op.Op], root, comm)
	case AllReduce:
		return set(own, whole, count, c.lib.datatypes[op.Type], c.lib.operators[op.Op], comm)
	case Gather:
		return set(own, count, bytes, whole, count, bytes, root, comm)
	case AllGather:
		return set(own, count, bytes, whole, count, bytes, comm)
	case Scatter:
		return set(whole, count, bytes, own, count, bytes, root, comm)
	case GatherV:
		return set(own, count, bytes, whole, hold(c, op.Counts), hold(c, op.Offsets), bytes, root, comm)
	case AllGatherV:
		return set(own, count, bytes, whole, hold(c, op.Counts), hold(c, op.Offsets), bytes, comm)
	case ScatterV:
		return set(whole, hold(c, op.Counts), hold(c, op.Offsets), bytes, own, count, bytes, root, comm)
	default:
		return set(comm)
	}
}
