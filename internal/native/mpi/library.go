package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// ErrFinalized is the error of every call after Finalize.
var ErrFinalized = errors.New("MPI has been finalized")

// A Library is an initialised MPI library. It is safe for concurrent use.
type Library struct {
	Family Family
	// Hosted says that another part of the program initialised MPI, and will finalize it.
	Hosted bool

	path      string
	functions [functionCount]uintptr
	values    [constantCount]uintptr
	datatypes [len(datatypes)]Handle
	operators [len(operators)]Handle
	calls     sync.Pool

	gate       sync.RWMutex // held by every call, so that none overlaps or follows MPI_Finalize
	serial     bool         // below MPI_THREAD_MULTIPLE: calls hold the gate exclusively
	finalized  bool
	guard      *exitGuard
	mainThread chan func() // runs on the thread that initialised MPI
}

func (l *Library) String() string { return fmt.Sprintf("%s (%s)", l.path, l.Family) }

// Serial reports whether MPI takes only one call at a time, so that a blocking call holds up all others.
func (l *Library) Serial() bool { return l.serial }

// Value returns what a constant stands for in this library.
func (l *Library) Value(c Constant) Handle { return l.values[c] }

// Open loads the launcher's library, and initialises it unless a host program has. With a nil
// launch it only attaches to a host's MPI. Call it once.
func Open(launch *Launch) (*Library, error) {
	file := findLoaded()
	if file == nil && launch == nil {
		return nil, errors.New("no MPI library is loaded in this process")
	}
	defer native.KeepSignals()()
	if file == nil {
		guardExit() // the other hosts would wait for ever for one that lacks the library
		var err error
		file, err = launch.find()
		if err != nil {
			return nil, err
		}
	}
	l, err := bind(file)
	if err != nil {
		return nil, err
	}
	c := l.NewCall()
	defer c.Release()
	finalized, err := c.askInt(fnFinalized)
	if err != nil || finalized != 0 {
		return nil, errors.Join(err, ErrFinalized)
	}
	initialized, err := c.askInt(fnInitialized)
	if err != nil {
		return nil, err
	}
	if l.Hosted = initialized != 0; !l.Hosted {
		if launch == nil {
			return nil, errors.New("the host program has not initialised MPI")
		}
		if err := l.initialize(c, launch); err != nil {
			return nil, err
		}
	}
	level, err := c.askInt(fnQueryThread)
	if err == nil && level < int(l.values[threadSerialized]) {
		remedy := "use a build with thread support"
		if l.Hosted {
			remedy = "the host program should ask MPI_Init_thread for it"
		}
		fmt.Fprintf(os.Stderr, "warning: %s allows calls from one thread only, but Go makes them from several, "+
			"which needs at least MPI_THREAD_SERIALIZED: %s\n", l, remedy)
	}
	l.serial = level < int(l.values[threadMultiple])
	return l, err
}

// MPI_Init can be neither cancelled nor asked whom it waits for.
const slowStart = 20 * time.Second

func (l *Library) initialize(c *Call, launch *Launch) error {
	hideLauncherSocket()
	l.guard = guardExit()
	if launch.Rank <= 1 { // one of the two, at least, is not the rank that is late
		defer time.AfterFunc(slowStart, func() {
			fmt.Fprintf(os.Stderr, "warning: MPI has waited %v for all ranks to start\n", slowStart)
		}).Stop()
	}
	l.mainThread = make(chan func())
	go func() {
		runtime.LockOSThread()
		for f := range l.mainThread {
			f()
		}
	}()
	return l.onMainThread(func() error {
		if _, err := c.askInt(fnInitThread, 0, 0, l.values[threadMultiple]); err != nil {
			return err
		}
		return c.do(fnCommSetErrhandler, l.values[CommWorld], l.values[errorsReturn])
	})
}

func (l *Library) onMainThread(f func() error) error {
	result := make(chan error)
	l.mainThread <- func() { result <- f() }
	return <-result
}

// Finalize waits for calls in progress and refuses later ones. It ends MPI unless that is the host's to do.
//
// If limit is not 0, all ranks are known to be here, and Finalize waits no longer for MPI.
func (l *Library) Finalize(limit time.Duration) error {
	l.gate.Lock()
	defer l.gate.Unlock()
	if l.finalized {
		return nil
	}
	l.finalized = true
	if l.Hosted {
		return nil
	}
	defer native.KeepSignals()()
	if l.guard != nil { // MPICH on several hosts
		time.Sleep(mpichQuietTime)
	}
	var expired <-chan time.Time
	if limit > 0 {
		if l.Family != OpenMPI {
			limit = min(limit, mpichFinalizeLimit)
		}
		// Even on one host, Hydra kills the other ranks when one gives up. The guard starts
		// now because MPI_Finalize may close the launcher's socket.
		if l.guard == nil {
			l.guard = startGuard()
		}
		expired = time.After(limit)
	}
	result := make(chan error, 1)
	l.mainThread <- func() { result <- l.finalize() }
	select {
	case err := <-result:
		if err == nil {
			l.guard.dismiss()
		}
		return err
	case <-expired:
	}
	if l.Family == OpenMPI {
		return fmt.Errorf("MPI_Finalize did not return within %v", limit)
	}
	l.guard.finalizeAtExit()
	return nil
}

// Over TCP, MPICH's MPI_Finalize can wait for ever for a rank that has already closed its connections.
const (
	// mpichQuietTime makes that rare: a rank can only get so far ahead while the others still poll.
	mpichQuietTime = 100 * time.Millisecond
	// Every message has been delivered by mpichFinalizeLimit, so giving up then is no failure.
	mpichFinalizeLimit = 10 * time.Second
)

func (l *Library) finalize() error {
	if code := int32(native.Call(l.functions[fnFinalize])); code != 0 {
		return fmt.Errorf("MPI_Finalize failed with code %d", code)
	}
	if l.Family != OpenMPI {
		l.runExitHandlers()
	}
	return nil
}

// Abort asks the launcher to end every rank. It does not wait for calls in progress, which may never end.
func (l *Library) Abort(code int) {
	native.Call(l.functions[fnAbort], l.values[CommWorld], uintptr(code))
}

// bind looks up everything that fanfold uses in a library.
func bind(file *native.Library) (*Library, error) {
	program, err := native.Open("")
	if err != nil {
		return nil, err
	}
	// The global scope comes first: a C host holds its own copies of Open MPI's variables, and
	// profilers interpose functions.
	symbol := func(name string) (uintptr, error) {
		if address, err := program.Symbol(name); err == nil {
			return address, nil
		}
		return file.Symbol(name)
	}
	l := &Library{path: file.Path}
	l.calls.New = func() any { return &Call{lib: l} }
	for f, name := range functionNames {
		if l.functions[f], err = symbol(name); err != nil {
			return nil, fmt.Errorf("not an MPI 3 library: %w", err)
		}
	}
	if l.Family, err = familyOf(file); err != nil {
		return nil, err
	}
	resolve := func(values []uintptr, table []definition) (err error) {
		for i, d := range table {
			if values[i] = uintptr(d.values[l.Family]); l.Family == OpenMPI && d.symbol != "" && err == nil {
				values[i], err = symbol(d.symbol)
			}
		}
		return err
	}
	err = cmp.Or(resolve(l.values[:], constants[:]), resolve(l.datatypes[:], datatypes[:]), resolve(l.operators[:], operators[:]))
	if err != nil {
		return nil, err
	}
	return l, nil
}

func familyOf(file *native.Library) (Family, error) {
	// MPICH's ordinary library has this function too, and answers -1.
	if abiVersion, err := file.Symbol("MPI_Abi_get_version"); err == nil {
		var major, minor int32
		native.Call(abiVersion, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
		if major == 1 {
			return StandardABI, nil
		}
	}
	if _, err := file.Symbol(constants[CommWorld].symbol); err == nil {
		return OpenMPI, nil
	}
	libraryVersion, err := file.Symbol("MPI_Get_library_version")
	if err != nil {
		return 0, err
	}
	var text [maxVersionString]byte
	var length int32
	native.Call(libraryVersion, uintptr(unsafe.Pointer(&text)), uintptr(unsafe.Pointer(&length)))
	version, _, _ := strings.Cut(string(text[:]), "\x00")
	for _, name := range []string{"MPICH", "MVAPICH", "Intel(R) MPI"} {
		if strings.Contains(version, name) {
			return MPICH, nil
		}
	}
	return 0, fmt.Errorf("%s has the binary interface of neither Open MPI, MPICH nor the MPI standard: it is %q", file.Path, version)
}
