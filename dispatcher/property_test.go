package dispatcher_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

var seeds = flag.Int("seeds", 600, "how many random configurations to try")

// A path says whether a trial has any scheduler, or else Simple with its fast path on or off.
type path string

const anyScheduler, fastPathOn, fastPathOff path = "any scheduler", "fast path on", "fast path off"

// A trial is one random configuration, with faults that its options are enough to survive.
type trial struct {
	*rand.Rand
	t     *testing.T
	items int
	path  path

	retries, keepGoing, pinned, sync bool
	poison                           int // an item that always fails, or -1
	noise                            uint64
}

func (c *trial) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *trial) scheduler(ds []device.Device) scheduler.WorkScheduler {
	size := 1 + c.IntN(1<<c.IntN(8))
	switch c.path {
	case fastPathOn:
		return scheduler.Simple(ds[0], size)
	case fastPathOff:
		return withoutFastPath{scheduler.Simple(ds[0], size)}
	}
	switch c.IntN(6) {
	case 0:
		return scheduler.Simple(ds[0], size)
	case 1:
		return scheduler.RoundRobin(ds, size)
	case 2:
		counts := make([]int, len(ds))
		for range c.items {
			counts[c.IntN(len(ds))]++
		}
		c.pinned = true
		return scheduler.Partitioned(ds, counts, size)
	case 3:
		var quotas []scheduler.Quota
		for _, d := range ds {
			n := 1 + c.IntN(size)
			quotas = append(quotas, scheduler.Quota{Device: d, Batch: n, Capacity: n * c.IntN(4), Priority: c.Float64()})
		}
		return scheduler.Hybrid(quotas)
	case 4:
		return &custom{devices: ds}
	}
	return scheduler.Adaptive(ds)
}

func (c *trial) options() options {
	opts := options{withLanes(1 + c.IntN(4))}
	if c.sync = c.oneIn(4); c.sync {
		opts = append(opts, dispatcher.Sync())
	} else if c.oneIn(4) {
		opts = append(opts, dispatcher.Pool(pool.LockThreads()))
	}
	if c.oneIn(2) {
		opts = append(opts, dispatcher.Window(1+c.IntN(10)))
	}
	if c.oneIn(5) {
		opts = append(opts, dispatcher.MemoryLimit(1+c.IntN(200), 1))
	}
	if c.retries {
		opts = append(opts, dispatcher.Retry(8, time.Duration(c.IntN(3))), dispatcher.RetireAfter(c.IntN(4)))
	}
	if c.keepGoing {
		opts = append(opts, dispatcher.KeepGoing())
	}
	return opts
}

// work adds each item to a tally, stumbling on the way in a manner fixed by the batch and attempt.
func (c *trial) work(tally func(context.Context) *collective.Reducer[int64]) dispatcher.Func[span, span] {
	return func(ctx context.Context, b *batch, in span) (span, error) {
		dice := rand.New(rand.NewPCG(c.noise, uint64(b.Offset*16+b.Attempt)))
		partial, err := tally(ctx).Partial(b.Lane())
		if err != nil {
			return in, err
		}
		counts, err := partial.Host()
		if err != nil {
			return in, err
		}
		for i := in.Lo; i < in.Hi; i++ {
			counts[i]++
		}
		if delay := dice.IntN(4); delay == 1 {
			runtime.Gosched()
		} else if delay > 1 {
			time.Sleep(time.Duration(dice.IntN(1 + 10*in.Len())))
		}
		switch {
		case in.Lo <= c.poison && c.poison < in.Hi:
			if !c.sync && dice.IntN(2) == 0 {
				runtime.Goexit()
			}
			panic(errBoom)
		case c.retries && b.Attempt < 3 && dice.IntN(8) == 0:
			return in, errSoft
		case c.retries && b.Attempt < 3 && dice.IntN(20) == 0:
			return in, device.ErrOutOfMemory
		}
		return in, devicetest.Work(ctx, b.Lane().Device(), in.Len())
	}
}

func (c *trial) generator() generator.WorkGenerator[span] {
	dice := rand.New(rand.NewPCG(c.Uint64(), 0))
	slow := counter{end: c.items, before: func(context.Context, int) error {
		time.Sleep(time.Duration(dice.IntN(2) * dice.IntN(20)))
		return nil
	}}
	return []generator.WorkGenerator[span]{
		generator.Range(0, c.items), &splittingCounter{slow}, &announcing{slow, c.items}, &counter{end: c.items},
		generator.Func(func(ctx context.Context, n int) (span, int, error) { return slow.Next(ctx, 1+dice.IntN(n)) }),
	}[c.IntN(5)]
}

type tallyKey struct{}

// run returns the number of batches that took the fast path, if the trial is about that.
func (c *trial) run() (continued int) {
	c.items, c.noise, c.poison = c.IntN(1<<c.IntN(10)), c.Uint64(), -1
	c.retries, c.keepGoing = c.oneIn(2), c.oneIn(3)
	if c.oneIn(3) && c.items > 0 {
		c.poison = c.IntN(c.items)
	}
	ds := open(c.t, "cpu@4")[:1+c.IntN(4)]
	healthy, loses := slices.Clone(ds), false
	for i := 1; i < len(ds) && c.retries; i++ {
		if c.oneIn(3) {
			fault := devicetest.Fault{Ops: devicetest.Compute, After: c.IntN(10), Err: errSoft, Lose: c.oneIn(2)}
			ds[i], loses = devicetest.Failing(ds[i], fault), loses || fault.Lose
		}
	}
	d := build(c.t, c.scheduler(ds), c.work(func(ctx context.Context) *collective.Reducer[int64] {
		return ctx.Value(tallyKey{}).(*collective.Reducer[int64])
	}), c.options()...)
	stuck := c.pinned && !slices.Equal(ds, healthy)
	counts := func() (none dispatcher.PathCounts) { return none }
	if c.path != anyScheduler {
		counts = dispatcher.CountPaths(d)
	}

	for range 2 {
		var runs sync.WaitGroup
		for range 1 + c.IntN(3) {
			name, g, delay := callNames[c.IntN(len(callNames))], c.generator(), time.Duration(c.IntN(30))
			runs.Go(func() {
				time.Sleep(delay)
				c.check(d, name, g, stuck, loses)
			})
		}
		runs.Wait()
	}
	return counts().Continued
}

// check makes one run, and compares it with what a sequential loop over the items would give.
func (c *trial) check(d *spanDispatcher, name string, g generator.WorkGenerator[span], mayFail, mayLose bool) {
	t := c.t
	tally, err := collective.NewReducer[int64](collective.Sum, c.items+1)
	must(t, err)
	defer tally.Close()
	got, err := calls[name](context.WithValue(t.Context(), tallyKey{}, tally), d, g)
	counts, want := make([]int64, c.items+1), make([]int64, c.items+1)
	tallyErr := tally.Finish(t.Context(), counts)

	partial := errors.Is(err, dispatcher.ErrPartial)
	switch {
	case err == nil && c.poison < 0, partial && c.keepGoing && (c.poison >= 0 || mayFail):
	case err != nil && (mayFail || c.poison >= 0 && !c.keepGoing):
		if tallyErr == nil && slices.Max(counts) > 0 {
			t.Errorf("%s: a tally came out of a run that failed with %v", name, err)
		}
		return
	case mayLose && errors.Is(err, device.ErrLost):
		return // a merge was under way on the device
	default:
		t.Fatalf("%s: got %v, with poison at %d", name, err, c.poison)
	}
	mustTile(t, withFailures(got, err), c.items)
	for _, s := range got {
		for i := s.Lo; i < s.Hi; i++ {
			want[i] = 1
		}
	}
	if tallyErr != nil && !mayLose || tallyErr == nil && !slices.Equal(counts, want) {
		t.Errorf("%s: the tally is %v, %v; want %v", name, counts, tallyErr, want)
	}
}

func TestNoConfigurationChangesTheAnswer(t *testing.T) {
	for _, path := range []path{anyScheduler, fastPathOn, fastPathOff} {
		t.Run(string(path), func(t *testing.T) {
			continued := 0
			for seed := range uint64(*seeds) {
				synctest.Test(t, func(t *testing.T) {
					t.Cleanup(func() {
						if t.Failed() {
							t.Logf("seed %d", seed)
						}
					})
					continued += (&trial{Rand: rand.New(rand.NewPCG(seed, 1)), t: t, path: path}).run()
				})
			}
			if (continued > 0) != (path == fastPathOn) {
				t.Errorf("%d batches took the fast path", continued)
			}
		})
	}
}

// On real time and real cores, with runs that are cancelled and left at arbitrary moments.
func TestConcurrentRunsUnderStress(t *testing.T) {
	ds := open(t, "cpu@2")
	for _, s := range []scheduler.WorkScheduler{
		scheduler.Simple(ds[0], 1), withoutFastPath{scheduler.Simple(ds[0], 1)}, scheduler.RoundRobin(ds, 2), scheduler.Adaptive(ds), &custom{devices: ds},
	} {
		d := build(t, s, echo, withLanes(3))
		var runs sync.WaitGroup
		var complete atomic.Int32
		for seed := range uint64(3) {
			runs.Go(func() {
				dice := rand.New(rand.NewPCG(seed, 2))
				for range *seeds / 4 {
					n := dice.IntN(60)
					ctx, cancel := context.WithCancel(t.Context())
					if dice.IntN(3) == 0 {
						go cancel()
					}
					got, err := calls[callNames[dice.IntN(len(callNames))]](ctx, d, bothGenerators(n)[dice.IntN(2)])
					if err == nil {
						mustTile(t, got, n)
						complete.Add(1)
					} else if err != ctx.Err() { //nolint:errorlint // nothing else may be in it
						t.Error(err)
					}
					cancel()
					runtime.Gosched()
				}
			})
		}
		if runs.Wait(); complete.Load() == 0 {
			t.Error("no run was completed")
		}
	}
}
