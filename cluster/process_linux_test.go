package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/native/mpi"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

func TestRanks(t *testing.T) {
	if !mpitest.Launched() { // a parallel test cannot count allocations
		t.Parallel()
	}
	mpitest.Ranks(t, []int{1, 2, 3, 4}, func(t *testing.T, world *cluster.Comm) {
		r := rank{t, t.Context(), world, world.Rank(), world.Size()}
		r.equal(world.Active(), true)
		same, err := cluster.FromHandle(world.Handle())
		r.ok(err)
		r.equal(same == world, true)
		r.fails(errorOf(cluster.FromHandle(0)), nil, "null")
		r.fails(world.Close(), nil, "Finalize")
		runChecks(t, world)
		checkSignals(r)
		if r.size == 2 {
			checkWaitsSleep(r)
		}
	})
}

// checkSignals would end the process if MPI had kept the handlers that it installs.
func checkSignals(r rank) {
	func() {
		defer func() { r.equal(recover() != nil, true) }()
		*onlyIf(r.id < 0, new(int)) = 1
	}()
	heard := make(chan os.Signal, 1)
	signal.Notify(heard, syscall.SIGHUP, syscall.SIGUSR1)
	defer signal.Stop(heard)
	for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1} {
		r.ok(syscall.Kill(os.Getpid(), s))
		r.equal(<-heard, s)
	}
}

// checkWaitsSleep bounds processor time, which a loaded machine does not add to.
func checkWaitsSleep(r rank) {
	const wait = 400 * time.Millisecond
	used := func() time.Duration {
		var usage syscall.Rusage
		r.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before, start := used(), cluster.Wtime()
	r.ok(r.c.OnRoot(r.ctx, func() error { time.Sleep(wait); return nil }))
	if spent := used() - before; spent > wait/2 {
		r.Errorf("waiting for %v took %v of processor time", wait, spent)
	}
	r.equal(r.id > 0 || cluster.Wtime()-start >= wait.Seconds(), true)
}

func wantEnd(t *testing.T, got mpitest.Result, code int, text string) {
	t.Helper()
	if code >= 0 && got.Code != code || code < 0 && got.Code == 0 || !strings.Contains(got.Output, text) {
		t.Errorf("want code %d and %q; got code %d and:\n%s", code, text, got.Code, got.Output)
	}
}

const anyFailure = -1

// failingJob has its last rank fail in the way that FAILURE names, while the others sit in a barrier.
func failingJob() {
	cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
		failure := os.Getenv("FAILURE")
		if failure == "exit" {
			return world.OnRoot(ctx, func() error { return cluster.Exit(7, errors.New("bad job file")) })
		}
		if world.Rank() < world.Size()-1 {
			return world.Barrier(ctx)
		}
		switch failure {
		case "error":
			return errors.New("the disk is full")
		case "panic":
			*onlyIf(false, new(int)) = 1
		case "goexit":
			runtime.Goexit()
		case "silent":
			return cluster.Exit(3, nil)
		case "killed":
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		fmt.Println("ran as rank", world.Rank())
		return nil
	})
}

func TestOneRankEndsTheJob(t *testing.T) {
	mpitest.Program(failingJob)
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		wantEnd(t, l.Launch(t, 3, "FAILURE=error"), 1, "rank 2 of 3: the disk is full")
		wantEnd(t, l.Launch(t, 2, "FAILURE=panic"), 2, "rank 1 of 2: panic: runtime error: invalid memory address")
		wantEnd(t, l.Launch(t, 2, "FAILURE=exit"), 7, "rank 0 of 2: bad job file")
		wantEnd(t, l.Launch(t, 2, "FAILURE=killed"), anyFailure, "")
		wantEnd(t, l.Launch(t, 2, "FAILURE=early return"), 1, "some have Barrier and some Finalize")
	})
}

func TestRankOutlivesTheOthers(t *testing.T) {
	mpitest.Program(func() {
		var first []int
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			pid := []int{os.Getpid()}
			first = onlyIf(world.Rank() == 1, pid)
			return cluster.Broadcast(ctx, world, pid, 0)
		})
		if first != nil {
			for i := 0; i < 30 && syscall.Kill(first[0], 0) == nil; i++ {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond) // time for a launcher that saw a failure to act on it
			_, err := cluster.Init()
			fmt.Println("still here:", err)
		}
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		wantEnd(t, l.Launch(t, 2), 0, "still here: cluster: Init: MPI has been finalized")
	})
}

func TestJobEndsWithAbandonedCalls(t *testing.T) {
	t.Parallel()
	mpitest.Ranks(t, []int{2}, func(t *testing.T, world *cluster.Comm) {
		r := rank{t, t.Context(), world, world.Rank(), 2}
		c, err := world.Dup(r.ctx)
		r.ok(err)
		if r.id == 0 {
			r.ok(cluster.Send(r.ctx, c, []byte{1}, 1, 0))
			r.fails(cluster.Send(&endsOnceWaiting{Context: r.ctx}, c, series(0, 1<<17), 1, 0), cluster.ErrAbandoned, "")
			r.fails(c.Barrier(&endsOnceWaiting{Context: r.ctx}), context.Canceled, "")
		}
		r.ok(c.Close())
	})
}

// alone runs the current test's program with no launcher.
func alone(t *testing.T, env ...string) mpitest.Result {
	t.Helper()
	command := mpitest.Launcher{Timeout: time.Minute}.Self(t)
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(append(mpi.ChildEnv(os.Environ()), "GORACE=atexit_sleep_ms=0"), env...)
	output, _ := cmd.CombinedOutput()
	return mpitest.Result{Code: cmd.ProcessState.ExitCode(), Output: string(output)}
}

func TestMainWithoutLauncher(t *testing.T) {
	mpitest.Program(failingJob)
	wantEnd(t, alone(t, "FANFOLD_LIBMPI=/missing.so"), 0, "ran as rank 0")
	wantEnd(t, alone(t, "FAILURE=error"), 1, "\nthe disk is full\n")
	wantEnd(t, alone(t, "FAILURE=panic"), 2, "failingJob")
	wantEnd(t, alone(t, "FAILURE=goexit"), 2, "Goexit")
	wantEnd(t, alone(t, "FAILURE=exit"), 7, "bad job file")
	if got := alone(t, "FAILURE=silent"); got.Code != 3 || strings.Contains(got.Output, "exit code") {
		t.Errorf("a silent exit gave %+v", got)
	}
	wantEnd(t, alone(t, "PMI_SIZE=2", "FANFOLD_LIBMPI=/missing.so"), 1, "cannot load FANFOLD_LIBMPI=/missing.so")
	wantEnd(t, alone(t, "PMI_SIZE=2", "FANFOLD_LIBMPI=libm.so.6"), 1, "not an MPI 3 library")
	wantEnd(t, alone(t, "PMI_SIZE=2", "FANFOLD_RANK_TIMEOUT=90"), 1, `FANFOLD_RANK_TIMEOUT is "90"; want a duration`)
	wantEnd(t, alone(t, "PMI_SIZE=2", "FANFOLD_MPI=off"), 0, "ran as rank 0")
}

func TestNothingIsLoadedWithoutLauncher(t *testing.T) {
	cluster.Main(t.Context(), func(ctx context.Context, world *cluster.Comm) error { return world.Barrier(ctx) })
	if _, err := cluster.FromHandle(1); err == nil {
		t.Error("FromHandle succeeded with no MPI")
	}
	if maps, err := os.ReadFile("/proc/self/maps"); err != nil || strings.Contains(string(maps), "libmpi") {
		t.Errorf("an MPI library is loaded (error %v)", err)
	}
}

func TestWrongLibraryIsRefused(t *testing.T) {
	mpitest.Program(failingJob)
	t.Parallel()
	launchers := mpitest.Launchers(t)
	if len(launchers) < 2 || launchers[0].Name != "openmpi" || launchers[1].Name != "mpich" {
		t.Skip("needs both Open MPI and MPICH")
	}
	for i, library := range []string{"libmpich.so.12", "libmpi.so.40"} {
		got := launchers[i].Launch(t, 2, "FANFOLD_LIBMPI="+library)
		wantEnd(t, got, anyFailure, "the launcher started 2 ranks, but "+library)
		if strings.Contains(got.Output, "ran as rank") {
			t.Errorf("a copy ran:\n%s", got.Output)
		}
	}
}

func TestGoRankWithCRank(t *testing.T) {
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			world.SetChecking(false)
			sum, scaled := make([]float64, 3), make([]float64, 3)
			err := errors.Join(cluster.AllReduce(ctx, world, cluster.Sum, sum, []float64{1, 2, 3}),
				cluster.Send(ctx, world, []float64{0.5}, 1, 4))
			status, recvErr := cluster.Recv(ctx, world, scaled, cluster.AnySource, cluster.AnyTag)
			fmt.Println(sum, scaled, status)
			return errors.Join(err, recvErr)
		})
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		command := append(l.Self(t), ":", "-n", "1", l.Compile(t, "testdata/peer.c"))
		wantEnd(t, l.Exec(t, 1, nil, command...), 0, "[11 22 33] [5.5 11 16.5] {1 5 3}")
	})
}

func TestHostOwnsMPI(t *testing.T) {
	mpitest.Program(func() {
		r := rank{T: t, ctx: t.Context()}
		host := openHost(r)
		runtime.LockOSThread()
		reversed, err := cluster.FromHandle(host("host_start"))
		r.ok(err)
		cluster.Main(r.ctx, func(ctx context.Context, world *cluster.Comm) error {
			r.equal(reversed.Rank(), 1-world.Rank())
			own, err := reversed.Dup(ctx)
			r.ok(err)
			r.equal(int32(host("host_sum", own.Handle(), uintptr(10+own.Rank()))), int32(21))
			checkCoordinator(rank{t, ctx, own, own.Rank(), own.Size()})
			host("host_send", own.Handle(), uintptr(1-own.Rank()))
			r.ok(errorOf(cluster.Recv(ctx, own, make([]int32, 1), 1-own.Rank(), 0)))
			r.ok(own.Close())
			later, err := reversed.Dup(ctx)
			r.ok(err)
			r.equal(cluster.Retired(), 0)
			return errors.Join(later.Close(), reversed.Close())
		})
		r.equal(int32(host("host_stop")), int32(0))
		fmt.Println("the host finalized")
		host("exit", 0)
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		library := l.Compile(t, "-shared", "-fPIC", "testdata/host.c")
		wantEnd(t, l.Launch(t, 2, "HOST="+library), 0, "the host finalized")
	})
}

// TestFrozenSender stops a rank in the middle of a message, whose receive is then cancelled.
func TestFrozenSender(t *testing.T) {
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			*cluster.Grace = 20 * time.Millisecond
			r := rank{t, ctx, world, world.Rank(), 2}
			const n = 1 << 21
			pid := []int{os.Getpid()}
			r.ok(cluster.Broadcast(ctx, world, pid, 1))
			if r.id == 1 {
				return cluster.Send(ctx, world, series(3, n), 0, 0)
			}
			r.ok(errorOf(world.Probe(ctx, 1, 0)))
			freeze(r, pid[0])
			_, err := cluster.Recv(&endsOnceWaiting{Context: ctx}, world, make([]int64, n), 1, 0)
			r.ok(syscall.Kill(pid[0], syscall.SIGCONT))
			r.fails(err, cluster.ErrAbandoned, "context canceled")
			churnMemory(n)
			dst := make([]int64, n)
			r.ok(errorOf(cluster.Recv(ctx, world, dst, 1, 0)))
			r.equal(dst, series(3, n))
			fmt.Println("the next receive got it")
			return nil
		})
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		// With single-copy transports the receiver would read the frozen sender's memory by itself.
		got := l.Launch(t, 2, "OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_smsc=^cma,xpmem,knem",
			"UCX_TLS=self,posix", "MPIR_CVAR_CH4_CMA_ENABLE=0")
		wantEnd(t, got, 0, "the next receive got it")
	})
}

// freeze stops a process, whose threads run on for a while after the signal is sent.
func freeze(r rank, pid int) {
	r.ok(syscall.Kill(pid, syscall.SIGSTOP))
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	r.ok(err)
	for _, thread := range threads {
		for {
			if stat, err := os.ReadFile(thread); err != nil || strings.Contains(string(stat), ") T ") {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
}

// TestTwoNodes has MPICH treat odd and even ranks as two machines.
func TestTwoNodes(t *testing.T) {
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			r := rank{t, ctx, world, world.Rank(), 3}
			node, err := world.Node(ctx)
			r.ok(err)
			r.equal(r.members(node), r.those(func(id int) bool { return id%2 == r.id%2 }))
			table, err := cluster.Share(ctx, world, series(r.id, 5))
			r.ok(err)
			r.equal(table.Data(), series(r.id%2, 5))
			r.equal(table.Shared(), r.id != 1)
			r.ok(table.Free(ctx))
			_, err = cluster.ShareFrom[byte](ctx, world, func() (io.Reader, []int, error) {
				return strings.NewReader("abc"[r.id:]), []int{3}, nil
			})
			r.fails(err, nil, "read 2 of the 3 bytes")
			return nil
		})
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Family == mpi.OpenMPI {
			t.Skip("Open MPI cannot divide one machine")
		}
		wantEnd(t, l.Launch(t, 3, "MPIR_CVAR_NUM_CLIQUES=2"), 0, "")
	})
}

func TestOver2GiB(t *testing.T) {
	if os.Getenv("FANFOLD_TEST_LARGE") == "" {
		t.Skip("needs 6 GiB of memory: set FANFOLD_TEST_LARGE=1")
	}
	mpitest.Ranks(t, []int{2}, func(t *testing.T, world *cluster.Comm) {
		r := rank{t, t.Context(), world, world.Rank(), 2}
		const n = 1<<28 + 5
		data := series(r.id, n)
		holds := func(want func(i int64) int64) {
			t.Helper()
			for i, v := range data {
				if v != want(int64(i)) {
					t.Fatalf("element %d is %d, want %d", i, v, want(int64(i)))
				}
			}
		}
		r.ok(cluster.AllReduce(r.ctx, world, cluster.Sum, data, data))
		holds(func(i int64) int64 { return 1<<32 + 2*i })
		for _, transfer := range []func(){
			func() { r.ok(cluster.Broadcast(r.ctx, world, data, 0)) },
			func() {
				r.ok(errorOf(cluster.ScatterUneven(r.ctx, world, onlyIf(r.id == 1, data), data, []int{0, n}, 0)))
			},
			func() {
				if r.id == 0 {
					r.ok(cluster.Send(r.ctx, world, data, 1, 0))
					return
				}
				status, err := cluster.Recv(r.ctx, world, data, cluster.AnySource, 0)
				r.ok(err)
				r.equal(status.Len, n)
			},
		} {
			clear(onlyIf(r.id == 1, data))
			transfer()
			holds(func(i int64) int64 { return 1<<32 + 2*i })
		}
	})
}

// TestHostWithoutThreads runs collectives from several goroutines while MPI takes one call at a time.
func TestHostWithoutThreads(t *testing.T) {
	mpitest.Program(func() {
		r := rank{T: t, ctx: t.Context()}
		host := openHost(r)
		runtime.LockOSThread()
		world, err := cluster.FromHandle(host("host_start"))
		r.ok(err)
		var g errgroup.Group
		for range 4 {
			c, err := world.Dup(r.ctx)
			r.ok(err)
			g.Go(func() (err error) {
				v := make([]int64, 1<<13)
				for i := 0; i < 10 && err == nil; i++ {
					copied, dupErr := c.Dup(r.ctx)
					err = errors.Join(dupErr, cluster.AllReduce(r.ctx, c, cluster.Sum, v, v), copied.Close())
				}
				return err
			})
		}
		r.ok(errors.Join(g.Wait(), cluster.Finalize(r.ctx)))
		r.equal(int32(host("host_stop")), int32(0))
		fmt.Println("the host finalized")
		host("exit", 0)
	})
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		library := l.Compile(t, "-shared", "-fPIC", "testdata/host.c")
		got := l.Launch(t, 2, "HOST="+library)
		wantEnd(t, got, 0, "the host finalized")
		wantEnd(t, got, 0, "needs at least MPI_THREAD_SERIALIZED")
	})
}

// openHost loads testdata/host.c, and returns a caller of its functions.
func openHost(r rank) func(name string, args ...uintptr) uintptr {
	library, err := native.Open(os.Getenv("HOST"))
	r.ok(err)
	return func(name string, args ...uintptr) uintptr {
		function, err := library.Symbol(name)
		r.ok(err)
		return native.Call(function, args...)
	}
}
