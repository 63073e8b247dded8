package dispatcher

import (
	"cmp"
	"slices"
	"unsafe"
)

// A delivery says what a run does with its results.
type delivery uint8

const (
	discard delivery = iota
	collect
	streamInOrder
	streamAsFinished
)

func (d delivery) streams() bool { return d >= streamInOrder }

// A result is the output for one range of items.
type result[O any] struct {
	out                 O
	offset, len, device int
}

// A slot is what became of one generated batch: one result, or those of its pieces.
type slot[O any] struct {
	result[O]
	pieces *pieces[O]
	filled bool
}

// pieces stands in for the result of a batch that was split or that failed.
type pieces[O any] struct {
	results []result[O]
	items   int // accounted for, with a result or without
}

// results puts the outputs of a run back in order.
type results[O any] struct {
	all      []O                // collect: by batch number
	split    map[int]*pieces[O] // split or failed batches, by number; kept to the end only by collect
	stream   ring[slot[O]]
	delivery delivery
}

// expect preallocates the results of some batches: 16 MiB at most, since the run may end early.
func (s *results[O]) expect(batches int) {
	if s.delivery == collect {
		s.all = make([]O, min(batches, 16<<20/max(1, int(unsafe.Sizeof(*new(O))))))
	}
}

// put files the output of a whole batch.
func (s *results[O]) put(batch int, out O, offset, n, device int) {
	switch s.delivery {
	case discard:
	case collect:
		if batch >= len(s.all) {
			s.all = slices.Grow(s.all, max(batch+1, 2*len(s.all), 4)-len(s.all))
			s.all = s.all[:cap(s.all)]
		}
		s.all[batch] = out
	default:
		v := s.fill(batch)
		v.out, v.offset, v.len, v.device = out, offset, n, device
	}
}

// putPiece accounts for part of a batch of batchLen items, with no output if it failed. It reports
// whether that completes the batch.
func (s *results[O]) putPiece(batch, batchLen int, piece result[O], failed bool) bool {
	p := s.split[batch]
	if p == nil {
		if s.split == nil {
			s.split = map[int]*pieces[O]{}
		}
		p = new(pieces[O])
		s.split[batch] = p
	}
	if !failed && s.delivery != discard {
		p.results = append(p.results, piece)
	}
	if p.items += piece.len; p.items < batchLen {
		return false
	}
	slices.SortFunc(p.results, func(a, b result[O]) int { return cmp.Compare(a.offset, b.offset) })
	if s.delivery == collect {
		s.put(batch, *new(O), 0, 0, 0)
		return true
	}
	delete(s.split, batch)
	if s.delivery.streams() {
		s.fill(batch).pieces = p
	}
	return true
}

// fill returns the place of a finished batch in the stream, to be written at once.
func (s *results[O]) fill(batch int) *slot[O] {
	if s.delivery == streamAsFinished {
		batch = s.stream.tail
		s.stream.tail++
	}
	v := s.stream.at(batch)
	v.filled = true
	return v
}

func (s *results[O]) ready() bool { return s.delivery.streams() && s.stream.front().filled }

// take appends the results of up to limit batches that are next in line, and counts the batches.
func (s *results[O]) take(into []result[O], limit int) (_ []result[O], batches int) {
	for ; batches < limit && s.ready(); batches++ {
		if v := s.stream.front(); v.pieces != nil {
			into = append(into, v.pieces.results...)
		} else {
			into = append(into, v.result)
		}
		s.stream.drop()
	}
	return into, batches
}

// collected returns every output of a run that has ended.
func (s *results[O]) collected(batches int) []O {
	if len(s.split) == 0 {
		return s.all[:batches]
	}
	flat := make([]O, 0, batches)
	for batch, out := range s.all[:batches] {
		p := s.split[batch]
		if p == nil {
			flat = append(flat, out)
			continue
		}
		for _, piece := range p.results {
			flat = append(flat, piece.out)
		}
	}
	return flat
}
