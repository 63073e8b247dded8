package cuda

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// A Code is a CUresult. Every error of this package that the driver returned wraps one.
type Code int32

// The codes that callers act on.
const (
	OutOfMemory                 Code = 2
	NotReady                    Code = 600
	PeerAccessAlreadyEnabled    Code = 704
	TooManyPeers                Code = 711
	HostMemoryAlreadyRegistered Code = 712
)

func (c Code) Error() string { return fmt.Sprintf("CUDA error %d", int32(c)) }

// Sticky reports whether the code leaves its context unusable.
func (c Code) Sticky() bool {
	switch c {
	case 214, // ECC_UNCORRECTABLE
		220, // NVLINK_UNCORRECTABLE
		709, // CONTEXT_IS_DESTROYED
		710: // ASSERT
		return true
	}
	return c.SpoilsProcess()
}

// SpoilsProcess reports whether the code leaves every context unusable.
func (c Code) SpoilsProcess() bool {
	switch c {
	case 4, // DEINITIALIZED
		226, // CONTAINED
		700, // ILLEGAL_ADDRESS
		702, // LAUNCH_TIMEOUT
		714, // HARDWARE_STACK_ERROR
		715, // ILLEGAL_INSTRUCTION
		716, // MISALIGNED_ADDRESS
		717, // INVALID_ADDRESS_SPACE
		718, // INVALID_PC
		719, // LAUNCH_FAILED
		721, // TENSOR_MEMORY_LEAK
		810, // MPS_CLIENT_TERMINATED
		911: // EXTERNAL_DEVICE
		return true
	}
	return false
}

type callError struct {
	code Code
	text string
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.code }

func (d *Driver) describe(f function, code Code) error {
	text := strings.TrimSuffix(symbols[f], "_v2") + ": "
	if name := d.text(cuGetErrorName, code); name != "" {
		return &callError{code, fmt.Sprintf("%s%s (%s)", text, d.text(cuGetErrorString, code), name)}
	}
	return &callError{code, text + code.Error()}
}

// text returns "" for a code that the driver does not know.
func (d *Driver) text(f function, code Code) string {
	var address uintptr
	if Code(native.Call(d.addresses[f], uintptr(code), uintptr(unsafe.Pointer(&address)))) != 0 {
		return ""
	}
	return native.String(address)
}
