package job

import (
	"errors"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A Batch is consecutive items of one sweep point. It and its data are valid only during the call
// of a [Func].
type Batch struct {
	// Offset is the index of the first item in the whole job, and Len the number of items.
	Offset, Len int
	// Seed is the job's seed at this sweep point. With an item's index it gives, through package
	// kernel/philox, the random stream that a C kernel sees.
	Seed uint64

	// Each lane has one Batch, and so reuses all of this.
	device          device.Device
	worker          worker
	point           *point
	first           int // Offset, where a Func cannot change it
	done            int // the items that the worker has finished, which are fewer than Len only after cut
	cut             <-chan struct{}
	activity        activity
	memory          []rowMemory // the last is in use, and the rest were outgrown
	maxLen          int         // the most items that the lane has room for
	inputs, outputs [][]byte    // in memory
	bins            [][]byte    // of the tallies that a Func asked for
}

// A rowMemory holds the rows of a lane's batch.
type rowMemory interface {
	Slice() []uint64
	Free() error
}

func allocRows(d device.Device, words int) (rowMemory, error) {
	if dev.Of(d).Info().HostAddressable {
		return allocHostRows(d, words)
	}
	return device.AllocPinned[uint64](d, words)
}

const (
	cacheLineWords = 8
	// leastWords spares a lane the first few steps of growth.
	leastWords = 64 << 10 / 8
)

// paddedWords returns the room for rows of an array, in whole cache lines.
func paddedWords(a array, rows int) int {
	const line = 8 * cacheLineWords
	return (a.bytes()*rows + line - 1) / line * cacheLineWords
}

// rowWords returns the room for the inputs and outputs of some items.
func (p *plan) rowWords(items int) (words int) {
	for _, arrays := range [][]array{p.inputs, p.outputs} {
		for _, a := range arrays {
			words += paddedWords(a, items)
		}
	}
	return words
}

// reset makes b the batch of some items at a sweep point, with room for their rows.
func (b *Batch) reset(p *plan, at *point, items ranges.Range) error {
	b.point, b.Seed = at, at.seed
	b.first, b.Offset, b.Len = items.Lo, items.Lo, items.Len()
	b.done = b.Len
	free, err := b.reserve(p)
	if err != nil {
		return err
	}
	carve := func(rows [][]byte, arrays []array) [][]byte {
		for _, a := range arrays {
			rows = append(rows, elem.Bytes(free)[:a.bytes()*b.Len])
			free = free[paddedWords(a, b.Len):]
		}
		return rows
	}
	b.inputs, b.outputs = carve(b.inputs[:0], p.inputs), carve(b.outputs[:0], p.outputs)
	return nil
}

// reserve returns room for the batch, which is pinned on a GPU's lane. It grows fourfold on its way to
// maxLen, so all that it outgrows comes to a third of that. A GPU's lane keeps it, since unpinning would
// stall every lane until all had finished their work.
func (b *Batch) reserve(p *plan) ([]uint64, error) {
	words := p.rowWords(b.Len)
	if words == 0 {
		return nil, nil
	}
	if n := len(b.memory); n > 0 && words <= len(b.memory[n-1].Slice()) {
		return b.memory[n-1].Slice(), nil
	}
	if !dev.Of(b.device).Info().Asynchronous {
		if err := b.release(); err != nil {
			return nil, err
		}
	}
	items := max(b.maxLen, b.Len)
	for items/4 >= b.Len && p.rowWords(items/4) >= leastWords {
		items /= 4
	}
	memory, err := allocRows(b.device, p.rowWords(items))
	if errors.Is(err, device.ErrOutOfMemory) {
		if err = b.release(); err == nil {
			memory, err = allocRows(b.device, words)
		}
	}
	if err != nil {
		return nil, err
	}
	b.memory = append(b.memory, memory)
	return memory.Slice(), nil
}

func (b *Batch) release() (err error) {
	for _, memory := range b.memory {
		if failure := memory.Free(); !errors.Is(failure, device.ErrLost) {
			err = errors.Join(err, failure)
		}
	}
	b.memory = nil
	return err
}
