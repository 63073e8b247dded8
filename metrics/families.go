package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fanfold/fanfold/dispatcher"
)

// families is every metric of one dispatcher. It is one collector, so that it registers whole or
// not at all.
type families struct {
	all []prometheus.Collector

	runs             *prometheus.CounterVec
	activeRuns       prometheus.Gauge
	runDuration      prometheus.Observer
	generate, reduce prometheus.Counter

	items, batches, retries, retirements, stages, transfers *prometheus.CounterVec

	lanes         *prometheus.GaugeVec
	batchDuration *prometheus.HistogramVec
}

func newFamilies(dispatcherName string) *families {
	f, constant := &families{}, prometheus.Labels{"dispatcher": dispatcherName}
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Namespace: "fanfold", Name: name, Help: help, ConstLabels: constant}
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return keep(f, prometheus.NewCounterVec(prometheus.CounterOpts(opts(name, help)), labels))
	}
	counter := func(name, help string) prometheus.Counter {
		return keep(f, prometheus.NewCounter(prometheus.CounterOpts(opts(name, help))))
	}
	seconds := func(name, help string, buckets int) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{
			Namespace: "fanfold", Name: name, Help: help, ConstLabels: constant,
			Buckets: prometheus.ExponentialBuckets(1e-5, 4, buckets),
		}
	}
	f.runs = counters("runs_total", "Runs that have ended.", "outcome")
	f.activeRuns = keep(f, prometheus.NewGauge(prometheus.GaugeOpts(opts("active_runs", "Runs in progress."))))
	f.runDuration = keep(f, prometheus.NewHistogram(seconds("run_duration_seconds", "Time from the start of a run to its end.", 16)))
	f.generate = counter("generate_seconds_total", "Time spent in generators.")
	f.reduce = counter("reduce_seconds_total", "Time spent reducing results.")

	f.lanes = keep(f, prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("lanes", "Batches that the device can run at once.")), []string{"device"}))
	f.items = counters("items_total", "Items that have succeeded.", "device")
	f.batches = counters("batches_total", "Attempts at a batch that have ended.", "device", "outcome")
	f.retries = counters("retries_total", "Attempts that were not the first at their batch.", "device")
	f.retirements = counters("device_retirements_total", "Times that the device was taken out of service.", "device")
	f.stages = counters("stage_seconds_total", "Time spent in each stage, summed over lanes.", "device", "stage")
	f.transfers = counters("transfer_bytes_total", "Bytes copied to and from the device.", "device", "direction")
	f.batchDuration = keep(f, prometheus.NewHistogramVec(seconds("batch_duration_seconds", "Time of an attempt at a batch.", 12), []string{"device"}))
	return f
}

func keep[C prometheus.Collector](f *families, c C) C {
	f.all = append(f.all, c)
	return c
}

func (f *families) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range f.all {
		c.Describe(ch)
	}
}

func (f *families) Collect(ch chan<- prometheus.Metric) {
	for _, c := range f.all {
		c.Collect(ch)
	}
}

// deviceSeries holds the series of one device, so that a batch need not look up labels.
type deviceSeries struct {
	items, retries, retirements prometheus.Counter
	pre, work, post             prometheus.Counter
	uploaded, downloaded        prometheus.Counter

	batches  map[string]prometheus.Counter // by outcome
	lanes    prometheus.Gauge
	duration prometheus.Observer
}

func (f *families) forDevice(name string) *deviceSeries {
	return &deviceSeries{
		items:       f.items.WithLabelValues(name),
		retries:     f.retries.WithLabelValues(name),
		retirements: f.retirements.WithLabelValues(name),
		pre:         f.stages.WithLabelValues(name, "pre"),
		work:        f.stages.WithLabelValues(name, "work"),
		post:        f.stages.WithLabelValues(name, "post"),
		uploaded:    f.transfers.WithLabelValues(name, "upload"),
		downloaded:  f.transfers.WithLabelValues(name, "download"),
		batches: map[string]prometheus.Counter{
			succeeded: f.batches.WithLabelValues(name, succeeded),
			failed:    f.batches.WithLabelValues(name, failed),
			cancelled: f.batches.WithLabelValues(name, cancelled),
		},
		lanes:    f.lanes.WithLabelValues(name),
		duration: f.batchDuration.WithLabelValues(name),
	}
}

func (s *deviceSeries) addAttempt(e *dispatcher.Event) {
	s.batches[batchOutcome(e)].Inc()
	if e.Err == nil {
		s.items.Add(float64(e.Len))
	}
	if e.Attempt > 1 {
		s.retries.Inc()
	}
	s.duration.Observe(e.Elapsed.Seconds())
	s.pre.Add(e.Stages.Pre.Seconds())
	s.work.Add(e.Stages.Work.Seconds())
	s.post.Add(e.Stages.Post.Seconds())
	s.uploaded.Add(float64(e.BytesUploaded))
	s.downloaded.Add(float64(e.BytesDownloaded))
}
