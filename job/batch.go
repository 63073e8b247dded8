package job

import (
	"errors"

	"github.com/fanfold/fanfold/device"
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
	memory          *device.Pinned[uint64]
	budget          int      // the bytes past which memory does not grow ahead of need
	inputs, outputs [][]byte // in memory
	bins            [][]byte // of the tallies that a Func asked for
}

const cacheLineWords = 8

// paddedWords returns the room for rows of an array, in whole cache lines.
func paddedWords(a array, rows int) int {
	const line = 8 * cacheLineWords
	return (a.bytes()*rows + line - 1) / line * cacheLineWords
}

// reset makes b the batch of some items at a sweep point, with room for their rows.
func (b *Batch) reset(p *plan, at *point, items ranges.Range) error {
	b.point, b.Seed = at, at.seed
	b.first, b.Offset, b.Len = items.Lo, items.Lo, items.Len()
	b.done = b.Len
	words := 0
	for _, arrays := range [][]array{p.inputs, p.outputs} {
		for _, a := range arrays {
			words += paddedWords(a, b.Len)
		}
	}
	if err := b.reserve(words); err != nil {
		return err
	}
	var free []uint64
	if b.memory != nil {
		free = b.memory.Slice()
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

// reserve grows the memory, which is pinned on a GPU's lane. It at least doubles, so that slowly
// growing batches do not leave a trail of garbage.
func (b *Batch) reserve(words int) error {
	held := 0
	if b.memory != nil {
		held = len(b.memory.Slice())
	}
	if words <= held {
		return nil
	}
	if err := b.release(); err != nil {
		return err
	}
	memory, err := device.AllocPinned[uint64](b.device, max(words, min(2*held, b.budget/8)))
	if err == nil {
		b.memory = memory
	}
	return err
}

func (b *Batch) release() error {
	memory := b.memory
	if b.memory = nil; memory == nil {
		return nil
	}
	if err := memory.Free(); !errors.Is(err, device.ErrLost) {
		return err
	}
	return nil
}
