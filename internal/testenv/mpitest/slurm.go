package mpitest

import (
	_ "embed"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

//go:embed slurm.sh
var slurmScript string

// InSlurm runs a command in a folder, beside a real Slurm of one node that lives in namespaces for
// that long. Where Slurm cannot start it skips the test.
func InSlurm(t testing.TB, folder string, env []string, command ...string) Result {
	t.Helper()
	need.Program(t, "sbatch")
	if needNamespaces(t); os.Geteuid() != 0 {
		t.Skip("Slurm needs root")
	}
	scratch := scratchFolder(t)
	defer os.RemoveAll(scratch)
	l := Launcher{Timeout: 2 * time.Minute, Dir: folder}
	_, settings := l.confined(scratch)
	got := l.run(t, append(isolated("sh", "-c", slurmScript, scratch), command...), append(settings, env...))
	if strings.Contains(got.Output, "Slurm did not start") {
		t.Skip(got.Output)
	}
	return got
}
