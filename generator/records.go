package generator

import (
	"bytes"
	"context"
	"fmt"
	"io"
)

// Records generates full batches of the records in r, which are size bytes each. A batch holds
// its records end to end, in new memory. A truncated last record is an error, as is a failed
// read; the whole records before it are returned first.
//
// If r can seek, as a file can, the total is known, and its length must not change. Any other
// reader might block, so it is read on a goroutine of its own: a cancelled run returns at once,
// and leaves that read to end when r has data or is closed.
func Records(r io.Reader, size int) WorkGenerator[[]byte] {
	if r == nil {
		return invalid[[]byte]("the reader is nil")
	}
	if size < 1 {
		return invalid[[]byte]("the record size is %d bytes, want at least 1", size)
	}
	length, err := unreadBytes(r)
	if err != nil {
		return invalid[[]byte]("measuring the records: %w", err)
	}
	return &recordsGenerator{r: r, size: size, length: length}
}

// unreadBytes is negative if r cannot tell. Pipes refuse to seek, and devices claim to be empty.
func unreadBytes(r io.Reader) (int64, error) {
	s, ok := r.(io.Seeker)
	if !ok {
		return -1, nil
	}
	at, err := s.Seek(0, io.SeekCurrent)
	if err != nil {
		return -1, nil
	}
	end, err := s.Seek(0, io.SeekEnd)
	if err != nil {
		return -1, nil
	}
	if _, err := s.Seek(at, io.SeekStart); err != nil || end == 0 {
		return -1, err
	}
	return max(0, end-at), nil
}

type recordsGenerator struct {
	r      io.Reader
	size   int
	length int64 // bytes in r at the start, or negative
	given  int64 // bytes handed out

	reading  chan filled[byte] // a read that has not been collected
	lastRead int
	ready    []byte // read but not handed out
	err      error  // what follows ready
}

func (g *recordsGenerator) Next(ctx context.Context, n int) ([]byte, int, error) {
	if n < 1 {
		return nil, 0, badSize(n)
	}
	if len(g.ready) == 0 && g.err == nil {
		if err := g.fill(ctx, boundItems(n, g.size)*g.size); err != nil {
			return nil, 0, err
		}
	}
	if n = min(n, len(g.ready)/g.size); n == 0 {
		return nil, 0, g.end()
	}
	batch, rest := g.Split(g.ready, n)
	g.ready = rest
	g.given += int64(len(batch))
	return batch, n, nil
}

func (g *recordsGenerator) end() error {
	record := g.given / int64(g.size)
	switch {
	case g.err != io.EOF: //nolint:errorlint // Only a bare io.EOF is the end of a reader.
		return fmt.Errorf("generator: reading record %d: %w", record, notEOF(g.err))
	case len(g.ready) > 0:
		return fmt.Errorf("generator: record %d is truncated to %d of %d bytes: %w",
			record, len(g.ready), g.size, io.ErrUnexpectedEOF)
	}
	return io.EOF
}

func (g *recordsGenerator) fill(ctx context.Context, want int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var f filled[byte]
	if g.length >= 0 {
		f = g.read(want, int(min(int64(want), max(0, g.length-g.given))))
	} else {
		if g.reading == nil {
			g.startRead(want)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case f = <-g.reading:
			g.reading = nil
		}
	}
	g.ready, g.err, g.lastRead = f.batch, f.err, len(f.batch)
	return nil
}

func (g *recordsGenerator) startRead(want int) {
	reading, expected := make(chan filled[byte], 1), min(want, g.lastRead)
	g.reading = reading
	var f filled[byte]
	detach("reader", func() error {
		f = g.read(want, expected)
		return f.err
	}, func(err error) { reading <- filled[byte]{f.batch, err} })
}

// read allocates room for the expected bytes, and more only as they arrive.
func (g *recordsGenerator) read(want, expected int) filled[byte] {
	buf := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	n, err := buf.ReadFrom(io.LimitReader(g.r, int64(want)))
	if err == nil && n < int64(want) {
		err = io.EOF
	}
	return filled[byte]{buf.Bytes(), err}
}

func (g *recordsGenerator) Split(work []byte, at int) (head, tail []byte) {
	return sliceSplitter[byte]{}.Split(work, at*g.size)
}

// Remaining counts a truncated record, so that a run goes on to meet its error.
func (g *recordsGenerator) Remaining() int {
	if g.length < 0 {
		return -1
	}
	left := g.length - g.given
	if left <= 0 {
		return 0
	}
	return int((left-1)/int64(g.size) + 1)
}
