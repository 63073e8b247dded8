// Package trace writes what dispatchers do as a Chrome trace-event file, which Perfetto
// (ui.perfetto.dev) and chrome://tracing show as a timeline.
//
// Each device is a process and each lane a row in it, with a slice for every attempt at a batch.
// Runs have rows of their own. Times are the host's: a GPU's slice lasts from the start of a batch
// until its stream has drained.
package trace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/pool"
)

// A Writer streams a trace. Give it to [dispatcher.Observe], for one dispatcher or several.
//
// It holds a small buffer, and flushes it at the end of each run. Lanes wait for a slow
// destination. A write error ends the trace but not the run; Close returns it.
type Writer struct {
	mu     sync.Mutex
	out    *bufio.Writer // keeps the first error, and writes nothing after it
	closed bool
	err    error
	origin time.Time
	runs   row    // the first of this rank's ids
	prefix string // of the processes' names

	processes map[string]int // by device name
	rows      map[*pool.Lane]row
}

// A row is a thread of the trace, or with thread 0 a whole process.
type row struct{ process, thread int }

// Each rank has a block of ids, with processes first and then threads. Viewers take a thread whose id is
// also a process's for the main thread of that process.
const idsPerRank, firstThread = 100_000, 10_000

// New starts a trace on w. Its times count from now.
func New(w io.Writer) *Writer { return NewOnRank(w, 0, 1, time.Now()) }

// NewOnRank starts the trace of one of several ranks, with ids and names that no other rank's has, so that
// the files can be joined. Its times count from origin, which should be the same moment on all ranks:
// the return of a barrier does not depend on their clocks. Earlier events are shown at the origin.
func NewOnRank(w io.Writer, rank, ranks int, origin time.Time) *Writer {
	if w == nil {
		return &Writer{closed: true, err: errors.New("trace: the writer is nil")}
	}
	t := &Writer{out: bufio.NewWriterSize(w, 64<<10), origin: origin, processes: map[string]int{}, rows: map[*pool.Lane]row{}}
	if t.runs.process = rank*idsPerRank + 1; ranks > 1 {
		t.prefix = fmt.Sprintf("rank %d ", rank)
	}
	t.writeHeader()
	return t
}

// Observe implements [dispatcher.Observer].
func (t *Writer) Observe(e dispatcher.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	switch e.Kind {
	case dispatcher.RunStarted:
		for _, l := range e.Lanes {
			t.row(l) // so that a lane with no work shows as an empty row
		}
		t.writeRunStart(&e)
	case dispatcher.BatchEnded:
		t.writeBatch(t.row(e.Lane), &e)
	case dispatcher.DeviceRetired:
		t.writeRetirement(t.process(e.Device.String()), &e)
	case dispatcher.RunEnded:
		t.writeRunEnd(&e)
		t.out.Flush()
	}
}

// Close completes the file and returns the first write error. It does not close the underlying
// writer. Later events are dropped.
func (t *Writer) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.closed, t.rows = true, nil
		t.writeFooter()
		if err := t.out.Flush(); err != nil {
			t.err = fmt.Errorf("trace: %w", err)
		}
	}
	return t.err
}

func (t *Writer) process(device string) row {
	id, named := t.processes[device]
	if !named {
		id = t.runs.process + 1 + len(t.processes)
		t.processes[device] = id
		t.writeName("process_name", row{process: id}, t.prefix+device)
	}
	return row{process: id}
}

func (t *Writer) row(l *pool.Lane) row {
	r, named := t.rows[l]
	if !named {
		r = row{t.process(l.Device().String()).process, t.runs.process + firstThread + len(t.rows)}
		t.rows[l] = r
		t.writeName("thread_name", r, l.String())
	}
	return r
}
