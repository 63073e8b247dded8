package cli

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

func timed(b *testing.B, c *exec.Cmd) time.Duration {
	b.Helper()
	start := time.Now()
	if out, err := c.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return time.Since(start)
}

// BenchmarkSmallJob times the whole process on the starter job, with its kernel cached.
func BenchmarkSmallJob(b *testing.B) {
	need.Program(b, "cc")
	b.Chdir(b.TempDir())
	expect(b, "init .", 0, "")
	expect(b, "check job.yaml --devices cpu", 0, "")
	var total time.Duration
	for b.Loop() {
		total += timed(b, command(b, "run job.yaml --devices cpu"))
	}
	b.ReportMetric(total.Seconds()*1000/float64(b.N), "ms/job")
}

// BenchmarkStreaming reports the peak resident memory and the time for each GiB read, which should
// grow with neither the job nor the lanes.
func BenchmarkStreaming(b *testing.B) {
	need.Program(b, "cc")
	for _, c := range []struct {
		mib, rowBytes, lanes int
		batch                string
	}{{256, 64, 2, "auto"}, {2560, 64, 2, "auto"}, {2560, 64, 2, "1e9"}, {2560, 64, 256, "1e9"}, {2560, 32 << 20, 256, "auto"}} {
		b.Run(fmt.Sprintf("MiB=%d/row=%d/lanes=%d/batch=%s", c.mib, c.rowBytes, c.lanes, c.batch), func(b *testing.B) {
			enterFolder(b, "kernel: k.c\ndevices: cpu\ninputs: {x: x.npy}\noutputs: {y: {file: y.npy, dtype: float32}}\n")
			write(b, "k.c", "FF_FN void item(ff_item it) { it.y[0] = it.x[0] + it.x[it.x_len - 1]; }")
			x, err := npy.Create("x.npy", npy.Header{DType: elem.Float64, Shape: []int{c.mib << 20 / c.rowBytes, c.rowBytes / 8}})
			must(b, err)
			must(b, x.Close())
			expect(b, "check job.yaml", 0, "")
			var total time.Duration
			var peakKiB int64
			for b.Loop() {
				run := command(b, fmt.Sprintf("run job.yaml --set lanes=%d --batch %s", c.lanes, c.batch))
				total += timed(b, run)
				peakKiB = max(peakKiB, run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
			b.ReportMetric(total.Seconds()/float64(b.N)/float64(c.mib)*1024, "s/GiB")
		})
	}
}

// BenchmarkJobAgainstOpenMP compares two whole processes that compute the same values on the same
// cores and write them to disk. Above 1, the job is faster.
func BenchmarkJobAgainstOpenMP(b *testing.B) {
	const (
		items   = 1_000_000
		formula = `
static inline double orbit(long long index) {
  double x = 0.1 + 1e-7 * index;
  for (int step = 0; step < 1000; step++) x = 3.9 * x * (1 - x);
  return x;
}
`
		loop = `#include <stdio.h>
#include <unistd.h>
static double y[ITEMS];
int main(void) {
#pragma omp parallel for
  for (long long i = 0; i < ITEMS; i++) y[i] = orbit(i);
  FILE *f = fopen("y.bin", "wb");
  return !f || fwrite(y, sizeof y, 1, f) != 1 || fflush(f) || fsync(fileno(f));
}
`
	)
	need.Program(b, "cc")
	enterFolder(b, fmt.Sprintf("kernel: k.c\ndevices: cpu\nitems: %d\noutputs: {y: y.npy}\n", items))
	write(b, "k.c", formula+"FF_FN void item(ff_item it) { it.y[0] = orbit(it.index); }")
	write(b, "loop.c", formula+loop)
	build := exec.Command("cc", "-O3", "-march=native", "-fopenmp", fmt.Sprint("-DITEMS=", items), "-o", "loop", "loop.c")
	if out, err := build.CombinedOutput(); err != nil {
		b.Skipf("no OpenMP: %v: %s", err, out)
	}
	expect(b, "check job.yaml", 0, "")
	var ours, theirs time.Duration
	for b.Loop() {
		ours += timed(b, command(b, "run job.yaml"))
		plain := exec.Command("./loop")
		plain.Env = append(plain.Environ(), fmt.Sprint("OMP_NUM_THREADS=", runtime.GOMAXPROCS(0)))
		theirs += timed(b, plain)
	}
	b.ReportMetric(theirs.Seconds()/ours.Seconds(), "x-openmp")
}
