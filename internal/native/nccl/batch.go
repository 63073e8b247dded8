package nccl

import (
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
)

// A Reduction is an ncclDataType_t and an ncclRedOp_t.
type Reduction struct {
	dtype, op uintptr
	size      int
}

// ncclUint8 is the type of data that is only moved.
const ncclUint8 = 1

var (
	dataTypes = map[elem.Type]uintptr{
		elem.Int8: 0, elem.Uint8: ncclUint8, elem.Int32: 2, elem.Uint32: 3, elem.Int64: 4, elem.Uint64: 5,
		elem.Float32: 7, elem.Float64: 8,
	}
	operators = map[elem.Op]uintptr{elem.Sum: 0, elem.Product: 1, elem.Max: 2, elem.Min: 3}
)

// ReductionOf reports whether NCCL keeps the rules of package vec for a pair, apart from the order
// of a float sum or product and the bits of its NaN. It does not for the halves, which it rounds
// between ranks; for a float minimum or maximum, where it drops NaN; or for a mean, where it
// divides floats before summing and lets integer sums wrap.
func ReductionOf(op elem.Op, t elem.Type) (Reduction, bool) {
	dtype, typeKnown := dataTypes[t]
	operator, opKnown := operators[op]
	if !typeKnown || !opKnown || t.IsFloat() && (op == elem.Min || op == elem.Max) {
		return Reduction{}, false
	}
	return Reduction{dtype, operator, t.Size()}, true
}

// A Batch collects the operations of one Comm.Run. Each method takes the index, in Join's list, of
// the member that calls it; root and peer are ranks. Where a rank has no use for a region, it
// passes the zero Region. The first error ends the batch.
type Batch struct {
	comm  *Comm
	calls []call
	err   error
}

type call struct {
	member   int
	function function
	args     []uintptr
}

// AllReduce combines every rank's src into every rank's dst.
func (b *Batch) AllReduce(member int, r Reduction, dst, src dev.Region) {
	b.add(member, b.comm.library.allReduce, b.address(member, src), b.address(member, dst), r.count(src), r.dtype, r.op)
}

// Reduce combines every rank's src into the root's dst.
func (b *Batch) Reduce(member int, r Reduction, root int, dst, src dev.Region) {
	b.add(member, b.comm.library.reduce, b.address(member, src), b.address(member, dst), r.count(src), r.dtype, r.op,
		uintptr(root))
}

// ReduceScatter combines block i of every rank's src into rank i's dst.
func (b *Batch) ReduceScatter(member int, r Reduction, dst, src dev.Region) {
	b.add(member, b.comm.library.reduceScatter, b.address(member, src), b.address(member, dst), r.count(dst), r.dtype, r.op)
}

// AllGather copies rank i's src to block i of every rank's dst.
func (b *Batch) AllGather(member int, dst, src dev.Region) {
	b.add(member, b.comm.library.allGather, b.address(member, src), b.address(member, dst), uintptr(src.Len()), ncclUint8)
}

// Broadcast copies the root's src to every rank's dst.
func (b *Batch) Broadcast(member, root int, dst, src dev.Region) {
	b.add(member, b.comm.library.broadcast, b.address(member, src), b.address(member, dst), uintptr(dst.Len()), ncclUint8,
		uintptr(root))
}

// Send is matched by the peer's Recv, in the order of the calls.
func (b *Batch) Send(member, peer int, src dev.Region) {
	b.add(member, b.comm.library.send, b.address(member, src), uintptr(src.Len()), ncclUint8, uintptr(peer))
}

// Recv is matched by the peer's Send.
func (b *Batch) Recv(member, peer int, dst dev.Region) {
	b.add(member, b.comm.library.recv, b.address(member, dst), uintptr(dst.Len()), ncclUint8, uintptr(peer))
}

func (r Reduction) count(of dev.Region) uintptr { return uintptr(of.Len() / r.size) }

// address also keeps the memory until the member's stream has drained.
func (b *Batch) address(member int, r dev.Region) (address uintptr) {
	if b.err != nil || r.Device() == nil {
		return 0
	}
	err := b.comm.members[member].Stream.Keep(r)
	if err == nil {
		address, err = r.Address()
	}
	if err != nil {
		b.err = b.comm.nameRank(member, err)
	}
	return address
}

// add notes a call whose last two arguments are the communicator and the stream.
func (b *Batch) add(member int, f function, args ...uintptr) {
	c := b.comm
	b.calls = append(b.calls, call{member, f, append(args, c.handles[member], c.members[member].Stream.Handle())})
}

func (b *Batch) issue() error {
	for _, call := range b.calls {
		if err := b.comm.library.call(call.function, call.args...); err != nil {
			return b.comm.nameRank(call.member, err)
		}
	}
	return nil
}
