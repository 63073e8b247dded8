package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/job"
	"github.com/fanfold/fanfold/metrics"
	"github.com/fanfold/fanfold/trace"
)

type observerFlags struct{ trace, metricsAddr string }

func (f *observerFlags) addObserverFlags(c *cobra.Command) {
	c.Flags().Func("trace", "write a timeline that Perfetto opens to `file`", setPath(&f.trace))
	c.Flags().StringVar(&f.metricsAddr, "metrics-addr", "", "serve Prometheus metrics during the run on `address`, such as 127.0.0.1:9090")
}

// An observerSet holds the observers that the flags ask for.
type observerSet struct {
	observers []dispatcher.Observer
	closers   []func() error
}

// startObservers must directly follow a collective, which makes that moment the origin of all ranks' traces.
func (a *app) startObservers(f observerFlags, j *job.Job) (*observerSet, error) {
	w, world, origin := new(observerSet), a.world.Load(), time.Now()
	if f.metricsAddr != "" {
		address, err := w.serveMetrics(f.metricsAddr)
		if err != nil {
			return nil, usageError{fmt.Errorf("--metrics-addr: %w", err)}
		}
		var rank string
		if world.Size() > 1 {
			rank = fmt.Sprintf("rank %d: ", world.Rank())
		}
		fmt.Fprintf(a.stderr, "%smetrics at http://%s/metrics\n", rank, address)
	}
	if f.trace != "" {
		if err := w.writeTrace(&traceFile{path: f.trace, world: world, origin: origin}, j); err != nil {
			return nil, errors.Join(usageError{fmt.Errorf("--trace: %w", err)}, w.close())
		}
	}
	return w, nil
}

func (w *observerSet) close() error {
	var errs []error
	for _, closer := range w.closers {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

func (w *observerSet) serveMetrics(address string) (net.Addr, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	observer, err := metrics.New(registry, "job")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends with Close, and the job does not depend on it
	w.observers, w.closers = append(w.observers, observer), append(w.closers, server.Close)
	return listener.Addr(), nil
}

func (w *observerSet) writeTrace(t *traceFile, j *job.Job) error {
	if j.Uses(t.path) {
		return fmt.Errorf("%s is one of the job's own files", t.path)
	}
	w.observers, w.closers = append(w.observers, t), append(w.closers, t.close)
	return t.open()
}

// A traceFile leaves an earlier trace alone until the job starts: a run that is refused because
// another holds its outputs must not wipe that one's trace.
type traceFile struct {
	path    string
	world   *cluster.Comm
	origin  time.Time
	file    *os.File
	created bool
	start   sync.Once
	writer  *trace.Writer
}

func (t *traceFile) open() (err error) {
	_, err = os.Lstat(t.path)
	t.created = err != nil
	t.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE, 0o666)
	return err
}

func (t *traceFile) Observe(e dispatcher.Event) {
	t.start.Do(func() {
		_ = t.file.Truncate(0) // a pipe has nothing to cut
		t.writer = trace.NewOnRank(t.file, t.world.Rank(), t.world.Size(), t.origin)
	})
	t.writer.Observe(e)
}

func (t *traceFile) close() error {
	if t.file == nil {
		return nil
	}
	if t.writer != nil {
		return errors.Join(t.writer.Close(), t.file.Close())
	}
	t.file.Close()
	if t.created {
		return os.Remove(t.path)
	}
	return nil
}
