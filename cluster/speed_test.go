package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

// BenchmarkMessages runs Go, C and mpi4py in turn on two ranks of each MPI, and reports Go's best
// time and its ratio to each peer's: below 1, Go is faster. -benchtime 3x launches each three times.
//
// The targets are 4MiB and allreduce1M within 1.11 of C, and 8B within 3 of C and below pickle.
func BenchmarkMessages(b *testing.B) {
	mpitest.Program(func() {
		ctx, cancel := context.WithCancel(context.Background()) // a context that can end is the slower case
		defer cancel()
		cluster.Main(ctx, timeMessages)
	})
	figure := regexp.MustCompile(`(?m)^figure (\S+) (\S+)$`)
	for _, l := range mpitest.Launchers(b) {
		b.Run(l.Name, func(b *testing.B) {
			programs := map[string][]string{"Go": l.Self(b), "C": {l.Compile(b, "testdata/speed/messages.c")}}
			if python := pythonFor(l); python != "" {
				programs["mpi4py"] = []string{python, "testdata/speed/messages.py"}
				programs["pickle"] = []string{python, "testdata/speed/messages.py", "pickle"}
			} else {
				b.Log("no mpi4py is built for this MPI")
			}
			type key struct{ program, figure string }
			best := map[key]float64{}
			for b.Loop() {
				for program, command := range programs {
					result := l.Exec(b, 2, nil, command...)
					figures := figure.FindAllStringSubmatch(result.Output, -1)
					if result.Code != 0 || len(figures) == 0 {
						b.Fatalf("%s ended with code %d:\n%s", program, result.Code, result.Output)
					}
					for _, f := range figures {
						seconds, _ := strconv.ParseFloat(f[2], 64)
						k := key{program, f[1]}
						best[k] = min(cmp.Or(best[k], seconds), seconds)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			for k, seconds := range best {
				if k.program == "Go" {
					b.ReportMetric(seconds*1e6, k.figure+"-µs")
				} else {
					b.ReportMetric(best[key{"Go", k.figure}]/seconds, k.figure+"-Go/"+k.program)
				}
			}
		})
	}
}

// pythonFor returns a Python whose mpi4py belongs to a system launcher, or "".
func pythonFor(l mpitest.Launcher) string {
	const script = "import mpi4py, numpy; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor())"
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		vendor, err := exec.Command(python, "-c", script).Output()
		if err == nil && strings.Contains(string(vendor), l.Family.String()) && !l.Extra {
			return python
		}
	}
	return ""
}

// timeMessages is the Go twin of testdata/speed/messages.c.
func timeMessages(ctx context.Context, world *cluster.Comm) (err error) {
	const rounds, elements = 25, 1 << 20
	rank, src, dst := world.Rank(), make([]float64, elements), make([]float64, elements)
	for i := range src {
		src[i], dst[i] = float64(i), float64(i)
	}
	pingPong := func(n int) {
		if rank == 0 {
			err = cmp.Or(err, cluster.Send(ctx, world, src[:n], 1, 0))
		}
		err = cmp.Or(err, errorOf(cluster.Recv(ctx, world, dst[:n], 1-rank, 0)))
		if rank == 1 {
			err = cmp.Or(err, cluster.Send(ctx, world, src[:n], 0, 0))
		}
	}
	allReduce := func(n int) { err = cmp.Or(err, cluster.AllReduce(ctx, world, cluster.Sum, dst[:n], src[:n])) }
	measure := func(name string, step func(int), n, repeats, operations int) {
		best := math.Inf(1)
		for range rounds {
			err = cmp.Or(err, world.Barrier(ctx))
			start := cluster.Wtime()
			for range repeats {
				step(n)
			}
			best = min(best, (cluster.Wtime()-start)/float64(repeats*operations))
		}
		if rank == 0 {
			fmt.Printf("\nfigure %s %g\n", name, best)
		}
	}
	measure("8B", pingPong, 1, 200, 2)
	measure("4MiB", pingPong, elements/2, 2, 2)
	measure("allreduce1", allReduce, 1, 100, 1)
	measure("allreduce1M", allReduce, elements, 1, 1)
	world.SetChecking(false)
	measure("allreduce1-unchecked", allReduce, 1, 100, 1)
	measure("allreduce1M-unchecked", allReduce, elements, 1, 1)
	return err
}
