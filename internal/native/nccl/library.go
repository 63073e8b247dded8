// Package nccl binds NVIDIA's collective library at run time.
//
// Communicators are non-blocking: no call waits inside NCCL for another rank, so every wait here
// can end with its context. A communicator that fails, or whose wait is given up, is aborted.
package nccl

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
	"github.com/fanfold/fanfold/internal/native"
)

// oldestVersion, 2.14, brought non-blocking communicators.
const oldestVersion = 21400

// An ID names a communicator before it exists. One rank makes it and sends it to the others.
type ID [128]byte

type function struct {
	name    string
	address uintptr
}

// A Library is the loaded NCCL.
type Library struct {
	// Path is the name that it was opened by.
	Path string
	// Version is NCCL's version code: 22803 for 2.28.3.
	Version int

	getVersion, getErrorString, getLastError, getUniqueID              function
	commInitRankConfig, commGetAsyncError                              function
	commFinalize, commDestroy, commAbort                               function
	groupStart, groupEnd                                               function
	allReduce, reduce, reduceScatter, allGather, broadcast, send, recv function

	initRank initRankFunc
}

// Load returns the NCCL at $FANFOLD_LIBNCCL, or else the first on the loader's path or in [native.CUDAPlaces]
// that can run under the driver. The system loads a file only once.
func Load() (*Library, error) {
	search := native.Search{Variable: "FANFOLD_LIBNCCL", Sonames: []string{"libnccl.so.2"}, After: native.CUDAPlaces()}
	var causes []error
	for _, name := range search.Candidates() {
		l, err := open(name, cuda.DriverVersion())
		if err == nil {
			return l, nil
		}
		causes = append(causes, err)
	}
	return nil, search.Failure(errors.Join(causes...))
}

// open takes the driver's CUDA release, such as "12.4", or "" without a driver.
func open(name, driver string) (*Library, error) {
	shared, err := native.Open(name)
	if err != nil {
		return nil, err
	}
	// Such an NCCL loads, and fails only when it connects.
	if built := builtFor(shared.File()); driver != "" && major(built) > major(driver) {
		return nil, fmt.Errorf("%s was built for CUDA %s, and the driver is for %s: update that, or install NCCL for CUDA %d",
			shared.File(), built, driver, major(driver))
	}
	return bind(shared)
}

func bind(shared *native.Library) (*Library, error) {
	l := &Library{Path: shared.Path}
	for name, f := range map[string]*function{
		"ncclGetVersion": &l.getVersion, "ncclGetErrorString": &l.getErrorString,
		"ncclGetLastError": &l.getLastError, "ncclGetUniqueId": &l.getUniqueID,
		"ncclCommInitRankConfig": &l.commInitRankConfig, "ncclCommGetAsyncError": &l.commGetAsyncError,
		"ncclCommFinalize": &l.commFinalize, "ncclCommDestroy": &l.commDestroy, "ncclCommAbort": &l.commAbort,
		"ncclGroupStart": &l.groupStart, "ncclGroupEnd": &l.groupEnd,
		"ncclAllReduce": &l.allReduce, "ncclReduce": &l.reduce, "ncclReduceScatter": &l.reduceScatter,
		"ncclAllGather": &l.allGather, "ncclBroadcast": &l.broadcast, "ncclSend": &l.send, "ncclRecv": &l.recv,
	} {
		address, err := shared.Symbol(name)
		if err != nil {
			return nil, fmt.Errorf("NCCL 2.14 or later is needed: %w", err)
		}
		*f = function{name, address}
	}
	var version int32
	if err := l.call(l.getVersion, uintptr(unsafe.Pointer(&version))); err != nil {
		return nil, err
	}
	if l.Version = int(version); l.Version < oldestVersion {
		return nil, fmt.Errorf("NCCL 2.14 or later is needed: %s has version code %d", shared.Path, version)
	}
	l.initRank = bindInitRank(l.commInitRankConfig.address)
	return l, nil
}

// NewID starts the rendezvous for one communicator.
func (l *Library) NewID() (ID, error) {
	defer native.KeepSignals()() // the first call loads plug-ins
	var id ID
	err := l.call(l.getUniqueID, uintptr(unsafe.Pointer(&id)))
	return id, err
}

// Values of ncclResult_t.
const (
	success    = 0
	inProgress = 7
)

//go:uintptrescapes
func (l *Library) call(f function, args ...uintptr) error {
	return l.check(f.name, int32(native.Call(f.address, args...)))
}

func (l *Library) check(what string, result int32) error {
	if result == success || result == inProgress {
		return nil
	}
	text := native.String(native.Call(l.getErrorString.address, uintptr(result)))
	if detail := native.String(native.Call(l.getLastError.address, 0)); detail != "" {
		text += ": " + detail
	}
	return fmt.Errorf("%s: %s (NCCL error %d)", what, text, result)
}
