// Package nvrtc compiles CUDA C with NVIDIA's run-time compiler, which needs neither a GPU nor a
// driver. Everything in it is safe for concurrent use.
package nvrtc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// A Compiler is a loaded NVRTC library.
type Compiler struct {
	// Path is the name that the library was opened by.
	Path string
	// Major and Minor are the CUDA release that it belongs to.
	Major, Minor int
	// Architectures lists the compute capabilities that it can target, ascending: 70 is 7.0.
	Architectures []int

	functions map[string]uintptr
}

var entryPoints = []string{
	"nvrtcVersion", "nvrtcGetErrorString", "nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs",
	"nvrtcCreateProgram", "nvrtcDestroyProgram", "nvrtcCompileProgram",
	"nvrtcGetProgramLogSize", "nvrtcGetProgramLog",
	"nvrtcGetPTXSize", "nvrtcGetPTX", "nvrtcGetCUBINSize", "nvrtcGetCUBIN",
}

func (c *Compiler) String() string { return fmt.Sprintf("NVRTC %d.%d", c.Major, c.Minor) }

var loaded = struct {
	sync.Mutex
	compilers map[string]*Compiler // by path
}{compilers: map[string]*Compiler{}}

// Load returns the first of [Installed].
func Load() (first *Compiler, err error) {
	err = each(func(c *Compiler) bool {
		first = c
		return false
	})
	return first, err
}

// Installed returns the library that FANFOLD_NVRTC names, or else one of each release on the loader's path
// and in [native.CUDAPlaces].
func Installed() (all []*Compiler, err error) {
	err = each(func(c *Compiler) bool {
		all = append(all, c)
		return true
	})
	return all, err
}

// each loads the installed compilers one by one, while more returns true. It fails if there is none.
func each(more func(*Compiler) bool) error {
	// Every release from 11.2 to 11.8 has the soname 11.2.
	search := native.Search{Variable: "FANFOLD_NVRTC", After: native.CUDAPlaces(),
		Sonames: []string{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"}}
	var causes []error
	seen := map[string]bool{}
	for _, path := range search.Candidates() {
		c, err := loadOnce(path)
		if err != nil {
			causes = append(causes, err)
		} else if !seen[c.String()] {
			if seen[c.String()] = true; !more(c) {
				break
			}
		}
	}
	if len(seen) > 0 {
		return nil
	}
	return fmt.Errorf("NVRTC is missing (it comes with the CUDA toolkit, or as cuda-nvrtc from conda-forge): %w", search.Failure(errors.Join(causes...)))
}

func loadOnce(path string) (*Compiler, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if c := loaded.compilers[path]; c != nil {
		return c, nil
	}
	c, err := load(path)
	if err == nil {
		loaded.compilers[path] = c
	}
	return c, err
}

func load(path string) (*Compiler, error) {
	lib, err := native.Open(path)
	if err != nil {
		return nil, err
	}
	c := &Compiler{Path: lib.Path, functions: map[string]uintptr{}}
	for _, name := range entryPoints {
		if c.functions[name], err = lib.Symbol(name); err != nil {
			return nil, fmt.Errorf("NVRTC 11.2 or later is needed: %w", err)
		}
	}
	// While it compiles, NVRTC exits on SIGINT and SIGTERM. It then puts Go's handlers back without
	// SA_ONSTACK, so that the next signal crashes.
	if err := lib.DenySignals(); err != nil {
		return nil, err
	}
	if err := c.describe(); err != nil {
		return nil, err
	}
	return c, c.preloadBuiltins()
}

func (c *Compiler) describe() error {
	var major, minor, count int32
	err := errors.Join(
		c.call("nvrtcVersion", uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor))),
		c.call("nvrtcGetNumSupportedArchs", uintptr(unsafe.Pointer(&count))))
	if err != nil {
		return err
	}
	architectures := make([]int32, count)
	if err := c.call("nvrtcGetSupportedArchs", uintptr(unsafe.Pointer(unsafe.SliceData(architectures)))); err != nil {
		return err
	}
	c.Major, c.Minor = int(major), int(minor)
	for _, a := range architectures {
		c.Architectures = append(c.Architectures, int(a))
	}
	return nil
}

// preloadBuiltins loads the companion library that sits beside NVRTC. NVRTC asks for it by soname
// at the first compilation, which fails if the folder is not on the loader's path.
func (c *Compiler) preloadBuiltins() error {
	path := filepath.Join(filepath.Dir(c.Path), fmt.Sprintf("libnvrtc-builtins.so.%d.%d", c.Major, c.Minor))
	if _, err := os.Stat(path); err != nil || filepath.Base(c.Path) == c.Path {
		return nil // the loader's path has to provide it
	}
	_, err := native.Open(path)
	return err
}

// call calls an entry point that returns an nvrtcResult.
//
//go:uintptrescapes
func (c *Compiler) call(name string, args ...uintptr) error {
	code := int32(native.Call(c.functions[name], args...))
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", name, native.String(native.Call(c.functions["nvrtcGetErrorString"], uintptr(code))))
}
