// Package need decides what a test does when something that it needs is not installed.
package need

import (
	"os"
	"os/exec"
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
