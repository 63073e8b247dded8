// Package need decides what a test does when something that it needs is not installed.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fanfold/fanfold/internal/native/nvrtc"
)

// Tool does nothing if missing is nil. Otherwise it skips the test with that reason, or fails it
// if FANFOLD_TOOLS=required, as in CI.
func Tool(t testing.TB, missing error) {
	t.Helper()
	switch {
	case missing == nil:
	case os.Getenv("FANFOLD_TOOLS") == "required":
		t.Fatalf("FANFOLD_TOOLS=required, but: %v", missing)
	default:
		t.Skip(missing)
	}
}

// Program returns the path of a program, which is a [Tool].
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Tool(t, err)
	return path
}

// NVRTC returns the CUDA compiler, which is a [Tool].
func NVRTC(t testing.TB) *nvrtc.Compiler {
	t.Helper()
	compiler, err := nvrtc.Load()
	Tool(t, err)
	return compiler
}

// RealGPU reports whether FANFOLD_GPU=required asks for GPU tests to run on hardware.
func RealGPU() bool { return os.Getenv("FANFOLD_GPU") == "required" }

// Toolkit returns a file, such as "lib/libnccl.so.2", of the CUDA 12 or 13 that `.ci/run install`
// fetches. It is a [Tool].
func Toolkit(t testing.TB, release int, file string) string {
	t.Helper()
	tools := os.Getenv("FANFOLD_CI_TOOLS")
	if tools == "" {
		cache, err := os.UserCacheDir()
		Tool(t, err)
		tools = filepath.Join(cache, "fanfold", "ci")
	}
	path := filepath.Join(tools, map[int]string{12: "cuda", 13: "cuda13"}[release], file)
	if _, err := os.Stat(path); err != nil {
		Tool(t, fmt.Errorf("needs CUDA %d from `.ci/run install`: %w", release, err))
	}
	return path
}
