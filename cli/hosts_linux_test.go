package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/job"
)

// trouble names the entry of troubles that befalls a rank, once a checkpoint exists. "endless" only
// makes the job outlast the test.
const trouble = "FANFOLD_TEST_TROUBLE"

const (
	troubledItems = 3000
	troubledJob   = "function: troubled\nitems: 3000\nbatch: 5\nlanes: 1\ncheckpoint: 20ms\n" +
		"outputs: {y: {file: y.npy, dtype: int64}}\ntallies: {sum: {file: sum.npy, dtype: int64}}\n"
	shortTimeout = "FANFOLD_RANK_TIMEOUT=5s"
)

func raise(s syscall.Signal) error { return syscall.Kill(os.Getpid(), s) }

func freeze() error { return raise(syscall.SIGSTOP) }

type rankTrouble struct {
	rank  int
	do    func() error
	code  int // -1 for any failure
	words []string
}

var troubles = map[string]rankTrouble{
	"frozen":      {2, freeze, -1, []string{"warning: rank 2 on host3 has not answered for", "the limit is " + shortTimeout, "continue with --resume"}},
	"frozen root": {0, freeze, -1, []string{"rank 0 on host1 has not answered for", "the limit is " + shortTimeout}},
	"cut off":     {2, mpitest.CutLink, -1, []string{"rank 2 on host3 has not answered for", "the limit is " + shortTimeout, "continue with --resume"}},
	"interrupted while stalled": {2, func() error {
		root, err := os.ReadFile("root.pid")
		if err != nil {
			return err
		}
		return exec.Command("sh", "-c", `kill -STOP $PPID; kill -INT "$0"`, string(root)).Run()
	}, -1, []string{"rank 2 on host3 has not answered for", "the job was told to stop"}},
	"interrupted twice": {2, func() (err error) {
		for ; err == nil; time.Sleep(2 * duplicateWindow) {
			err = raise(syscall.SIGINT)
		}
		return err
	}, exitInterrupted, nil},
	"long item": {2, func() error { time.Sleep(8 * time.Second); return nil }, 0, []string{"rank 2: the batch of items", "has run for"}},
}

func init() {
	job.Register("troubled", func(b *job.Binding) job.Func {
		y, sum := job.Output[int64](b, "y"), job.Tally[int64](b, "sum")
		c, troubled := troubles[os.Getenv(trouble)]
		world, err := cluster.Init()
		if err == nil && world.Rank() == 0 {
			err = os.WriteFile("root.pid", fmt.Append(nil, os.Getpid()), 0o666)
		}
		befall := sync.OnceValue(c.do)
		return func(_ context.Context, b *job.Batch) error {
			for i := range y(b) {
				y(b)[i] = int64(b.Offset + i)
				sum(b)[0] += y(b)[i]
			}
			if os.Getenv(trouble) == "endless" {
				time.Sleep(500 * time.Millisecond)
			}
			if !troubled || err != nil {
				return err
			}
			if _, missing := os.Stat("sum.npy.checkpoint"); missing == nil && world.Rank() == c.rank {
				return befall()
			}
			time.Sleep(5 * time.Millisecond)
			return nil
		}
	})
}

// inFolder returns a launcher that runs in a new folder with the troubled job.
func inFolder(t *testing.T, l mpitest.Launcher) mpitest.Launcher {
	l.Dir = t.TempDir()
	write(t, filepath.Join(l.Dir, "job.yaml"), troubledJob)
	return l
}

func wantEveryItemOnce(t *testing.T, folder string) {
	t.Helper()
	y, _, err := npy.Load[int64](filepath.Join(folder, "y.npy"))
	must(t, err)
	sum, _, err := npy.Load[int64](filepath.Join(folder, "sum.npy"))
	must(t, err)
	for i := range troubledItems {
		if y[i] != int64(i) || sum[0] != troubledItems*(troubledItems-1)/2 {
			t.Fatalf("row %d is %d, and the sum %d", i, y[i], sum[0])
		}
	}
}

func TestTroubleOnAHostEndsTheJobAtItsCheckpoint(t *testing.T) {
	t.Parallel()
	mpitest.AtOnce(t, troubles, func(t *testing.T, l mpitest.Launcher, name string, c rankTrouble) {
		l = inFolder(t, l.OnHosts(t))
		env := []string{trouble + "=" + name, shortTimeout}
		if strings.HasPrefix(name, "interrupted") {
			env[1] = "FANFOLD_RANK_TIMEOUT=1h"
		}
		output := launch(t, l, 3, "FANFOLD run job.yaml", c.code, "", env...)
		for _, words := range c.words {
			if !strings.Contains(output, words) {
				t.Errorf("want %q in:\n%s", words, output)
			}
		}
		if c.code != 0 {
			resume := command(t, "run job.yaml --resume")
			resume.Dir = l.Dir
			if got, err := resume.CombinedOutput(); err != nil || !strings.Contains(string(got), "in earlier runs") {
				t.Fatalf("resuming: %v\n%s\nafter:\n%s", err, got, output)
			}
		}
		wantEveryItemOnce(t, l.Dir)
	})
}

func TestTracesOfHostsCanBeJoined(t *testing.T) {
	t.Parallel()
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		l = inFolder(t, l.OnHosts(t))
		launch(t, l, 4, "FANFOLD run job.yaml --trace t.json", 0, "wrote y.npy")
		wantEveryItemOnce(t, l.Dir)
		traces, err := filepath.Glob(filepath.Join(l.Dir, "t*.json"))
		must(t, err)
		owners := map[int]string{}
		for _, path := range traces {
			data, err := os.ReadFile(path)
			must(t, err)
			var events []struct {
				Pid int
				Ts  float64
			}
			must(t, json.Unmarshal(data, &events))
			for _, e := range events {
				if owner, seen := owners[e.Pid]; e.Ts < 0 || seen && owner != path {
					t.Fatalf("%s has the time %v in process %d, which is also that of %q", path, e.Ts, e.Pid, owner)
				}
				owners[e.Pid] = path
			}
		}
		if len(traces) != 4 || len(owners) < 4 {
			t.Errorf("the traces %q have the processes %v", traces, owners)
		}
	})
}

// Over NFS, another host would otherwise find the file empty.
func TestRootSyncsAFileBeforeOthersOpenIt(t *testing.T) {
	t.Parallel()
	if err := exec.Command(need.Program(t, "strace"), "true").Run(); err != nil {
		t.Skip("strace is refused: ", err)
	}
	l := inFolder(t, mpitest.Launchers(t)[0])
	const traced = "strace -f -y -A -o calls -e trace=openat,fsync,fdatasync FANFOLD run job.yaml"
	launch(t, l, 2, traced, 0, "wrote y.npy")
	calls, err := os.ReadFile(filepath.Join(l.Dir, "calls"))
	must(t, err)
	synced := regexp.MustCompile(`sync\(\d+<.*/y\.npy\.partial>`).FindIndex(calls)
	opened := regexp.MustCompile(`y\.npy\.partial", O_(RDWR|WRONLY)\|O_CLOEXEC`).FindAllIndex(calls, -1)
	if synced == nil || opened == nil || synced[0] > opened[len(opened)-1][0] {
		t.Errorf("the calls were:\n%s", regexp.MustCompile(`.*y\.npy.*\n`).FindAll(calls, -1))
	}
}

func TestOneSignalEndsTheWaitForRanksToStart(t *testing.T) {
	t.Parallel()
	program, err := self()
	must(t, err)
	const signalled = `(until grep -q libmpi /proc/$$/maps; do sleep 0.1; done; kill $$) & exec "$0" run job.yaml`
	mpitest.AtOnce(t, map[string]string{"late": "3600"}, func(t *testing.T, l mpitest.Launcher, _, delay string) {
		got := inFolder(t, l.OnHosts(t)).Exec(t, 1, []string{asCommand + "=1"}, "sleep", delay, ":", "-n", "1", "sh", "-c", signalled, program)
		if got.Code == 0 || !strings.Contains(got.Output, "interrupted while waiting for the other ranks to start") {
			t.Errorf("exit %d:\n%s", got.Code, got.Output)
		}
	})
}
