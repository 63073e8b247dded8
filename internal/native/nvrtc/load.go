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

var (
	entryPoints = []string{
		"nvrtcVersion", "nvrtcGetErrorString", "nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs",
		"nvrtcCreateProgram", "nvrtcDestroyProgram", "nvrtcCompileProgram",
		"nvrtcGetProgramLogSize", "nvrtcGetProgramLog",
		"nvrtcGetPTXSize", "nvrtcGetPTX", "nvrtcGetCUBINSize", "nvrtcGetCUBIN",
	}

	loadOnce = sync.OnceValues(load)
)

// Load returns the process's compiler: the library that FANFOLD_NVRTC names, else the newest on
// the loader's path, else one in a CUDA toolkit's usual folders.
func Load() (*Compiler, error) { return loadOnce() }

func load() (*Compiler, error) {
	lib, err := search().Load()
	if err != nil {
		return nil, fmt.Errorf("NVRTC is missing (it comes with the CUDA toolkit, or as cuda-nvrtc from conda-forge): %w", err)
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

func search() native.Search {
	// Every release from 11.2 to 11.8 has the soname 11.2.
	s := native.Search{Variable: "FANFOLD_NVRTC", Sonames: []string{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"}}
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda"} {
		if root != "" {
			s.After = append(s.After, native.Place{filepath.Join(root, "lib64")}, native.Place{filepath.Join(root, "lib")})
		}
	}
	return s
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
