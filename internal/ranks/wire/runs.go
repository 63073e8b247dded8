package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// Run-length compressed data is a series of blocks, each led by a varint: twice a number of
// elements, plus one if the block is a run. A run holds its element once; other blocks hold them all.
const (
	// shortestRun is the size in bytes below which a run saves less than its two varints cost.
	shortestRun = 8
	// longestRun bounds what a few damaged bytes can unpack to.
	longestRun = 1 << 20
)

// packRuns appends the compressed form of elements of the given width to out, unless it is no smaller.
func packRuns(out, data []byte, width int) (_ []byte, smaller bool) {
	limit := len(out) + len(data)
	literal := func(part []byte) {
		if len(part) > 0 {
			out = append(binary.AppendUvarint(out, uint64(len(part)/width)<<1), part...)
		}
	}
	done := 0
	for at := 0; at < len(data); {
		end := at + width
		for end < len(data) && end-at < longestRun && data[end] == data[end-width] {
			end++
		}
		end -= (end - at) % width
		if end-at >= width+shortestRun {
			literal(data[done:at])
			out = append(binary.AppendUvarint(out, uint64((end-at)/width)<<1|1), data[at:at+width]...)
			done = end
		}
		at = end
	}
	if len(out)+len(data)-done >= limit {
		return nil, false
	}
	literal(data[done:])
	return out, len(out) < limit
}

func unpackRuns(packed []byte, width int) (data []byte, err error) {
	for len(packed) > 0 {
		lead, n := binary.Uvarint(packed)
		if n <= 0 {
			return nil, errDamagedRuns
		}
		packed = packed[n:]
		switch count, isRun := lead>>1, lead&1 == 1; {
		case isRun && count <= uint64(longestRun/width) && len(packed) >= width:
			data, packed = append(data, bytes.Repeat(packed[:width], int(count))...), packed[width:]
		case !isRun && count <= uint64(len(packed)/width):
			data, packed = append(data, packed[:int(count)*width]...), packed[int(count)*width:]
		default:
			return nil, errDamagedRuns
		}
	}
	return data, nil
}

var errDamagedRuns = errors.New("its compressed form is damaged")
