// Package nccltest gives tests NCCL: the real one when FANFOLD_GPU=required, and otherwise a
// stand-in on top of the stand-in driver. The stand-in checks how NCCL is called, and says nothing
// about NCCL itself.
package nccltest

import (
	"embed"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/native/nccl"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
)

//go:embed src
var sources embed.FS

// Require returns NCCL, and has nccl.Load find it until the test ends, here and in child processes.
// On hardware without NCCL it skips the test. The test must not be parallel.
func Require(t testing.TB) *nccl.Library {
	t.Helper()
	gputest.Require(t, 1)
	if !gputest.OnHardware() {
		t.Setenv("FANFOLD_LIBNCCL", standin.Build(t, "nccl", sources))
		t.Setenv("FANFOLD_STANDIN_NCCL_DIR", t.TempDir())
	}
	library, err := nccl.Load()
	if err != nil && gputest.OnHardware() {
		t.Skipf("needs NCCL: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return library
}

// ShareGPU returns the environment under which a process can be a rank on the same GPU as other
// processes: NCCL takes each for another host, and talks over loopback. It is for checks only.
func ShareGPU(process string) []string {
	return []string{"NCCL_HOSTID=fanfold-" + process, "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"}
}

// A Fault is a way for the stand-in to misbehave.
type Fault int

// The faults.
const (
	None        Fault = iota
	Hang              // ranks never meet, in joining or in a kernel
	FailLater         // a kernel spins, and the communicator reports an asynchronous error
	FailNow           // calls that queue work fail
	Block             // ncclGroupEnd does not return, as under NCCL_COMM_BLOCKING=1 or when a launch blocks
	SlowRelease       // the last ncclCommAbort or ncclCommDestroy does not return, as behind a long kernel
)

// Controls steer the stand-in, which is one per process.
type Controls struct {
	t       testing.TB
	library *native.Library
}

// Standin calls [Require] and returns the stand-in's controls. It skips the test on hardware, and
// fails it if a communicator is left at its end.
func Standin(t testing.TB) *Controls {
	t.Helper()
	if gputest.OnHardware() {
		t.Skip("needs the stand-in NCCL")
	}
	library, err := native.Open(Require(t).Path)
	if err != nil {
		t.Fatal(err)
	}
	c := &Controls{t, library}
	t.Cleanup(func() {
		c.SetFault(None)
		// A call that was left behind releases its ranks once it returns.
		for start := time.Now(); c.call("standinRanks") != 0; time.Sleep(time.Millisecond) {
			if time.Since(start) > 10*time.Second {
				t.Fatalf("%d NCCL ranks were never released", c.call("standinRanks"))
			}
		}
	})
	return c
}

// SetFault applies to all communicators, until the next call.
func (c *Controls) SetFault(f Fault) { c.call("standinSetFault", uintptr(f)) }

// Calls returns how many operations all ranks have queued in this process.
func (c *Controls) Calls() int { return c.call("standinCalls") }

// Aborts returns how many ranks have been aborted in this process.
func (c *Controls) Aborts() int { return c.call("standinAborts") }

// Strays returns how many calls in this process would have made a context on GPU 0, because their
// thread had none.
func (c *Controls) Strays() int { return c.call("standinStrays") }

func (c *Controls) call(name string, args ...uintptr) int {
	function, err := c.library.Symbol(name)
	if err != nil {
		c.t.Error(err)
		return 0
	}
	return int(int32(native.Call(function, args...)))
}
