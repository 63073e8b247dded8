package nccl_test

import (
	"context"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/native/nccl"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func streamOn(t *testing.T, spec string) *device.Stream {
	s, err := gputest.Devices(t, spec)[0].NewStream()
	must(t, err)
	return s
}

func TestMissingLibraryIsNamed(t *testing.T) {
	t.Setenv("FANFOLD_LIBNCCL", filepath.Join(t.TempDir(), "absent.so"))
	if _, err := nccl.Load(); err == nil || !strings.Contains(err.Error(), "absent.so") {
		t.Fatalf("got %v", err)
	}
}

// NVIDIA's library comes first in the search, and is for CUDA 13. The stand-in says that it is for 12.9.
func TestGPUNCCLMustSuitTheDriver(t *testing.T) {
	driver, newer, older := gputest.Standin(t), need.Toolkit(t, 13, "lib/libnccl.so.2"), t.TempDir()
	must(t, os.Mkdir(filepath.Join(older, "lib"), 0o755))
	must(t, os.Symlink(nccltest.Require(t).Path, filepath.Join(older, "lib/libnccl.so.2")))
	t.Setenv("FANFOLD_LIBNCCL", "")
	t.Setenv("CUDA_HOME", filepath.Dir(filepath.Dir(newer)))
	t.Setenv("CUDA_PATH", older)
	for _, version := range []int{13000, 12000} {
		driver.SetVersion(version)
		l, err := nccl.Load() // the machine may have its own on the loader's path
		must(t, err)
		chosen, err := native.Open(l.Path)
		if must(t, err); version == 12000 && chosen.File() == newer {
			t.Errorf("a driver for CUDA 12 got %s", newer)
		}
	}
	t.Setenv("FANFOLD_LIBNCCL", newer)
	if _, err := nccl.Load(); err == nil || !strings.Contains(err.Error(), "and the driver is for 12.0") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyPairsThatKeepTheRulesGoToNCCL(t *testing.T) {
	for _, dtype := range vec.Types {
		for _, op := range vec.Ops {
			want := op != elem.Mean && (!dtype.IsFloat() || dtype.Size() > 2 && (op == elem.Sum || op == elem.Product))
			if _, got := nccl.ReductionOf(op, dtype); got != want {
				t.Errorf("%v of %v: %v", op, dtype, got)
			}
		}
	}
}

const idVariable = "FANFOLD_TEST_NCCL_ID"

// The test is rank 0, and runs itself again as rank 1 on the same GPU.
func TestGPUTwoProcesses(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if text := os.Getenv(idVariable); text != "" {
		id, err := hex.DecodeString(text)
		must(t, err)
		sumAsRank(ctx, t, nccltest.Require(t), nccl.ID(id), 1)
		return
	}
	for _, setting := range nccltest.ShareGPU("0") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	library := nccltest.Require(t)
	id, err := library.NewID()
	must(t, err)
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestGPUTwoProcesses$")
	child.Env = append(append(os.Environ(), nccltest.ShareGPU("1")...), idVariable+"="+hex.EncodeToString(id[:]))
	var output strings.Builder
	child.Stdout, child.Stderr = &output, &output
	must(t, child.Start())
	defer func() {
		if t.Failed() {
			cancel()
		}
		if err := child.Wait(); err != nil {
			t.Errorf("rank 1: %v\n%s", err, &output)
		}
	}()
	sumAsRank(ctx, t, library, id, 0)
}

func sumAsRank(ctx context.Context, t *testing.T, library *nccl.Library, id nccl.ID, rank int) {
	s := streamOn(t, "cuda:0")
	comm, err := library.Join(ctx, id, 2, nccl.Member{Rank: rank, Stream: bridge.Stream(s)})
	must(t, err)
	values := []int64{int64(rank), 10, -7 * int64(rank+1)}
	b, err := device.Alloc[int64](s.Device(), len(values))
	must(t, err)
	must(t, device.Upload(s, b, values))
	sum, _ := nccl.ReductionOf(elem.Sum, elem.Int64)
	must(t, comm.Run(ctx, func(batch *nccl.Batch) { batch.AllReduce(0, sum, bridge.Region(b), bridge.Region(b)) }))
	must(t, errors.Join(device.Download(s, values, b), s.Sync(ctx), comm.Close()))
	if want := []int64{1, 20, -21}; !slices.Equal(values, want) {
		t.Errorf("rank %d got %v, want %v", rank, values, want)
	}
}

func TestGPUJoinEndsWithItsContext(t *testing.T) {
	controls := nccltest.Standin(t)
	library := nccltest.Require(t)
	id, err := library.NewID()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	before := controls.Aborts()
	_, err = library.Join(ctx, id, 2, nccl.Member{Stream: bridge.Stream(streamOn(t, "cuda:0"))}) // rank 1 never comes
	if !errors.Is(err, context.DeadlineExceeded) || controls.Aborts() != before+1 {
		t.Fatalf("got %v after %d aborts", err, controls.Aborts()-before)
	}
}

func TestGPUTwoRanksOnOneGPUAreRefused(t *testing.T) {
	nccltest.Standin(t)
	library := nccltest.Require(t)
	id, err := library.NewID()
	must(t, err)
	_, err = library.Join(t.Context(), id, 2,
		nccl.Member{Rank: 0, Stream: bridge.Stream(streamOn(t, "cuda:0"))}, nccl.Member{Rank: 1, Stream: bridge.Stream(streamOn(t, "cuda:0"))})
	if err == nil || !strings.Contains(err.Error(), "rank 0 (cuda:0)") {
		t.Fatalf("got %v", err)
	}
}

func TestGPUFailedCommunicatorStaysAborted(t *testing.T) {
	controls := nccltest.Standin(t)
	library := nccltest.Require(t)
	id, err := library.NewID()
	must(t, err)
	s := streamOn(t, "cuda:0")
	comm, err := library.Join(t.Context(), id, 1, nccl.Member{Stream: bridge.Stream(s)})
	must(t, err)
	b, err := device.Alloc[byte](s.Device(), 4)
	must(t, err)
	gather := func(batch *nccl.Batch) { batch.AllGather(0, bridge.Region(b), bridge.Region(b)) }
	controls.SetFault(nccltest.FailLater)
	if err := comm.Run(t.Context(), gather); err == nil || !strings.Contains(err.Error(), "remote error") {
		t.Fatalf("got %v", err)
	}
	if err := comm.Run(t.Context(), gather); !errors.Is(err, nccl.ErrAborted) {
		t.Fatalf("got %v", err)
	}
	must(t, errors.Join(comm.Close(), s.Device().Err()))
}
