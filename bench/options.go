package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fanfold/fanfold/internal/schedulers"
	"github.com/fanfold/fanfold/internal/sentinel"
)

// ErrRefused matches the error of a benchmark whose options are wrong or ask for too much.
var ErrRefused = errors.New("benchmark refused")

func init() { sentinel.Register(ErrRefused) }

func refusal(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}

// The limits that docs/benchmarking.md states.
const (
	maxConfigs = 256
	maxRepeats = 1000
	maxLanes   = 1024
)

// Options say what to sweep and how carefully. The zero value is ready to use.
type Options struct {
	// These are the values to sweep for the fields of [Config]. Every combination runs, up to 256,
	// and a field with no values keeps the subject's own. With no values at all, Run varies one
	// field at a time, over values that suit the machine and the number of items.
	Devices, Schedulers []string
	Batches, Lanes      []int
	Sync                []bool

	// Repeats is the number of samples of each configuration. The default is 7.
	Repeats int
	// Warmups is the number of untimed runs before each sample. The default is 1.
	Warmups int
	// MinTime is the least time that a sample covers; a shorter run is repeated. The default is 50 ms.
	MinTime time.Duration
	// Budget refuses a sweep as soon as its first configuration shows that it would take longer, and
	// gives up on a later configuration that alone would. The default is 30 minutes.
	Budget time.Duration

	// Tolerance says how far floating-point answers may differ. Nil is a relative 1e-5.
	Tolerance *Tolerance
	// SkipCheck leaves answers unchecked, for work whose answer varies from run to run.
	SkipCheck bool

	// OnProgress is called before each step and at the end, never while the clock runs.
	OnProgress func(Progress)
}

// Progress says how far a benchmark has come.
type Progress struct {
	// Done is the number of finished steps, out of Total.
	Done, Total int
	// Step describes the step that is starting.
	Step string
}

// resolved checks the options and fills in the defaults.
func (o Options) resolved() (Options, error) {
	o.Repeats, o.Warmups = cmp.Or(o.Repeats, 7), cmp.Or(o.Warmups, 1)
	o.MinTime, o.Budget = cmp.Or(o.MinTime, 50*time.Millisecond), cmp.Or(o.Budget, 30*time.Minute)
	o.Tolerance = cmp.Or(o.Tolerance, &Tolerance{Relative: 1e-5})
	for _, name := range o.Schedulers {
		if !slices.Contains(schedulers.Names(), name) {
			return o, refusal("unknown scheduler %q; use %s", name, strings.Join(schedulers.Names(), ", "))
		}
	}
	combinations := 1.0
	for _, n := range []int{len(o.Devices), len(o.Schedulers), len(o.Batches), len(o.Lanes), len(o.Sync)} {
		combinations *= float64(max(n, 1))
	}
	finite := func(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }
	switch {
	case combinations > maxConfigs:
		return o, refusal("the sweep has %.0f configurations, and the most is %d; give fewer values", combinations, maxConfigs)
	case slices.ContainsFunc(o.Batches, func(n int) bool { return n < 0 }):
		return o, refusal("a batch size is negative")
	case slices.ContainsFunc(o.Lanes, func(n int) bool { return n < 0 || n > maxLanes }):
		return o, refusal("lanes must be from 1 to %d, or auto", maxLanes)
	case o.Repeats < 1 || o.Repeats > maxRepeats || o.Warmups < 1 || o.Warmups > maxRepeats:
		return o, refusal("repeats and warm-ups must be from 1 to %d", maxRepeats)
	case o.MinTime < 0 || o.Budget < 0:
		return o, refusal("the least time of a sample and the budget cannot be negative")
	case !finite(o.Tolerance.Relative) || !finite(o.Tolerance.Absolute):
		return o, refusal("a tolerance must be a finite number, 0 or more")
	}
	return o, nil
}

// runsPerConfig is the fewest runs that a configuration takes: the check, the samples and the
// observed run, with their warm-ups.
func (o Options) runsPerConfig() int { return 1 + (o.Repeats+1)*(o.Warmups+1) }

// A stepCounter counts the steps of a benchmark for OnProgress.
type stepCounter struct {
	report      func(Progress)
	done, total int
}

func (s *stepCounter) begin(step string) {
	if s.report != nil {
		s.report(Progress{Done: s.done, Total: s.total, Step: step})
	}
	s.done++
}

func (s *stepCounter) finish() {
	s.done = s.total
	s.begin("done")
}
