package team

import (
	"encoding/binary"
	"errors"

	"github.com/fanfold/fanfold/internal/elem"
)

// pack lays commands out for another rank. gob would cost tens of microseconds a message, which is
// more than all the rest of a round trip.
func pack(batch []*command) []byte {
	size := 0
	for _, c := range batch {
		size += c.retainedBytes() + 64
	}
	out := make([]byte, 0, size)
	number := func(n int) { out = binary.AppendVarint(out, int64(n)) }
	bytes := func(b []byte) { number(len(b)); out = append(out, b...) }
	for _, c := range batch {
		for _, n := range [...]int{
			int(c.Kind), int(c.Request), int(c.Dst), int(c.Src), c.Bytes,
			int(c.Partition), c.Root, int(c.Op), int(c.Type), c.Width, len(c.Args),
		} {
			number(n)
		}
		bytes([]byte(c.Function))
		bytes(c.Data)
		for _, a := range c.Args {
			number(int(a.Register))
			bytes(a.Data)
		}
	}
	return out
}

// unpack returns commands that point into data.
func unpack(data []byte) (batch []*command, err error) {
	number := func() int {
		n, width := binary.Varint(data)
		if width <= 0 {
			data, err = nil, errMalformed
			return 0
		}
		data = data[width:]
		return int(n)
	}
	bytes := func() (b []byte) {
		n := number()
		if n < 0 || n > len(data) {
			data, err = nil, errMalformed
			return nil
		}
		b, data = data[:n:n], data[n:]
		return b
	}
	for len(data) > 0 {
		c := &command{
			Kind: kind(number()), Request: int64(number()), Dst: registerID(number()), Src: registerID(number()), Bytes: number(),
			Partition: partition(number()), Root: number(), Op: elem.Op(number()), Type: elem.Type(number()), Width: number(),
			Args: make([]operand, number()), Function: string(bytes()), Data: bytes(),
		}
		for i := range c.Args {
			c.Args[i] = operand{registerID(number()), bytes()}
		}
		batch = append(batch, c)
	}
	if err != nil {
		return nil, err
	}
	return batch, nil
}

var errMalformed = errors.New("malformed commands from rank 0; do all ranks run the same program?")
