// Package nogpu runs the module's tests and example on the stand-in driver. They cannot choose it
// themselves, because package cu initialises the driver before any test starts.
package nogpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/standin"
)

func TestOnStandin(t *testing.T) {
	libraries := t.TempDir()
	if err := os.Symlink(standin.Path(t), filepath.Join(libraries, "libcuda.so.1")); err != nil {
		t.Fatal(err)
	}
	standin.Use(t)
	t.Setenv("LD_LIBRARY_PATH", libraries+":"+os.Getenv("LD_LIBRARY_PATH"))
	for arguments, want := range map[string]string{"test -count=1 -timeout=1m .": "ok", "run ./example": "[[1 4] [9 16] [25]]"} {
		command := exec.CommandContext(t.Context(), "go", strings.Fields(arguments)...)
		command.Dir = "../.."
		if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("go %s: %v\n%s", arguments, err, output)
		}
	}
}
