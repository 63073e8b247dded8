package bench

import (
	"context"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/pool"
)

// maxSpans bounds the timeline of a lane. It must be even, as a full timeline is joined in pairs.
const maxSpans = 128

// A recorder is the observer behind a Profile. It sums the runs of a workload, and keeps the timeline of
// the last; one run of a swept job is several of the dispatcher's. Each lane writes only its own record,
// so there is no lock.
type recorder struct {
	lanes  []*laneRecord
	byLane map[*pool.Lane]*laneRecord

	runs        int
	start       time.Time // of the current run; zero while warming up
	elapsed     time.Duration
	dispatching time.Duration // the part of elapsed that lies inside the dispatcher's runs
	reduce      time.Duration
	peakHeap    int64
	peakMemory  map[device.Device]int64
}

type laneRecord struct {
	lane *lanes.Lane
	activity
	latency histogram
	spans   []Span
	stride  int // the batches in a full span
}

// An activity is what one or more lanes did.
type activity struct {
	device                device.Device
	lanes, batches, items int
	busy, generate, pre   time.Duration
	uploaded, downloaded  int64
	staged                int64 // the bytes of those that were not pinned, and went through staging memory
}

// watch warms up a runner that has r as its observer, then records as many runs as a sample would take.
func (r *recorder) watch(ctx context.Context, observed runner, o Options) error {
	// Memory counts from before the warm-up, because lanes keep what they allocate in their first run.
	stop := sync.OnceFunc(watchHeap(&r.peakHeap))
	defer stop()
	if err := warmUp(ctx, observed, o.Warmups); err != nil {
		return err
	}
	for _, l := range r.lanes {
		l.staged = -l.lane.Stream().Staged()
	}
	err := forAtLeast(o.MinTime, func() error {
		run := observed.prepare(nil)
		for _, l := range r.lanes {
			l.spans, l.stride = l.spans[:0], 1
		}
		r.start = time.Now()
		_, err := run(ctx)
		r.runs, r.elapsed = r.runs+1, r.elapsed+max(time.Since(r.start), 1)
		stop() // the garbage of many runs would say nothing of one
		return err
	})
	r.peakMemory = map[device.Device]int64{}
	for _, l := range r.lanes {
		l.staged += l.lane.Stream().Staged()
		_, r.peakMemory[l.device] = l.lane.Device().Usage()
	}
	return err
}

func (r *recorder) Observe(e dispatcher.Event) {
	switch {
	case e.Kind == dispatcher.RunStarted && r.byLane == nil:
		r.byLane = map[*pool.Lane]*laneRecord{}
		for _, l := range e.Lanes {
			record := &laneRecord{lane: poolbridge.Lane(l), activity: activity{device: l.Device()}, stride: 1}
			r.lanes, r.byLane[l] = append(r.lanes, record), record
			record.lane.Device().ResetPeak()
		}
	case r.start.IsZero():
	case e.Kind == dispatcher.BatchEnded:
		r.byLane[e.Lane].add(&e, e.Start.Sub(r.start))
	case e.Kind == dispatcher.RunEnded:
		r.dispatching += e.Elapsed
		r.reduce += e.Stages.Reduce
	}
}

func (l *laneRecord) add(e *dispatcher.Event, start time.Duration) {
	l.batches++
	if e.Err == nil {
		l.items += e.Len
	}
	l.busy, l.generate, l.pre = l.busy+e.Elapsed, l.generate+e.Stages.Generate, l.pre+e.Stages.Pre
	l.uploaded, l.downloaded = l.uploaded+e.BytesUploaded, l.downloaded+e.BytesDownloaded
	l.latency.add(e.Elapsed)
	l.addSpan(Span{Start: start, End: start + e.Elapsed, Busy: e.Elapsed, Batches: 1})
}

// addSpan halves the timeline's resolution whenever it is full.
func (l *laneRecord) addSpan(s Span) {
	if last := len(l.spans) - 1; last >= 0 && l.spans[last].Batches < l.stride {
		l.spans[last] = l.spans[last].join(s)
		return
	}
	if len(l.spans) == maxSpans {
		for i := range maxSpans / 2 {
			l.spans[i] = l.spans[2*i].join(l.spans[2*i+1])
		}
		l.spans, l.stride = l.spans[:maxSpans/2], 2*l.stride
	}
	l.spans = append(l.spans, s)
}

func (s Span) join(next Span) Span {
	return Span{Start: s.Start, End: next.End, Busy: s.Busy + next.Busy, Batches: s.Batches + next.Batches}
}

// devices sums the lanes of each device.
func (r *recorder) devices() []activity {
	var sums []activity
	for _, l := range r.lanes {
		if len(sums) == 0 || sums[len(sums)-1].device != l.device {
			sums = append(sums, activity{device: l.device})
		}
		a := &sums[len(sums)-1]
		a.lanes, a.batches, a.items = a.lanes+1, a.batches+l.batches, a.items+l.items
		a.busy, a.generate, a.pre = a.busy+l.busy, a.generate+l.generate, a.pre+l.pre
		a.uploaded, a.downloaded, a.staged = a.uploaded+l.uploaded, a.downloaded+l.downloaded, a.staged+l.staged
	}
	return sums
}

// share returns time spent on some lanes as a fraction of all their time in the run.
func (r *recorder) share(spent time.Duration, laneCount int) float64 {
	return min(1, float64(spent)/float64(r.elapsed)/float64(laneCount))
}

func (r *recorder) profile() *Profile {
	var all histogram
	for _, l := range r.lanes {
		all.merge(&l.latency)
	}
	p := &Profile{Seconds: r.elapsed.Seconds() / float64(r.runs), Batches: int(all.total) / r.runs, PeakHeap: r.peakHeap,
		Latency: Latency{P50: all.percentile(50), P90: all.percentile(90), P99: all.percentile(99), Max: all.longest}}
	for _, a := range r.devices() {
		p.Devices = append(p.Devices, DeviceProfile{
			Device: a.device.String(), Lanes: a.lanes, Items: a.items / r.runs, Utilisation: r.share(a.busy, a.lanes),
			PeakMemory: r.peakMemory[a.device], BytesUploaded: a.uploaded / int64(r.runs), BytesDownloaded: a.downloaded / int64(r.runs),
		})
	}
	return p
}

func (r *recorder) timeline() []Lane {
	var rows []Lane
	for _, l := range r.lanes {
		rows = append(rows, Lane{Name: l.lane.String(), Spans: slices.Clip(l.spans)})
	}
	return rows
}

// watchHeap samples the Go heap until stop, which stores the most that it grew.
func watchHeap(most *int64) (stop func()) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	size := func() int64 {
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before := size()
	growth := make(chan int64)
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for peak := before; ; {
			select {
			case <-ticker.C:
				peak = max(peak, size())
			case <-done:
				growth <- max(peak, size()) - before
				return
			}
		}
	}()
	return func() {
		close(done)
		*most = <-growth
	}
}
