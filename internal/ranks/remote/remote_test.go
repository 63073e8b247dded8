package remote_test

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/bench"
	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/ranks/remote"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/job"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
	"github.com/fanfold/fanfold/team"
)

var sentinels = map[string]error{
	"bench.ErrRefused":         bench.ErrRefused,
	"cluster.ErrSilent":        cluster.ErrSilent,
	"cluster.ErrMismatch":      cluster.ErrMismatch,
	"collective.ErrBusy":       collective.ErrBusy,
	"collective.ErrIncomplete": collective.ErrIncomplete,
	"collective.ErrStale":      collective.ErrStale,
	"context.Canceled":         context.Canceled,
	"context.DeadlineExceeded": context.DeadlineExceeded,
	"device.ErrClosed":         device.ErrClosed,
	"device.ErrFreed":          device.ErrFreed,
	"device.ErrInvalid":        device.ErrInvalid,
	"device.ErrLength":         device.ErrLength,
	"device.ErrLost":           device.ErrLost,
	"device.ErrOutOfMemory":    device.ErrOutOfMemory,
	"device.ErrUnavailable":    device.ErrUnavailable,
	"device.ErrWrongDevice":    device.ErrWrongDevice,
	"devicetest.ErrInjected":   devicetest.ErrInjected,
	"dispatcher.ErrClosed":     dispatcher.ErrClosed,
	"dispatcher.ErrNested":     dispatcher.ErrNested,
	"dispatcher.ErrNoDevices":  dispatcher.ErrNoDevices,
	"dispatcher.ErrPartial":    dispatcher.ErrPartial,
	"job.ErrStopped":           job.ErrStopped,
	"kernel.ErrClosed":         kernel.ErrClosed,
	"kernel.ErrCrashed":        kernel.ErrCrashed,
	"kernel.ErrNoCompiler":     kernel.ErrNoCompiler,
	"pool.ErrClosed":           pool.ErrClosed,
	"reduce.ErrEmpty":          reduce.ErrEmpty,
	"reduce.ErrMismatch":       reduce.ErrMismatch,
	"team.ErrCannotTravel":     team.ErrCannotTravel,
	"team.ErrEnded":            team.ErrEnded,
	"team.ErrForeign":          team.ErrForeign,
	"team.ErrFreed":            team.ErrFreed,
}

// local errors describe the rank that has them, and would mislead another.
var local = map[string]error{
	"cluster.ErrAbandoned": cluster.ErrAbandoned,
	"cluster.ErrBroken":    cluster.ErrBroken,
	"cluster.ErrClosed":    cluster.ErrClosed,
}

var names = slices.Sorted(maps.Keys(sentinels))

// matches names the sentinels that errors.Is finds in err.
func matches(err error) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !errors.Is(err, sentinels[name]) })
}

func TestNoExportedSentinelIsLeftOut(t *testing.T) {
	const root = "../../.."
	if _, err := os.Stat(filepath.Join(root, "go.mod")); err != nil {
		t.Skip("the source is not here")
	}
	sentinelName := regexp.MustCompile(`^Err[A-Z]`)
	exported := []string{"context.Canceled", "context.DeadlineExceeded"}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "internal" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok {
				for _, name := range spec.Names {
					if sentinelName.MatchString(name.Name) {
						exported = append(exported, file.Name.Name+"."+name.Name)
					}
				}
			}
		}
		return nil
	})
	if err != nil || len(exported) < len(names) {
		t.Fatalf("found only %v: %v", exported, err)
	}
	for _, name := range exported {
		if err := local[name]; err != nil {
			if errors.Is(remote.From(err), err) {
				t.Errorf("%s travels", name)
			}
		} else if sentinels[name] == nil {
			t.Errorf("%s is not in this test's table", name)
		} else if got := matches(remote.From(sentinels[name])); !slices.Equal(got, []string{name}) {
			t.Errorf("%s arrives as %v: its package must pass it to sentinel.Register", name, got)
		}
	}
}

func TestTheSameTextIsNotTheSameError(t *testing.T) {
	if got := matches(remote.From(errors.New(device.ErrInvalid.Error()))); len(got) > 0 {
		t.Errorf("an unrelated error arrives as %v", got)
	}
}

func TestADeadlineIsStillATimeout(t *testing.T) {
	if e, ok := errors.AsType[net.Error](remote.From(context.DeadlineExceeded)); !ok || !e.Timeout() {
		t.Errorf("arrives as %v", e)
	}
}

// failOnRank1 returns this process's error in the current round of TestSentinelsSurviveTheTrip.
// Rank 1 is the one that fails, so that on its way to rank 2 an error may pass through rank 0.
var failOnRank1 func() error

var failInTeam = team.Register0("fail", func(context.Context, *team.Worker) (struct{}, error) {
	return struct{}{}, failOnRank1()
})

// failInBatch is slow on the other ranks, so that they leave items for rank 1.
func failInBatch() error {
	time.Sleep(time.Millisecond)
	return failOnRank1()
}

func init() {
	job.Register("fail", func(b *job.Binding) job.Func {
		job.Tally[int64](b, "sum")
		return func(context.Context, *job.Batch) error { return failInBatch() }
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func viaAgree(t *testing.T, world *cluster.Comm) error {
	return world.Agree(t.Context(), failOnRank1())
}

func viaTeam(t *testing.T, world *cluster.Comm) error {
	return team.Run(t.Context(), world, func(_ context.Context, workers *team.Team) error {
		failInTeam.Call(workers)
		return nil
	}, team.Devices("cpu"))
}

func viaDistribute(t *testing.T, world *cluster.Comm) error {
	devices := must(device.Open("cpu"))
	defer device.CloseAll(devices)
	d := must(distribute.New(t.Context(), world, scheduler.Simple(devices[0], 1),
		func(context.Context, *dispatcher.Batch, generator.Span) (int, error) { return 0, failInBatch() }))
	defer d.Close()
	return d.Each(t.Context(), generator.Range(0, 1e6))
}

func viaFailures(t *testing.T, world *cluster.Comm) error {
	return distribute.Failures(viaDistribute(t, world))[0].Err
}

func viaJob(t *testing.T, world *cluster.Comm) error {
	path := filepath.Join(must(cluster.BroadcastValue(t.Context(), world, t.TempDir(), 0)), "job.yaml")
	const text = "function: fail\nitems: 1000000\nbatch: 1\ndevices: cpu\ntallies: {sum: {file: sum.npy, dtype: int64}}\n"
	if err := world.OnRoot(t.Context(), func() error { return os.WriteFile(path, []byte(text), 0o666) }); err != nil {
		t.Fatal(err)
	}
	_, err := must(job.Load(path)).Run(t.Context(), job.Options{World: world})
	return err
}

func TestSentinelsSurviveTheTrip(t *testing.T) {
	mpitest.Ranks(t, []int{3}, func(t *testing.T, world *cluster.Comm) {
		for _, route := range []struct {
			name string
			run  func(*testing.T, *cluster.Comm) error
			// A run's own error matches ErrPartial only if the run reached its end, whatever a batch returned.
			ofRun bool
		}{
			{"Agree", viaAgree, false}, {"team", viaTeam, false}, {"Failures", viaFailures, false},
			{"distribute", viaDistribute, true}, {"job", viaJob, true},
		} {
			for _, name := range names {
				failOnRank1 = func() error {
					if world.Rank() != 1 {
						return nil
					}
					return fmt.Errorf("some detail: %w", sentinels[name])
				}
				err := route.run(t, world)
				want := !route.ofRun || name != "dispatcher.ErrPartial"
				if err == nil || errors.Is(err, sentinels[name]) != want || !strings.Contains(err.Error(), "some detail") {
					t.Errorf("%s: %s arrived as %v, which matches %v", route.name, name, err, matches(err))
				}
				all := must(cluster.AllGatherValues(t.Context(), world, strings.Join(matches(err), " ")))
				if len(slices.Compact(slices.Clone(all))) > 1 {
					t.Errorf("%s: for %s the ranks' errors match %q", route.name, name, all)
				}
			}
		}
	})
}

func TestARankErrorIsReturnedAsItIs(t *testing.T) {
	mpitest.Ranks(t, []int{3}, func(t *testing.T, world *cluster.Comm) {
		failOnRank1 = func() error {
			if world.Rank() != 1 {
				return nil
			}
			return device.ErrInvalid
		}
		err := viaTeam(t, world)
		if _, ok := err.(*cluster.RankError); !ok && world.Rank() == 2 { //nolint:errorlint // programs assert the type
			t.Errorf("team.Run returned a %T", err)
		}
	})
}
