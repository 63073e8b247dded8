package distribute_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

// onCPU is a program that has use call a dispatcher of work on this rank's share of the cores.
func onCPU[O any](work func(*cluster.Comm, span) (O, error), use func(context.Context, *cluster.Comm, *distribute.Dispatcher[span, O]) error) func() {
	return func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			devices, err := distribute.Devices(ctx, world, "cpu")
			if err != nil {
				return err
			}
			defer device.CloseAll(devices)
			d, err := distribute.New(ctx, world, scheduler.Adaptive(devices),
				func(_ context.Context, _ *dispatcher.Batch, s span) (O, error) { return work(world, s) })
			if err != nil {
				return err
			}
			defer d.Close()
			return use(ctx, world, d)
		})
	}
}

func TestADeadOrFailingRankEndsTheJob(t *testing.T) {
	mpitest.Program(onCPU(func(world *cluster.Comm, _ span) (int, error) {
		switch os.Getenv("END") {
		case fmt.Sprint("kill", world.Rank()):
			return 0, syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case fmt.Sprint("fail", world.Rank()):
			return 0, cluster.Exit(7, errors.New("boom"))
		}
		time.Sleep(time.Millisecond)
		return 0, nil
	}, func(ctx context.Context, _ *cluster.Comm, d *distribute.Dispatcher[span, int]) error {
		_, err := d.Run(ctx, generator.Range(0, math.MaxInt))
		return err
	}))
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for _, end := range []string{"kill0", "kill2"} {
			if r := l.Launch(t, 3, "END="+end); r.Code == 0 {
				t.Errorf("%s: the job succeeded:\n%s", end, r.Output)
			}
		}
		if r := l.Launch(t, 3, "END=fail1"); r.Code != 7 || !strings.Contains(r.Output, "rank 1: work failed on cpu, items [") {
			t.Errorf("exit %d:\n%s", r.Code, r.Output)
		}
	})
}

// twoCores returns two cores for taskset.
func twoCores(t testing.TB) (a, b string) {
	need.Program(t, "taskset")
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil || runtime.GOMAXPROCS(0) < 2 || set.Count() < 2 {
		t.Skip("needs two cores")
	}
	var cores []string
	for core := 0; len(cores) < 2; core++ {
		if set.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	return cores[0], cores[1]
}

// launchOn starts a rank on each list of cores.
func launchOn(t testing.TB, l mpitest.Launcher, env []string, cores ...string) string {
	var command []string
	for _, list := range cores {
		command = slices.Concat(command, []string{":", "-n", "1", "taskset", "-c", list}, l.Self(t))
	}
	r := l.Exec(t, 1, env, command[3:]...)
	if r.Code != 0 {
		t.Fatalf("exit %d:\n%s", r.Code, r.Output)
	}
	return r.Output
}

func TestRanksShareTheCores(t *testing.T) {
	mpitest.Program(onCPU(func(*cluster.Comm, span) (int, error) { return 0, nil },
		func(ctx context.Context, world *cluster.Comm, _ *distribute.Dispatcher[span, int]) error {
			again, err := distribute.Devices(ctx, world, "cpu")
			if err != nil {
				return err
			}
			defer device.CloseAll(again)
			cores, err := cluster.AllGatherValues(ctx, world, again[0].Cores())
			fmt.Println("cores", cores)
			return err
		}))
	a, b := twoCores(t)
	both := a + "," + b
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for setting, want := range map[string]string{"GOMAXPROCS=": "cores [1 1 1]", "GOMAXPROCS=2": "cores [2 2 2]"} {
			if got := launchOn(t, l, []string{setting}, both, both, both); !strings.Contains(got, want) {
				t.Errorf("%s: want %q in:\n%s", setting, want, got)
			}
		}
	})
}

// BenchmarkTwoRanks compares a compute-bound job on two one-core ranks with the same on one. Its work
// is Go code that never yields, which is the hardest case for serving claims on rank 0.
func BenchmarkTwoRanks(b *testing.B) {
	mpitest.Program(onCPU(func(_ *cluster.Comm, s span) (sum float64, _ error) {
		for i := s.Lo; i < s.Hi; i++ {
			x := float64(i)
			for range 500 {
				x = math.Sqrt(x + 2)
			}
			sum += x
		}
		return sum, nil
	}, func(ctx context.Context, _ *cluster.Comm, d *distribute.Dispatcher[span, float64]) error {
		const items = 300_000
		start := time.Now()
		err := d.Each(ctx, generator.Range(0, items))
		each := time.Since(start)
		if err == nil {
			_, err = distribute.Fold(ctx, d, generator.Range(0, items), 0, reduce.Add[float64])
		}
		fmt.Println("took", int64(each), int64(time.Since(start)-each))
		return err
	}))
	first, second := twoCores(b)
	for _, l := range mpitest.Launchers(b) {
		b.Run(l.Name, func(b *testing.B) {
			took := func(cores ...string) (each, fold float64) {
				times := regexp.MustCompile(`took (\d+ \d+)`).FindStringSubmatch(launchOn(b, l, nil, cores...))
				if _, err := fmt.Sscan(times[1], &each, &fold); err != nil {
					b.Fatal(err)
				}
				return each, fold
			}
			for b.Loop() {
				each1, fold1 := took(first)
				each2, fold2 := took(first, second)
				b.ReportMetric(each1/each2, "x-one-rank-Each")
				b.ReportMetric(fold1/fold2, "x-one-rank-Fold")
			}
		})
	}
}
