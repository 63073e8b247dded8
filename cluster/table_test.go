package cluster_test

import (
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/fanfold/fanfold/cluster"
)

// A tableFile records how it was used.
type tableFile struct {
	io.Reader
	largestRead int
	closed      bool
}

func (f *tableFile) Read(p []byte) (int, error) {
	f.largestRead = max(f.largestRead, len(p))
	return f.Reader.Read(p)
}

func (f *tableFile) Close() error {
	f.closed = true
	return nil
}

func checkTables(r rank) {
	for _, sharing := range []bool{true, false} {
		r.c.SetSharing(sharing)
		table, err := cluster.Share(r.ctx, r.c, onlyIf(r.id == 0, series(1, 12)), onlyIf(r.id == 0, []int{3, 4})...)
		r.ok(err)
		r.equal(table.Data(), series(1, 12))
		r.equal(table.Shape(), []int{3, 4})
		r.equal(table.Shared(), sharing && r.size > 1)

		// Only a write can show that the memory is one and the same.
		r.ok(r.c.Barrier(r.ctx))
		r.ok(r.c.OnRoot(r.ctx, func() error { table.Data()[0] = 42; return nil }))
		r.equal(table.Data()[0] == 42, sharing || r.id == 0)
		r.ok(table.Free(r.ctx))
		r.ok(table.Free(r.ctx))
		r.equal(len(table.Data()), 0)

		content := bytes.Repeat([]byte("1234567"), 700_000)
		file := &tableFile{Reader: bytes.NewReader(content)}
		large, err := cluster.ShareFrom[byte](r.ctx, r.c, func() (io.Reader, []int, error) { return file, []int{700_000, 7}, nil })
		r.ok(err)
		r.equal(bytes.Equal(large.Data(), content), true)
		r.equal(file.largestRead, onlyIf(r.id == 0, 4<<20))
		r.equal(file.closed, r.id == 0)
		r.ok(large.Free(r.ctx))

		table, err = cluster.Share[int64](r.ctx, r.c, nil)
		r.ok(err)
		r.equal(table.Shape(), []int{0})
		r.ok(table.Free(r.ctx))
	}
}

func checkTableErrors(r rank) {
	from := func(err error, shape ...int) error {
		return errorOf(cluster.ShareFrom[int64](r.ctx, r.c, func() (io.Reader, []int, error) {
			return bytes.NewReader(make([]byte, 20)), shape, err
		}))
	}
	r.fails(errorOf(cluster.Share(r.ctx, r.c, series(0, 5), 2, 3)), nil, "needs 6 elements")
	r.fails(from(errors.New("no such table")), nil, "no such table")
	r.fails(from(nil, 3), nil, "read 20 of the 24 bytes")
	r.fails(from(nil, -1), nil, "negative or too large")
	r.fails(from(nil, math.MaxInt/2, 4), nil, "negative or too large")
	if r.size > 1 {
		r.fails(from(nil, 1<<21, 1<<21), nil, "do not fit in /dev/shm")
	}
	r.ok(r.c.Barrier(r.ctx))
}
