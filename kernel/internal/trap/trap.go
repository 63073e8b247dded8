// Package trap calls a kernel's C code so that a crash in it ends the call and not the process. It
// puts its signal handlers in front of Go's, which get every signal that is not a kernel's.
package trap

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/kernel/internal/cache"
	"github.com/fanfold/fanfold/kernel/internal/cc"
)

//go:embed c/trap.c
var source string

// Functions are the addresses in the loaded C.
type Functions struct {
	// CallGo is void (a, b, f), through which a kernel must call a function f(a, b) of Go's.
	CallGo uintptr
	// Report is void (return address, faulty address, format, ...), with which a kernel ends itself.
	Report        uintptr
	call, abandon uintptr
}

var (
	loading sync.Mutex
	loaded  *Functions
)

// Load compiles and installs the C, once for the process.
func Load(ctx context.Context, compiler *cc.Compiler) (*Functions, error) {
	loading.Lock()
	defer loading.Unlock()
	if loaded != nil {
		return loaded, nil
	}
	build := func() ([]byte, error) {
		code, err := compiler.Compile(ctx, source, cc.Isolated)
		if err != nil {
			return nil, err
		}
		return compiler.Link(ctx, code.Assembly)
	}
	err := cache.Load(cache.Key(compiler.Identity, source), build, func(_ []byte, path string) error {
		library, err := native.Open(path)
		if err != nil {
			return err
		}
		var f Functions
		var start uintptr
		for name, address := range map[string]*uintptr{"start": &start, "call": &f.call, "call_go": &f.CallGo, "report": &f.Report, "abandon": &f.abandon} {
			if *address, err = library.Symbol("ff_trap_" + name); err != nil {
				return err
			}
		}
		var errno int32
		native.InstallSignals(func() { errno = int32(native.Call(start)) })
		if errno != 0 {
			return fmt.Errorf("cannot keep a stack for each thread: %w", syscall.Errno(errno))
		}
		loaded = &f
		return nil
	})
	return loaded, err
}

// An Outcome is how a call ended.
type Outcome uintptr

// The outcomes.
const (
	Returned   Outcome = iota
	Signalled          // by a fault, or by the kernel itself
	Overflowed         // its stack
	Reported           // through Functions.Report
	Abandoned
	NoStack // could be mapped, so nothing ran
)

// A Call is a call of Entry(Argument), as c/trap.c declares it. It must be on the heap.
type Call struct {
	Entry, Argument           uintptr
	Name                      *byte // of the kernel, ending in 0; set only if a process that a crash has wedged may be ended
	Item                      *atomic.Int64
	_, abandonFrom, abandonTo uintptr
	Result                    uintptr
	Signal                    syscall.Signal
	Address                   uintptr // that a fault touched
	Place                     uintptr // the offset in Entry's library at which the kernel stopped, or 0
	StackBytes                int
	text                      [512]byte

	self [1]uintptr // kept here, so that Run does not allocate
}

// Run makes the call.
func (f *Functions) Run(c *Call) Outcome {
	c.self[0] = uintptr(unsafe.Pointer(c))
	return Outcome(native.Call(f.call, c.self[:]...))
}

// Abandon tries to end a call that another goroutine is making. Unless anywhere is set, that works
// only if the thread is in Entry's own library, and so holds none of the C library's locks.
func (f *Functions) Abandon(c *Call, anywhere bool) {
	var flag uintptr
	if anywhere {
		flag = 1
	}
	native.Call(f.abandon, uintptr(unsafe.Pointer(c)), flag)
}

// Reset undoes Abandon, so that c can be run again.
func (c *Call) Reset() { c.abandonFrom, c.abandonTo = 0, 0 }

// Report returns what a kernel said of its own fault.
func (c *Call) Report() string {
	text, _, _ := bytes.Cut(c.text[:], []byte{0})
	return string(text)
}
