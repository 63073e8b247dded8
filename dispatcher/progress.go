package dispatcher

import (
	"fmt"
	"math"
	"time"

	"github.com/fanfold/fanfold/internal/units"
)

// Progress says how far a run has come.
type Progress struct {
	// Run is as in [Event]. It tells concurrent runs apart.
	Run uint64
	// Done is the number of items that have succeeded, out of Total, which is -1 if unknown.
	Done, Total int
	Elapsed     time.Duration
	// Rate is in items a second, weighted toward the last ten seconds, or the last few batches if
	// they are long. In the final call it is the mean over the run.
	Rate float64
	// Left is the time that the run will still take at that rate, or negative if unknown.
	Left time.Duration
	// Final marks the last call for a run, and Err is then the run's error.
	Final bool
	Err   error
}

// String gives one line, such as "250/1000 items (25%), 125 items/s, 6s left".
func (p Progress) String() string {
	s := fmt.Sprintf("%d items", p.Done)
	if p.Total > 0 {
		s = fmt.Sprintf("%d/%d items (%.0f%%)", p.Done, p.Total, math.Floor(100*float64(p.Done)/float64(p.Total)))
	}
	s += ", " + units.Rate(p.Rate)
	switch {
	case p.Final:
		s += fmt.Sprintf(", ended after %v", units.Duration(p.Elapsed))
	case p.Left >= 0:
		s += fmt.Sprintf(", %v left", units.Duration(p.Left))
	}
	return s
}

// A rate's past fades to 1/e over rateMemory, or over rateBatches batches if that is longer.
const rateMemory, rateBatches = 10 * time.Second, 4

// A progressMeter works out the rate of a run. Its times count from the start of the run.
type progressMeter struct {
	run         uint64
	done, total int
	ended, took time.Duration // when the latest batch ended, and its length

	// The fading sums, whose ratio is the rate, cover counted items, until countedAt.
	items, seconds float64
	counted        int
	countedAt      time.Duration
}

func (m *progressMeter) add(items int, ended, took time.Duration) {
	m.done, m.ended, m.took = m.done+items, max(m.ended, ended), took
}

func (m *progressMeter) read(now time.Duration) Progress {
	passed := (m.ended - m.countedAt).Seconds()
	fade := math.Exp(-passed / max(rateMemory, rateBatches*m.took).Seconds())
	m.items = m.items*fade + float64(m.done-m.counted)
	m.seconds = m.seconds*fade + passed
	m.counted, m.countedAt = m.done, m.ended

	// Silence lowers the rate only once another batch is overdue.
	overdue := max(0, now-m.ended-m.took)
	p := Progress{Run: m.run, Done: m.done, Total: m.total, Elapsed: now, Rate: units.Ratio(m.items, m.seconds+overdue.Seconds()), Left: -1}
	if left := float64(p.Total-p.Done) / p.Rate * float64(time.Second); p.Total >= p.Done && left < math.MaxInt64 {
		p.Left = time.Duration(left)
	}
	return p
}

func (m *progressMeter) final(e *Event) Progress {
	return Progress{Run: m.run, Done: m.done, Total: m.total, Elapsed: e.Elapsed,
		Rate: units.Ratio(float64(m.done), e.Elapsed.Seconds()), Final: true, Err: e.Err}
}
