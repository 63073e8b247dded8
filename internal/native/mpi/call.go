package mpi

import (
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// A Call is the memory that MPI reads and writes for one goroutine, with at most one request in
// flight. It lives on the heap and is reused, so that its methods do not allocate.
type Call struct {
	lib *Library
	frame
	request Handle
	word    uintptr // where MPI puts a result
	status  status

	held   []unsafe.Pointer // what the request in flight refers to
	pinner runtime.Pinner
	pinned bool
}

// A frame is a C function that returns an int, and its arguments.
type frame struct {
	function uintptr
	args     [11]uintptr
}

// NewCall returns an idle Call.
func (l *Library) NewCall() *Call { return l.calls.Get().(*Call) }

// Release gives back a Call that has no request in flight.
func (c *Call) Release() {
	c.dropHeld()
	c.lib.calls.Put(c)
}

// Test reports whether the request in flight has completed, and lets MPI make progress.
func (c *Call) Test() (done bool, err error) {
	c.word = 0
	if err := c.do(fnTest, address(&c.request), address(&c.word), address(&c.status)); err != nil {
		return false, err
	}
	if c.word != 0 {
		c.dropHeld()
		return true, nil
	}
	if !c.pinned { // most small requests complete at once, and are spared the cost
		c.pinned = true
		for _, p := range c.held {
			c.pinner.Pin(p)
		}
	}
	return false, nil
}

// hold keeps a slice alive, and off the stack, until the request completes. It returns its address.
func hold[T any](c *Call, s []T) uintptr {
	if len(s) == 0 {
		return address(&c.word) // MPI refuses some null buffers even when it reads nothing
	}
	p := unsafe.Pointer(&s[0])
	c.held = append(c.held, p)
	return uintptr(p)
}

func (c *Call) dropHeld() {
	if c.pinned {
		c.pinner.Unpin()
		c.pinned = false
	}
	clear(c.held)
	c.held = c.held[:0]
}

// address is only for the fields of a Call, which never move.
func address[T any](field *T) uintptr { return uintptr(unsafe.Pointer(field)) }

func (c *Call) do(f function, args ...uintptr) error {
	return c.invoke(f, copy(c.args[:], args))
}

// ask calls a function whose last argument receives its result.
func (c *Call) ask(f function, args ...uintptr) (uintptr, error) {
	n := copy(c.args[:], args)
	c.word, c.args[n] = 0, address(&c.word)
	err := c.invoke(f, n+1)
	return c.word, err
}

func (c *Call) askInt(f function, args ...uintptr) (int, error) {
	word, err := c.ask(f, args...)
	return int(int32(word)), err
}

// update calls a function that takes only a pointer to a handle.
func (c *Call) update(f function, h Handle) error {
	c.word = h
	return c.do(f, address(&c.word))
}

func (c *Call) invoke(f function, argc int) (err error) {
	l := c.lib
	if l.serial {
		l.gate.Lock()
		defer l.gate.Unlock()
	} else {
		l.gate.RLock()
		defer l.gate.RUnlock()
	}
	if l.finalized {
		return ErrFinalized
	}
	c.function = l.functions[f]
	if code := c.call(argc); code != 0 {
		return fmt.Errorf("%s: %s", functionNames[f], l.describe(code))
	}
	return nil
}

func (l *Library) describe(code int32) string {
	var text [maxErrorString]byte
	var length int32
	native.Call(l.functions[fnErrorString], uintptr(code), uintptr(unsafe.Pointer(&text)), uintptr(unsafe.Pointer(&length)))
	message, _, _ := strings.Cut(string(text[:]), "\x00")
	return message
}
