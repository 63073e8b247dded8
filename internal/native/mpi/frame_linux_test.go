package mpi

import (
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"testing"

	"github.com/fanfold/fanfold/internal/native"
)

// TestFrameCallsC makes calls with every argument in use, while stacks move and the collector and
// the profiler interrupt. snprintf shows each argument, and needs an aligned stack.
func TestFrameCallsC(t *testing.T) {
	libc, err := native.Open("libc.so.6")
	if err != nil {
		t.Skip(err)
	}
	snprintf, err := libc.Symbol("snprintf")
	if err != nil {
		t.Fatal(err)
	}
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			c := &Call{}
			for i := range 2000 {
				var text [100]byte
				format := []byte("%ld %ld %ld %ld %ld %ld %ld %ld\x00")
				c.frame = frame{snprintf, [...]uintptr{hold(c, text[:]), uintptr(len(text)), hold(c, format), 1, 2, 3, 4, 5, 6, 7, uintptr(i)}}
				var n int32
				deep(i%200, func() { n = c.call(len(c.args)) })
				if got, want := string(text[:n]), fmt.Sprint("1 2 3 4 5 6 7 ", i); got != want {
					t.Errorf("got %q, want %q", got, want)
					return
				}
				if c.dropHeld(); i%200 == 0 {
					runtime.GC() // shrinks the stacks
				}
			}
		})
	}
	callers.Wait()
}

func deep(levels int, f func()) {
	if levels == 0 {
		f()
		return
	}
	var padding [256]byte
	deep(levels-1, f)
	runtime.KeepAlive(padding)
}
